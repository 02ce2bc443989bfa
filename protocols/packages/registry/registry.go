// Package registry finds the package registries that the user's own tools are set to use, and the settings
// that point the guest's tools at the same ones. No setting comes from the project folder, and no password is kept.
// It also lists the Go modules that a project names.
package registry

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
)

// Settings are where one kind of package comes from.
type Settings struct {
	// URLs are the registries that the user's tool reads.
	URLs []string `json:"urls"`
	// Public says that the tool also, or only, uses the registry that it ships with.
	Public bool `json:"public"`
	// Env and Files are for the guest. A path that starts with "~/" is in its home.
	Env   []string          `json:"env,omitempty"`
	Files map[string]string `json:"files,omitempty"`
}

// A Finder looks at the user's settings.
type Finder struct {
	Runner hostcmd.Runner
	// CacheDir is a folder for the settings of tools that are slow to run.
	CacheDir string
}

// Find returns the settings for npm, go, apt, pypi, crates, maven, google-maven, node or rust.
func (f Finder) Find(kind string) (Settings, error) {
	switch kind {
	case "npm":
		return f.cached(kind, f.npmInputs(), f.npmSettings)
	case "go":
		return f.cached(kind, f.goInputs(), f.goSettings)
	case "apt":
		return f.cached(kind, f.aptInputs(), f.aptSettings)
	case "pypi":
		return f.pypiSettings()
	case "crates":
		return f.cargoSettings()
	case "maven":
		return f.mavenMirrors("central")
	case "google-maven":
		return f.mavenMirrors("google")
	case "node":
		return nodeSettings(), nil
	case "rust":
		return rustSettings(), nil
	}
	return Settings{}, nil
}

// cacheInputs are the variables and files that a tool's settings depend on.
type cacheInputs struct {
	env   []string // prefixes of variables' names, in upper case
	files []string
}

type cacheEntry struct {
	Key      string   `json:"key"`
	Settings Settings `json:"settings"`
}

func (f Finder) cached(kind string, in cacheInputs, find func() (Settings, error)) (Settings, error) {
	sum := sha256.New()
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		if slices.ContainsFunc(in.env, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(entry), prefix) }) {
			fmt.Fprintln(sum, entry)
		}
	}
	for _, path := range in.files {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(sum, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	key := fmt.Sprintf("%x", sum.Sum(nil))
	path := filepath.Join(f.CacheDir, kind+".json")
	if old, _, err := home.Load[cacheEntry](path); err == nil && old.Key == key {
		return old.Settings, nil
	}
	settings, err := find()
	if err == nil && f.CacheDir != "" {
		_ = home.Save(path, cacheEntry{key, settings}) // without it, the next start is only slower
	}
	return settings, err
}

// addURL records a registry, and returns its URL without credentials, or "" if it is not a web address.
func (s *Settings) addURL(address string) string {
	u, err := url.Parse(withoutUserinfo(strings.TrimSpace(address)))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	u.RawQuery, u.Fragment = "", ""
	if !slices.Contains(s.URLs, u.String()) {
		s.URLs = append(s.URLs, u.String())
	}
	return u.String()
}

// withoutUserinfo works on the text, since tools accept characters in a password that Go's URL parser refuses.
func withoutUserinfo(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return scheme + "://" + rest[at+1:]
	}
	return address
}

func inHome(elem ...string) string {
	dir, _ := os.UserHomeDir() // with no home, the path is relative, and is not read
	return filepath.Join(append([]string{dir}, elem...)...)
}
