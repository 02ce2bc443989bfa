package registry

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// uvIndexes is the part of uv.toml that says where packages come from. Its other settings may hold secrets, and stay on the host.
type uvIndexes struct {
	IndexURL      string    `toml:"index-url,omitempty"`
	ExtraIndexURL []string  `toml:"extra-index-url,omitempty"`
	Index         []uvIndex `toml:"index,omitempty"`
	// Pip is for uv pip alone.
	Pip *uvIndexes `toml:"pip,omitempty"`
}

type uvIndex struct {
	Name     string `toml:"name,omitempty"`
	URL      string `toml:"url"`
	Default  bool   `toml:"default,omitempty"`
	Explicit bool   `toml:"explicit,omitempty"`
	Format   string `toml:"format,omitempty"`
}

// readUV returns the user's settings, with the system's behind them.
func (f Finder) readUV(configHome string) (merged uvIndexes, err error) {
	paths := []string{filepath.Join(configHome, "uv", "uv.toml"), "/etc/uv/uv.toml"}
	if path := os.Getenv("UV_CONFIG_FILE"); path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		var file uvIndexes
		if err := toml.Unmarshal([]byte(f.readFile(path)), &file); err != nil {
			return uvIndexes{}, fmt.Errorf("%s: %w", path, err)
		}
		merged.IndexURL = cmp.Or(merged.IndexURL, file.IndexURL)
		merged.Pip = cmp.Or(merged.Pip, file.Pip)
		merged.ExtraIndexURL = append(merged.ExtraIndexURL, file.ExtraIndexURL...)
		merged.Index = append(merged.Index, file.Index...)
	}
	return merged, nil
}

// addTo records each index, removes the credentials from their URLs, and drops the ones that are not web addresses.
func (u *uvIndexes) addTo(s *Settings) {
	if u == nil {
		return
	}
	u.IndexURL = s.addURL(u.IndexURL)
	for i, address := range u.ExtraIndexURL {
		u.ExtraIndexURL[i] = s.addURL(address)
	}
	for i, index := range u.Index {
		u.Index[i].URL = s.addURL(index.URL)
	}
	u.ExtraIndexURL = slices.DeleteFunc(u.ExtraIndexURL, func(address string) bool { return address == "" })
	u.Index = slices.DeleteFunc(u.Index, func(index uvIndex) bool { return index.URL == "" })
	u.Pip.addTo(s)
}

// defaultIndex returns the index that stands in for PyPI, or "".
func (u *uvIndexes) defaultIndex() string {
	if i := slices.IndexFunc(u.Index, func(index uvIndex) bool { return index.Default }); i >= 0 {
		return u.Index[i].URL
	}
	return u.IndexURL
}

// addUV adds uv's indexes, and returns the one that stands in for PyPI, or "".
func (f Finder) addUV(s *Settings, configHome string) (string, error) {
	config, err := f.readUV(configHome)
	if err != nil {
		return "", err
	}
	config.addTo(s)
	if content, _ := toml.Marshal(config); len(content) > 0 { // it holds only strings and booleans
		s.Files = map[string]string{"~/.config/uv/uv.toml": string(content)}
	}
	for _, variable := range []string{"UV_INDEX", "UV_EXTRA_INDEX_URL"} {
		var indexes []string
		for _, entry := range strings.Fields(os.Getenv(variable)) {
			if index := s.addNamedURL(entry); index != "" {
				indexes = append(indexes, index)
			}
		}
		if indexes != nil {
			s.Env = append(s.Env, variable+"="+strings.Join(indexes, " "))
		}
	}
	index := s.addNamedURL(cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL")))
	if index == "" {
		return config.defaultIndex(), nil
	}
	s.Env = append(s.Env, "UV_DEFAULT_INDEX="+index)
	_, address := cutIndexName(index)
	return address, nil
}

// addNamedURL is addURL for uv's [NAME=]URL.
func (s *Settings) addNamedURL(entry string) string {
	name, address := cutIndexName(entry)
	address = s.addURL(address)
	if address == "" {
		return ""
	}
	return name + address
}

// cutIndexName returns the name with its equals sign, or "", and the URL.
func cutIndexName(entry string) (name, address string) {
	scheme, _, _ := strings.Cut(entry, "://")
	end := strings.IndexByte(scheme, '=') + 1
	return entry[:end], entry[end:]
}
