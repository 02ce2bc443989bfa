package packages

import (
	"net/url"
	"slices"
	"strings"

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
	"nuget": "other", "gems": "other", "helm": "other", "conda": "other", "composer": "other", "pub": "other", "cran": "other",
	"swift": "other",
	"conan": "other", "terraform": "other", "pods": "other", "huggingfaceml": "other",
}

// artifactoryWords start Artifactory's API where that is at a path of the installation's own choosing.
var artifactoryWords = []string{
	"security", "storage", "sync", "search", "metadata", "build", "system", "copy", "move", "download", "repositories", "plugins", "docker",
}

var (
	apiVersion = protocols.LazyRegexp(`^v\d$`)
	// gitlabRoot is matched before decoding, since a project's path is one segment only by its escaped slashes.
	gitlabRoot = protocols.LazyRegexp(`^(.*?)/api/v4/(?:projects/[^/]+/|groups?/[^/]+/-/)?packages/([a-z_]+)(?:/|$)`)
)

const maxSegments = 256

func (d *Decoder) read(r *protocols.Request) *call {
	whole, _ := protocols.Segments(r.Path) // without its matrix parameters
	c := &call{Request: r, path: whole}
	var badQuery error
	c.query, badQuery = url.ParseQuery(strings.ReplaceAll(r.Query, ";", "%3B")) // Artifactory has them between properties
	switch {
	case !c.hasPlainPath():
		c.doubt = protocols.ErrPath
	case badQuery != nil:
		c.doubt = protocols.ErrQuery
	default:
		c.doubt = r.CheckMethod()
	}
	belowRoot := withoutRoot(whole, d.Roots[r.To.Canonical()])
	// What seems to be a manager's mount may be a module's host, with an API's words after it.
	mountHasDot := slices.ContainsFunc(whole[:c.mount()], hasDot)
	if !c.cutManager() {
		c.path = belowRoot
	}
	c.originPath = c.path
	if mountHasDot || len(belowRoot) < len(whole) {
		c.originPath = belowRoot
	}
	c.root = whole[:len(whole)-len(c.path)]
	return c
}

// hasPlainPath is more lenient than protocols.Segments, since installers send matrix parameters and slashes in a row.
func (c *call) hasPlainPath() bool {
	sent := c.Path
	if c.reads() {
		sent = strings.Replace(sent, "/./", "/", 1) // as apt asks a flat repository
	}
	decoded, err := url.PathUnescape(sent)
	if err != nil || len(c.path) > maxSegments || strings.Contains(sent, "#") || protocols.HasDotSegment(decoded) {
		return false
	}
	lower := strings.ToLower(decoded)
	escapedTwice := slices.ContainsFunc([]string{"%2e", "%25", "%3b", "%5c"}, func(escape string) bool {
		return strings.Contains(lower, escape)
	})
	return !escapedTwice && !strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == '\\' })
}

// withoutRoot takes off the longest of some registries' roots that a path starts with.
func withoutRoot(path, roots []string) []string {
	longest := 0
	for _, root := range roots {
		segments, _ := protocols.Segments(root)
		if protocols.StartsWith(path, segments...) && !slices.Contains(segments, "simple") {
			longest = max(longest, len(segments))
		}
	}
	return path[longest:]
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
		case first == "api" && (apiVersion().MatchString(second) || second == "packages" || second == "sync"):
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
	first, second := word(at), word(at+1)
	switch {
	case second == "", second == "-" && word(at+2) != "", // npm has packages of these names
		len(c.path) == 2 && (second == "latest" || second[0] >= '0' && second[0] <= '9'):
		return false
	case first == "api" && second == "packages": // Gitea's, with an owner and a kind
		return cut(at+4, kindOf(word(at+3)), "")
	case first == "api" && second == "v4": // GitLab's
		m := gitlabRoot().FindStringSubmatch(c.Path)
		if m != nil && m[2] != "protection" && depth(m[1]) == at {
			return cut(depth(m[0]), kindOf(m[2]), "")
		}
		return cut(at, "", other)
	case first == "api" && second == "v1" && slices.Contains([]string{"crates", "publisher", "summary", "me", "dependencies"}, word(at+2)):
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
