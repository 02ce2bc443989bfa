package packages

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// A manager is a server with an API of its own, beside the registries that it serves.
type manager string

const (
	artifactory manager = "artifactory"
	nexus       manager = "nexus"
	other       manager = "other"
)

// kinds has the ecosystem for each word by which a manager's path names a kind of registry. Their paths are read natively.
var kinds = map[string]string{
	"npm": "npm", "pypi": "pypi", "go": "golang", "cargo": "cargo", "maven": "maven",
	"nuget": "other", "gems": "other", "helm": "other", "conda": "other", "composer": "other", "pub": "other", "cran": "other", "swift": "other",
	"conan": "other", "terraform": "other", "pods": "other", "huggingfaceml": "other",
}

// artifactoryWords start Artifactory's API where that is at a path of the installation's own choosing.
var artifactoryWords = []string{"security", "storage", "sync", "search", "metadata", "build", "system", "copy", "move", "download", "repositories", "plugins"}

var apiVersion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^v\d$`) })

func (d *Decoder) read(r *protocols.Request) *call {
	c := &call{Request: r}
	c.path, _ = protocols.Segments(r.Path) // without its matrix parameters
	whole := c.path
	decoded, badPath := url.PathUnescape(r.Path)
	var badQuery error
	c.query, badQuery = url.ParseQuery(strings.ReplaceAll(r.Query, ";", "%3B")) // Artifactory has them between properties
	hasDots := slices.ContainsFunc(strings.Split(decoded, "/"), func(s string) bool {
		s, _, _ = strings.Cut(s, ";")
		return strings.TrimSpace(s) == "." || strings.TrimSpace(s) == ".."
	})
	switch lower := strings.ToLower(decoded); {
	case badPath != nil, hasDots, strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == '\\' }), strings.Contains(r.Path, "#"),
		strings.Contains(lower, "%2e"), strings.Contains(lower, "%25"), strings.Contains(lower, "%3b"), strings.Contains(lower, "%5c"), len(c.path) > 256:
		c.doubt = "servers differ in how they read its path"
	case badQuery != nil:
		c.doubt = "servers differ in how they read its query"
	case r.Overridden() || r.Upgrade() != "":
		c.doubt = "it names a second method or protocol"
	}
	if !c.cutManager() {
		longest := 0
		for _, root := range d.Roots[r.To.Canonical()] {
			if segments, _ := protocols.Segments(root); startsWith(c.path, segments...) && !slices.Contains(segments, "simple") {
				longest = max(longest, len(segments))
			}
		}
		c.path = c.path[longest:]
	}
	c.root = whole[:len(whole)-len(c.path)]
	return c
}

// cutManager takes off the part of the path that is a repository manager's, and reports whether there is one.
func (c *call) cutManager() bool {
	cut := func(n int, kind string, admin manager) bool {
		c.path, c.kind, c.admin = c.path[min(n, len(c.path)):], kind, admin
		return true
	}
	word := func(i int) string {
		if i >= len(c.path) {
			return ""
		}
		return strings.ToLower(c.path[i])
	}
	at := 0 // after the installation's own path
	isMounted := word(1) == "api" && slices.Contains(artifactoryWords, word(2)) || word(1) == "service" && word(2) == "rest"
	if len(c.path) > 1 && (slices.Contains([]string{"artifactory", "nexus"}, word(0)) || isMounted && !strings.ContainsAny(word(0), ".@")) && word(1) != "-" {
		at = 1
	}
	switch first, second := word(at), word(at+1); {
	case second == "" || second == "-" && word(at+2) != "" && first != "repository" || at == 0 && second == "latest": // npm has packages of these names
		return false
	case first == "api" && second == "packages": // Gitea's, with an owner and a kind
		return cut(at+4, kindOf(word(at+3)), "")
	case first == "api" && second == "v4" && slices.Contains(c.path, "packages"): // GitLab's
		i := slices.Index(c.path, "packages")
		if kind := word(i + 1); (i == 2 || i == 4 && word(2) == "projects" || i == 5 && word(4) == "-") && strings.Trim(kind, "0123456789") != "" {
			return cut(i+2, kindOf(kind), "")
		}
		return cut(at, "", other)
	case first == "api" && second == "v1" && slices.Contains([]string{"crates", "publisher", "summary", "me"}, word(at+2)):
		return false
	case first == "api" && apiVersion().MatchString(second), first == "api" && second == "graphql":
		return cut(at, "", other)
	case first == "api" && second == "npm" && word(at+2) == "auth":
		return cut(at+1, "", artifactory)
	case first == "api" && kinds[second] != "":
		return cut(at+3, kinds[second], "")
	case first == "api":
		return cut(at+1, "", artifactory)
	case first == "service" && second == "rest":
		return cut(at+3, "", nexus)
	case first == "service" && slices.Contains([]string{"local", "extdirect", "siesta", "metrics", "rapture"}, second),
		second == "api" && slices.Contains([]string{"access", "ui", "xray", "router", "distribution", "lifecycle", "event", "mc"}, first),
		at == 1 && (first == "ui" || first == "webapp"):
		return cut(at, "", other)
	case first == "repository":
		return cut(at+2, "", "")
	}
	return at > 0 && cut(at, "", "")
}

func kindOf(word string) string {
	if kinds[word] == "" {
		return "other"
	}
	return kinds[word]
}
