package packages

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

var (
	// pythonFileName has groups for the project and version of a built file, and then for those of a source archive.
	pythonFileName = protocols.LazyRegexp(
		`(?i)^(?:([\w.]+)-([^-]+)-.*\.(?:whl|egg)|(.+)-(v?\d[^-]*)\.(?:tar\.gz|tar\.bz2|tar\.xz|zip))(?:\.metadata)?$`,
	)
	crateFileName = protocols.LazyRegexp(`^([\w-]+?)-(\d+\.\d+\.\d+.*)\.crate$`)
	separators    = protocols.LazyRegexp(`[-_.]+`)
)

// normalizePythonName returns a Python project's name as PEP 503 compares it.
func normalizePythonName(name string) string {
	return separators().ReplaceAllString(strings.ToLower(name), "-")
}

// fileName returns the path's last segment, or "".
func (c *registryRequest) fileName() string {
	if len(c.path) == 0 {
		return ""
	}
	return c.path[len(c.path)-1]
}

func (c *registryRequest) isTarball() bool {
	return slices.Contains(c.path, "-") && strings.HasSuffix(strings.ToLower(c.fileName()), ".tgz")
}

// packageName returns the package that a path is about, or "" if only the path can stand for it.
func (c *registryRequest) packageName() string {
	if release := c.release(); release.Name != "" && release.Kind != "maven" {
		return release.Name
	}
	for _, word := range []string{"-", "-rev"} {
		if before, _, ok := c.cutPath(word); ok {
			return trailingPackageName(before)
		}
	}
	for _, word := range []string{"@v", "@latest"} {
		if before, _, ok := c.cutPath(word); ok {
			return moduleName(before)
		}
	}
	if _, module := c.goOrigins(); module.path != "" { // a look-up in the checksum database
		return module.path
	}
	n := len(c.path)
	switch {
	case n >= 2 && (c.path[n-2] == "simple" || c.path[n-2] == "+simple"):
		return normalizePythonName(c.path[n-1])
	case (n == 3 || n == 4) && c.pathStartsWith("pypi") && c.fileName() == "json":
		return normalizePythonName(c.path[1])
	case n == 3 && strings.HasPrefix(c.path[0], "@"), n == 2 && c.ecosystem == "npm": // with a version or a tag
		name, _ := cutPackageName(c.path)
		return name
	}
	return ""
}

func moduleName(path []string) string {
	if name, err := module.UnescapePath(strings.Join(path, "/")); err == nil {
		return name
	}
	return strings.Join(path, "/")
}

func (c *registryRequest) mayBeEcosystem(kind string) bool {
	return c.ecosystem == "" || c.ecosystem == kind
}

func (c *registryRequest) inFolder(names ...string) bool {
	return slices.ContainsFunc(c.fullPath(), func(s string) bool { return slices.Contains(names, s) })
}

func (c *registryRequest) inMavenLayout() bool {
	n := len(c.path)
	return n >= 4 && strings.HasPrefix(c.lowerSegment(n-1), c.lowerSegment(n-3)+"-"+strings.TrimSuffix(c.lowerSegment(n-2), "snapshot"))
}

// npmTarball returns the release of npm's that a path names, if any, and the path of its list of versions.
func (c *registryRequest) npmTarball() (r reputation.Release, list []string) {
	whole := c.fullPath()
	n := len(c.path)
	if !c.mayBeEcosystem("npm") {
		return reputation.Release{}, nil
	}
	if n >= 5 && c.lowerSegment(n-5) == "download" && strings.HasPrefix(c.path[n-4], "@") { // GitHub's, which ends in a hash
		r = reputation.Release{Kind: "npm", Name: trailingPackageName(c.path[:n-2]), Version: c.path[n-2]}
		return r, slices.Concat(c.root, c.path[:n-5], c.path[n-4:n-2])
	}
	stem, isArchive := strings.CutSuffix(c.lowerSegment(n-1), ".tgz")
	for _, word := range []string{"-", "download"} {
		before, _, found := c.cutPath(word)
		if !found || !isArchive {
			continue
		}
		list = whole[:len(c.root)+len(before)]
		r = reputation.Release{Kind: "npm", Name: trailingPackageName(list)}
		base := r.Name[strings.IndexByte(r.Name, '/')+1:] + "-"
		file := c.fileName()
		if len(stem) == len(file)-len(".tgz") && len(stem) > len(base) && strings.EqualFold(file[:len(base)], base) {
			r.Version = file[len(base):len(stem)]
		}
		if r.Version != "" || word == "-" && n > 2 {
			return r, list
		}
	}
	return reputation.Release{}, nil
}

// pythonRelease returns the release that a file's name shows, if it is one of Python's.
func pythonRelease(file string) (r reputation.Release, isBuilt bool) {
	m := pythonFileName().FindStringSubmatch(file)
	if m == nil {
		return reputation.Release{}, false
	}
	return reputation.Release{Kind: "pypi", Name: normalizePythonName(m[1] + m[3]), Version: m[2] + m[4]}, m[1] != ""
}

// isSurelyPython tells Python's files from other archives, whose names look the same.
func (c *registryRequest) isSurelyPython() bool {
	_, isBuilt := pythonRelease(c.fileName())
	return isBuilt || c.ecosystem == "pypi" || c.To.Host == "files.pythonhosted.org" || c.inFolder("pypi", "simple", "+f")
}

// possibleReleases returns each release that a server may take a path for. Some ignore letter case, and nothing shows
// where a Maven repository's own path ends and the group begins.
func (c *registryRequest) possibleReleases(r reputation.Release) (all []reputation.Release) {
	names := []string{r.Name}
	n := len(c.path)
	if r.Kind == "maven" && c.ecosystem == "" && !c.pathStartsWith("maven2") && !c.pathStartsWith("m2") {
		for i := max(n-3-maxGroupSegments, 1); i < n-3; i++ {
			names = append(names, strings.Join(c.path[i:n-3], ".")+":"+c.path[n-3])
		}
	}
	for _, name := range names {
		for _, reading := range []reputation.Release{
			{Kind: r.Kind, Name: name, Version: r.Version},
			{Kind: r.Kind, Name: strings.ToLower(name), Version: r.Version},
			{Kind: r.Kind, Name: strings.ToLower(name), Version: strings.ToLower(r.Version)},
		} {
			if !slices.Contains(all, reading) {
				all = append(all, reading)
			}
		}
	}
	return all
}

const maxGroupSegments = 12 // segments

// release returns the version whose file a path names. Its Kind is empty for any other path, and its Version
// for a file of npm's whose name does not show one.
func (c *registryRequest) release() reputation.Release {
	file := c.fileName()
	n := len(c.path)
	if r, _ := c.npmTarball(); r.Kind != "" {
		return r
	}
	if before, _, ok := c.cutPath("@v"); ok && strings.HasSuffix(file, ".zip") {
		version, _ := module.UnescapeVersion(strings.TrimSuffix(file, ".zip"))
		// A module's path starts with a host, and the proxy's own part before it has none.
		start := max(slices.IndexFunc(before, func(s string) bool { return strings.Contains(s, ".") }), 0)
		return reputation.Release{Kind: "golang", Name: moduleName(before[start:]), Version: version}
	}
	r, _ := pythonRelease(file)
	if r.Kind != "" && c.mayBeEcosystem("pypi") && (c.isSurelyPython() || c.inFolder("packages", "files")) {
		return r
	}
	m := crateFileName().FindStringSubmatch(file)
	switch {
	case m != nil:
		return reputation.Release{Kind: "cargo", Name: m[1], Version: m[2]}
	case n >= 3 && file == "download" && c.mayBeEcosystem("cargo") && (c.inFolder("crates") || c.ecosystem == "cargo"):
		return reputation.Release{Kind: "cargo", Name: c.path[n-3], Version: c.path[n-2]}
	case c.mayBeEcosystem("maven") && c.inMavenLayout() && slices.Contains([]string{".jar", ".war", ".aar"}, path.Ext(c.lowerSegment(n-1))):
		group := c.path[:n-3]
		if group[0] == "maven2" || group[0] == "m2" {
			group = group[1:]
		}
		return reputation.Release{Kind: "maven", Name: strings.Join(group, ".") + ":" + c.path[n-3], Version: c.path[n-2]}
	}
	return reputation.Release{}
}
