package image

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"verbot/protocols"
)

// A source is one suite of one apt repository.
type source struct {
	uri        *url.URL
	suite      string
	components []string
	// options have lower-case names.
	options map[string]string
}

var oneLineSource = protocols.LazyRegexp(`^\s*deb\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)(.*)`)

// sourceFields are a deb822 paragraph, by lower-case names.
type sourceFields map[string]string

func parseOneLine(text string) []sourceFields {
	var all []sourceFields
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		match := oneLineSource().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		fields := sourceFields{}
		for _, option := range strings.Fields(match[1]) {
			name, value, _ := strings.Cut(option, "=")
			if name == "arch" {
				name = "architectures"
			}
			fields[name] = strings.ReplaceAll(strings.Trim(value, `"`), ",", " ")
		}
		fields["types"], fields["uris"], fields["suites"], fields["components"] = "deb", match[2], match[3], match[4]
		all = append(all, fields)
	}
	return all
}

func parseDeb822(text string) []sourceFields {
	all := []sourceFields{{}}
	name := ""
	for line := range strings.Lines(text) {
		fields := all[len(all)-1]
		switch {
		case line[0] == '#':
		case strings.TrimSpace(line) == "":
			all = append(all, sourceFields{})
		case line[0] == ' ' || line[0] == '\t':
			fields[name] += "\n " + strings.TrimSpace(line)
		default:
			key, value, _ := strings.Cut(line, ":")
			name = strings.ToLower(strings.TrimSpace(key))
			fields[name] = strings.TrimSpace(value)
		}
	}
	return all
}

// readSources returns a host's sources of binary packages that a guest could reach too.
func readSources(host fs.FS, arch string) []source {
	var all []sourceFields
	files, _ := fs.Glob(host, "etc/apt/sources.list.d/*")
	for _, file := range append([]string{"etc/apt/sources.list"}, files...) {
		data, _ := fs.ReadFile(host, file)
		if strings.HasSuffix(file, ".list") {
			all = append(all, parseOneLine(string(data))...)
		} else if strings.HasSuffix(file, ".sources") {
			all = append(all, parseDeb822(string(data))...)
		}
	}
	var sources []source
	for _, fields := range all {
		archs := strings.Fields(cmp.Or(fields["architectures"], arch))
		if !slices.Contains(strings.Fields(fields["types"]), "deb") || !slices.Contains(archs, arch) ||
			slices.Contains([]string{"no", "false"}, strings.ToLower(fields["enabled"])) {
			continue
		}
		for _, raw := range strings.Fields(fields["uris"]) {
			uri, err := url.Parse(firstMirror(host, raw))
			if err != nil || uri.Scheme != "http" && uri.Scheme != "https" {
				continue
			}
			for _, suite := range strings.Fields(fields["suites"]) {
				sources = append(sources, source{uri, suite, strings.Fields(fields["components"]), fields})
			}
		}
	}
	return sources
}

// firstMirror looks into a list of mirrors, as Debian's cloud images have.
func firstMirror(host fs.FS, uri string) string {
	if path, isList := strings.CutPrefix(uri, "mirror+file:"); isList {
		data, _ := fs.ReadFile(host, strings.TrimLeft(path, "/"))
		for line := range strings.Lines(string(data)) {
			if strings.HasPrefix(line, "http") {
				return strings.Fields(line)[0]
			}
		}
	}
	return uri
}

var debianSuite = protocols.LazyRegexp(`^(bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable)(-[a-z-]+)?$`)

// isDebianArchive distinguishes Debian's archive, on any mirror, from a third party's that uses the same suite names.
func (s source) isDebianArchive(host fs.FS) bool {
	if !debianSuite().MatchString(s.suite) {
		return false
	}
	cached := strings.ReplaceAll(s.uri.Host+strings.TrimRight(s.uri.Path, "/")+"/dists/"+s.suite, "/", "_")
	for _, name := range []string{"_InRelease", "_Release"} {
		if release, err := fs.ReadFile(host, "var/lib/apt/lists/"+cached+name); err == nil {
			return bytes.Contains(append([]byte("\n"), release...), []byte("\nOrigin: Debian\n"))
		}
	}
	if key := s.options["signed-by"]; key != "" {
		return strings.Contains(key, debianKeyring)
	}
	// With no better evidence, go by the layout that Debian's mirrors have.
	return slices.Contains(s.components, "main") &&
		(strings.Contains(s.uri.Host+s.uri.Path, "debian") || !strings.HasSuffix(s.suite, "stable"))
}

// debianKeyring starts the names of Debian's keys, which every image has.
const debianKeyring = "/usr/share/keyrings/debian-archive-"

var osCodename = protocols.LazyRegexp(`(?m)^VERSION_CODENAME="?([a-z]+)`)

// hostRelease returns the code name of a host's release, and whether that is one of Debian's.
func hostRelease(host fs.FS) (codename string, isDebian bool) {
	release, _ := fs.ReadFile(host, "etc/os-release")
	if match := osCodename().FindSubmatch(release); match != nil {
		codename = string(match[1])
	}
	return codename, debianSuite().MatchString(codename) || bytes.Contains(release, []byte("\nID=debian\n"))
}

// debianSources returns the host's sources for one release of Debian, the host's own if they have it.
func debianSources(host fs.FS, arch string) (suite string, sources []source) {
	own, onDebian := hostRelease(host)
	sources = slices.DeleteFunc(readSources(host, arch), func(s source) bool {
		// Elsewhere, a "stable" without Debian's key is some vendor's.
		return !s.isDebianArchive(host) || !onDebian && !strings.Contains(s.options["signed-by"], debianKeyring)
	})
	for _, s := range sources {
		if !strings.Contains(s.suite, "-") && slices.Contains(s.components, "main") && (suite == "" || s.suite == own) {
			suite = s.suite
		}
	}
	if suite == "" {
		return "", nil
	}
	return suite, slices.DeleteFunc(sources, func(s source) bool {
		base, _, _ := strings.Cut(s.suite, "-")
		return base != suite && base != own
	})
}

// formatSources writes sources as deb822, for the host's apt.
func formatSources(sources []source) []byte {
	var out []byte
	for _, s := range sources {
		out = fmt.Appendf(out, "Types: deb\nURIs: %s\nSuites: %s\nComponents: %s\n", s.uri, s.suite, strings.Join(s.components, " "))
		for _, name := range []string{"Signed-By", "Trusted", "Check-Valid-Until", "Check-Date"} {
			if value := s.options[strings.ToLower(name)]; value != "" {
				out = fmt.Appendf(out, "%s: %s\n", name, value)
			}
		}
		out = append(out, '\n')
	}
	return out
}

// guestSources returns the files, by their paths in the image, that give the guest the same sources: without
// passwords, and with the keys of a mirror that signs for itself.
func guestSources(host fs.FS, sources []source) map[string][]byte {
	files := map[string][]byte{}
	sources = slices.Clone(sources)
	for i, s := range sources {
		uri := *s.uri
		uri.User = nil
		keys := strings.Split(s.options["signed-by"], " ")
		for k, key := range keys {
			key = strings.TrimSpace(key)
			if !strings.HasPrefix(key, "/") || strings.HasPrefix(key, debianKeyring) {
				continue
			}
			if data, err := fs.ReadFile(host, key[1:]); err == nil {
				keys[k] = "/etc/apt/keyrings/" + path.Base(key)
				files[keys[k][1:]] = data
			}
		}
		sources[i].uri = &uri
		sources[i].options = maps.Clone(s.options)
		sources[i].options["signed-by"] = strings.Join(keys, " ")
	}
	files["etc/apt/sources.list.d/debian.sources"] = formatSources(sources)
	return files
}
