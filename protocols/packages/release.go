package packages

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/module"
)

var fileNames = sync.OnceValue(func() (p struct{ python, separators, crate *regexp.Regexp }) {
	p.python = regexp.MustCompile(`(?i)^(?:([\w.]+)-([^-]+)-.*\.(?:whl|egg)|(.+)-(v?\d[^-]*)\.(?:tar\.gz|tar\.bz2|tar\.xz|zip))(?:\.metadata)?$`)
	p.separators, p.crate = regexp.MustCompile(`[-_.]+`), regexp.MustCompile(`^([\w-]+?)-(\d+\.\d+\.\d+.*)\.crate$`)
	return p
})

// normalised returns a Python project's name as PEP 503 compares it.
func normalised(name string) string {
	return fileNames().separators.ReplaceAllString(strings.ToLower(name), "-")
}

func (c *call) file() string { return strings.Join(c.path[max(len(c.path)-1, 0):], "") }

func (c *call) isTarball() bool {
	return slices.Contains(c.path, "-") && strings.HasSuffix(strings.ToLower(c.file()), ".tgz")
}

// name returns the package that a path is about, or "" if only the path can stand for it.
func (c *call) name() string {
	if release := c.release(); release.Name != "" && release.Kind != "maven" {
		return release.Name
	}
	for _, word := range []string{"-", "-rev"} {
		if before, _, ok := c.after(word); ok {
			return lastName(before)
		}
	}
	for _, word := range []string{"@v", "@latest"} {
		if before, _, ok := c.after(word); ok {
			return moduleName(before)
		}
	}
	switch n := len(c.path); {
	case n >= 2 && (c.path[n-2] == "simple" || c.path[n-2] == "+simple"):
		return normalised(c.path[n-1])
	case (n == 3 || n == 4) && c.is("pypi") && c.file() == "json":
		return normalised(c.path[1])
	case n == 3 && strings.HasPrefix(c.path[0], "@"), n == 2 && c.kind == "npm": // with a version or a tag
		name, _ := cutName(c.path)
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

// release returns the version whose file a path names. Its Kind is empty for any other path, and its Version
// for a file of npm's whose name does not show one.
func (c *call) release() Release {
	file, n := c.file(), len(c.path)
	fits := func(kind string) bool { return c.kind == "" || c.kind == kind }
	inFolder := func(names ...string) bool {
		return slices.ContainsFunc(slices.Concat(c.root, c.path), func(s string) bool { return slices.Contains(names, s) })
	}
	if before, _, _ := c.after("-"); c.isTarball() && fits("npm") {
		r := Release{Kind: "npm", Name: lastName(before)}
		if version, ok := strings.CutPrefix(file, r.Name[strings.IndexByte(r.Name, '/')+1:]+"-"); ok {
			r.Version = version[:len(version)-len(".tgz")]
		}
		return r
	}
	if before, _, ok := c.after("@v"); ok && strings.HasSuffix(file, ".zip") {
		version, _ := module.UnescapeVersion(strings.TrimSuffix(file, ".zip"))
		// A module's path starts with a host, and the proxy's own part before it has none.
		start := max(slices.IndexFunc(before, func(s string) bool { return strings.Contains(s, ".") }), 0)
		return Release{"golang", moduleName(before[start:]), version}
	}
	if m := fileNames().python.FindStringSubmatch(file); m != nil && fits("pypi") && (m[1] != "" || c.kind == "pypi" || inFolder("packages", "simple", "files", "+f")) {
		return Release{"pypi", normalised(m[1] + m[3]), m[2] + m[4]}
	}
	switch m := fileNames().crate.FindStringSubmatch(file); {
	case m != nil:
		return Release{"cargo", m[1], m[2]}
	case n >= 3 && file == "download" && fits("cargo") && (inFolder("crates") || c.kind == "cargo"):
		return Release{"cargo", c.path[n-3], c.path[n-2]}
	case n >= 4 && fits("maven") && strings.HasPrefix(file, c.path[n-3]+"-"+c.path[n-2]) &&
		slices.ContainsFunc([]string{".jar", ".war", ".aar"}, func(s string) bool { return strings.HasSuffix(file, s) }):
		group := c.path[:n-3]
		if group[0] == "maven2" || group[0] == "m2" {
			group = group[1:]
		}
		return Release{"maven", strings.Join(group, ".") + ":" + c.path[n-3], c.path[n-2]}
	}
	return Release{}
}
