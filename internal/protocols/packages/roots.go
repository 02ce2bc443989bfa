package packages

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/internal/protocols"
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
var artifactoryWords = []string{"security", "storage", "sync", "search", "metadata", "build", "system", "copy", "move", "download", "repositories", "plugins", "docker"}

var routes = sync.OnceValue(func() (p struct{ apiVersion, gitlab *regexp.Regexp }) {
	p.apiVersion = regexp.MustCompile(`^v\d$`)
	// It is matched before decoding, since a project's path is one segment only by its escaped slashes.
	p.gitlab = regexp.MustCompile(`^(.*?)/api/v4/(?:projects/[^/]+/|groups?/[^/]+/-/)?packages/([a-z_]+)(?:/|$)`)
	return p
})

func (d *Decoder) read(r *protocols.Request) *call {
	c := &call{Request: r}
	c.path, _ = protocols.Segments(r.Path) // without its matrix parameters
	whole, sent := c.path, r.Path
	if c.reads() {
		sent = strings.Replace(sent, "/./", "/", 1) // as apt asks a flat repository
	}
	decoded, badPath := url.PathUnescape(sent)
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

// word returns a segment of the path in lower case, or "" if there is none.
func (c *call) word(i int) string {
	if i < 0 || i >= len(c.path) {
		return ""
	}
	return strings.ToLower(c.path[i])
}

// mount returns how many segments are the installation's own path, which may be of any length.
func (c *call) mount() (at int) {
	isProduct := func(i int) bool { return c.word(i) == "artifactory" || c.word(i) == "nexus" }
	if isProduct(0) && len(c.path) > 1 && c.word(1) != "-" {
		at = 1
	}
	// The names of Go's modules and Maven's groups may hold an API's words.
	isModule := slices.Contains(c.path, "@v") || slices.Contains(c.path, "@latest")
	isArtifact := c.reads() && c.Query == "" && (c.inMavenLayout() || strings.HasPrefix(c.file(), "maven-metadata.xml"))
	for i := at; i < len(c.path); i++ {
		first, second, previous := c.word(i), c.word(i+1), c.word(i-1)
		switch {
		case i == at && first == "api", i == at+2 && c.word(at) == "repository", isModule && strings.Contains(previous, "."):
			return at
		case strings.HasPrefix(previous, "@"), second == "", second == "-":
		case first == "api" && (routes().apiVersion.MatchString(second) || second == "packages" || second == "sync"):
			return i
		case isArtifact && i > 1 && !isProduct(i-1):
		case first == "api" && (isProduct(i-1) || second == "graphql" || kinds[second] != "" || slices.Contains(artifactoryWords, second)),
			first == "service" && (second == "rest" || isProduct(i-1)):
			return i
		}
	}
	return at
}

// cutManager takes off the part of the path that is a repository manager's, and reports whether there is one.
func (c *call) cutManager() bool {
	cut := func(n int, kind string, admin manager) bool {
		c.path, c.kind, c.admin = c.path[min(n, len(c.path)):], kind, admin
		return true
	}
	word, at := c.word, c.mount()
	switch first, second := word(at), word(at+1); {
	case second == "", second == "-" && word(at+2) != "", // npm has packages of these names
		len(c.path) == 2 && (second == "latest" || second[0] >= '0' && second[0] <= '9'):
		return false
	case first == "api" && second == "packages": // Gitea's, with an owner and a kind
		return cut(at+4, kindOf(word(at+3)), "")
	case first == "api" && second == "v4": // GitLab's
		if m := routes().gitlab.FindStringSubmatch(c.Path); m != nil && m[2] != "protection" && depth(m[1]) == at {
			return cut(depth(m[0]), kindOf(m[2]), "")
		}
		return cut(at, "", other)
	case first == "api" && second == "v1" && slices.Contains([]string{"crates", "publisher", "summary", "me", "dependencies"}, word(at+2)):
		return false
	case first == "api" && routes().apiVersion.MatchString(second), first == "api" && second == "graphql":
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

func depth(path string) int {
	segments, _ := protocols.Segments(path)
	return len(segments)
}

func kindOf(word string) string {
	if kinds[word] == "" {
		return "other"
	}
	return kinds[word]
}
