package registry

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
)

// readFile returns a settings file's text, or "" if there is none that can be relied on.
func (f Finder) readFile(path string) string {
	const limit = 8 << 20
	if !filepath.IsAbs(path) || hostpath.Through(path, f.Runner.Avoid...) {
		return ""
	}
	content, _ := home.ReadText(os.OpenFile, path, limit) // its own tool could not read it either
	return content
}

func (f Finder) pypiSettings() (Settings, error) {
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config"))
	values := map[string]string{}
	for _, path := range []string{
		"/etc/xdg/pip/pip.conf", "/etc/pip.conf", inHome(".pip", "pip.conf"),
		inHome("Library", "Application Support", "pip", "pip.conf"), filepath.Join(config, "pip", "pip.conf"), os.Getenv("PIP_CONFIG_FILE"),
	} {
		readPipConf(f.readFile(path), values)
	}
	var s Settings
	pipIndex := s.addURL(cmp.Or(os.Getenv("PIP_INDEX_URL"), values["index-url"]))
	uvIndex, err := f.addUV(&s, config)
	if err != nil {
		return Settings{}, err
	}
	// A tool that has no index of its own is given the other's.
	if index := cmp.Or(pipIndex, uvIndex); index != "" {
		s.Env = append(s.Env, "PIP_INDEX_URL="+index)
	}
	if uvIndex == "" && pipIndex != "" {
		s.Env = append(s.Env, "UV_DEFAULT_INDEX="+pipIndex)
	}
	var extra []string
	for _, address := range strings.Fields(cmp.Or(os.Getenv("PIP_EXTRA_INDEX_URL"), values["extra-index-url"])) {
		extra = append(extra, s.addURL(address))
	}
	if extra != nil {
		s.Env = append(s.Env, "PIP_EXTRA_INDEX_URL="+strings.Join(extra, " "))
	}
	// Without this, pip ignores an index that has no TLS. The proxy still checks the certificate of one that has.
	if hosts := strings.Fields(cmp.Or(os.Getenv("PIP_TRUSTED_HOST"), values["trusted-host"])); len(hosts) > 0 {
		s.Env = append(s.Env, "PIP_TRUSTED_HOST="+strings.Join(hosts, " "))
	}
	isPyPI := func(address string) bool { return strings.HasPrefix(address, "https://pypi.org/") }
	s.Public = pipIndex == "" && uvIndex == "" || slices.ContainsFunc(s.URLs, isPyPI)
	return s, nil
}

// readPipConf adds the values of the sections that pip install reads.
func readPipConf(content string, values map[string]string) {
	var section, key string
	for line := range strings.Lines(content) {
		trimmed := strings.TrimSpace(line)
		switch {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case trimmed[0] == '[':
			section, key = trimmed, ""
		case section != "[global]" && section != "[install]":
		case key != "" && (line[0] == ' ' || line[0] == '\t'):
			values[key] += " " + trimmed
		default:
			if i := strings.IndexAny(trimmed, "=:"); i > 0 {
				key = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(trimmed[:i])), "_", "-")
				values[key] = trimmed[i+1:]
			}
		}
	}
}

func (f Finder) cargoSettings() (Settings, error) {
	dir := cmp.Or(os.Getenv("CARGO_HOME"), inHome(".cargo"))
	var config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	err := toml.Unmarshal([]byte(cmp.Or(f.readFile(filepath.Join(dir, "config")), f.readFile(filepath.Join(dir, "config.toml")))), &config)
	if err != nil {
		return Settings{}, fmt.Errorf("cargo's configuration in %s: %w", dir, err)
	}
	name := "crates-io"
	for range len(config.Source) {
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	var s Settings
	index, sparse := strings.CutPrefix(cmp.Or(config.Source[name].Registry, config.Registries[name].Index), "sparse+")
	index = s.addURL(index)
	if name == "crates-io" || index == "" {
		return Settings{Public: true}, nil
	}
	if sparse {
		index = "sparse+" + index
	}
	// Cargo reads .cargo/config.toml in each folder above the project, the root last.
	s.Files = map[string]string{
		"/.cargo/config.toml": fmt.Sprintf("[source.crates-io]\nreplace-with = %q\n[source.%[1]q]\nregistry = %q\n", name, index),
	}
	return s, nil
}

type mavenSettings struct {
	XMLName xml.Name `xml:"settings"`
	Mirrors []struct {
		ID       string `xml:"id"`
		MirrorOf string `xml:"mirrorOf"`
		URL      string `xml:"url"`
	} `xml:"mirrors>mirror"`
}

// mavenMirrors returns the mirrors in Maven's settings. Public says that none of them stands in for the repository with some id.
func (f Finder) mavenMirrors(id string) (Settings, error) {
	s := Settings{Public: true}
	path := inHome(".m2", "settings.xml")
	content := f.readFile(path)
	if content == "" {
		return s, nil
	}
	var settings mavenSettings
	d := xml.NewDecoder(strings.NewReader(content))
	d.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // readFile has decoded it
	if err := d.Decode(&settings); err != nil {
		return Settings{}, fmt.Errorf("%s: %w", path, err)
	}
	for i, m := range settings.Mirrors {
		settings.Mirrors[i].URL = s.addURL(m.URL)
		s.Public = s.Public && !mirrorCovers(m.MirrorOf, id)
	}
	if s.URLs == nil {
		return Settings{Public: true}, nil
	}
	settings.XMLName = xml.Name{}
	written, err := xml.MarshalIndent(settings, "", "  ")
	s.Files = map[string]string{"~/.m2/settings.xml": string(written) + "\n"}
	return s, err
}

// mirrorCovers reports whether a mirrorOf list takes in a public repository that has TLS.
func mirrorCovers(mirrorOf, id string) bool {
	items := strings.FieldsFunc(mirrorOf, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	has := func(item string) bool { return slices.Contains(items, item) }
	return !has("!"+id) && (has(id) || has("*") || has("external:*"))
}
