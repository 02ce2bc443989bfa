package packages

import (
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A repositoryManager is a server such as Artifactory, which has its own API beside the registries that it serves.
type repositoryManager string

const (
	artifactory  repositoryManager = "artifactory"
	nexus        repositoryManager = "nexus"
	otherManager repositoryManager = "other"
)

// ecosystemBySegment has the ecosystem for each word by which a manager's path names a kind of registry. Their paths are read natively.
var ecosystemBySegment = map[string]string{
	"npm": "npm", "pypi": "pypi", "go": "golang", "cargo": "cargo", "maven": "maven",
	"nuget": "other", "gems": "other", "helm": "other", "conda": "other", "composer": "other", "pub": "other", "cran": "other",
	"swift": "other", "conan": "other", "terraform": "other", "pods": "other", "huggingfaceml": "other",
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

func (d *Decoder) parseRequest(r *protocols.Request) *registryRequest {
	whole, _ := protocols.Segments(r.Path) // without its matrix parameters
	c := &registryRequest{Request: r, path: whole}
	var queryErr error
	c.query, queryErr = url.ParseQuery(strings.ReplaceAll(r.Query, ";", "%3B")) // Artifactory has them between properties
	switch {
	case !c.hasUnambiguousPath():
		c.ambiguity = protocols.ErrPath
	case queryErr != nil:
		c.ambiguity = protocols.ErrQuery
	default:
		c.ambiguity = r.CheckMethod()
	}
	belowRoot := withoutRoot(whole, d.Roots[r.To.Canonical()])
	// What seems to be a manager's mount may be a module's host, with an API's words after it.
	mountHasDot := slices.ContainsFunc(whole[:c.mountDepth()], hasDot)
	if !c.cutManagerPrefix() {
		c.path = belowRoot
	}
	c.originPath = c.path
	if mountHasDot || len(belowRoot) < len(whole) {
		c.originPath = belowRoot
	}
	c.root = whole[:len(whole)-len(c.path)]
	return c
}

// hasUnambiguousPath is more lenient than protocols.Segments, since installers send matrix parameters and slashes in a row.
func (c *registryRequest) hasUnambiguousPath() bool {
	sent := c.Path
	if c.isRead() {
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

// lowerSegment returns a segment of the path in lower case, or "" if there is none.
func (c *registryRequest) lowerSegment(i int) string {
	if i < 0 || i >= len(c.path) {
		return ""
	}
	return strings.ToLower(c.path[i])
}

// mountDepth returns the number of segments in the path at which a repository manager is installed.
func (c *registryRequest) mountDepth() (depth int) {
	isProduct := func(i int) bool { return c.lowerSegment(i) == "artifactory" || c.lowerSegment(i) == "nexus" }
	if isProduct(0) && len(c.path) > 1 && c.lowerSegment(1) != "-" {
		depth = 1
	}
	// The names of Go's modules and Maven's groups may hold an API's words.
	isModule := slices.Contains(c.path, "@v") || slices.Contains(c.path, "@latest")
	isArtifact := c.isRead() && c.Query == "" && (c.inMavenLayout() || strings.HasPrefix(c.fileName(), "maven-metadata.xml"))
	for i := depth; i < len(c.path); i++ {
		first := c.lowerSegment(i)
		second := c.lowerSegment(i + 1)
		previous := c.lowerSegment(i - 1)
		switch {
		case i == depth && first == "api", i == depth+2 && c.lowerSegment(depth) == "repository",
			isModule && strings.Contains(previous, "."):
			return depth
		case strings.HasPrefix(previous, "@"), second == "", second == "-":
		case first == "api" && (apiVersion().MatchString(second) || second == "packages" || second == "sync"):
			return i
		case isArtifact && i > 1 && !isProduct(i-1):
		case first == "api" && (isProduct(i-1) || second == "graphql" || ecosystemBySegment[second] != "" ||
			slices.Contains(artifactoryWords, second)),
			first == "service" && (second == "rest" || isProduct(i-1)):
			return i
		}
	}
	return depth
}

// cutManagerPrefix takes off the part of the path that is a repository manager's, and reports whether there is one.
func (c *registryRequest) cutManagerPrefix() bool {
	cut := func(n int, kind string, admin repositoryManager) bool {
		c.path = c.path[min(n, len(c.path)):]
		c.ecosystem = kind
		c.managerAPI = admin
		return true
	}
	word := c.lowerSegment
	mount := c.mountDepth()
	first := word(mount)
	second := word(mount + 1)
	switch {
	case second == "", second == "-" && word(mount+2) != "", // npm has packages of these names
		len(c.path) == 2 && (second == "latest" || second[0] >= '0' && second[0] <= '9'):
		return false
	case first == "api" && second == "packages": // Gitea's, with an owner and a kind
		return cut(mount+4, ecosystemOf(word(mount+3)), "")
	case first == "api" && second == "v4": // GitLab's
		m := gitlabRoot().FindStringSubmatch(c.Path)
		if m != nil && m[2] != "protection" && segmentCount(m[1]) == mount {
			return cut(segmentCount(m[0]), ecosystemOf(m[2]), "")
		}
		return cut(mount, "", otherManager)
	case first == "api" && second == "v1" &&
		slices.Contains([]string{"crates", "publisher", "summary", "me", "dependencies"}, word(mount+2)):
		return false
	case first == "api" && apiVersion().MatchString(second), first == "api" && second == "graphql":
		return cut(mount, "", otherManager)
	case first == "api" && second == "npm" && word(mount+2) == "auth":
		return cut(mount+1, "", artifactory)
	case first == "api" && ecosystemBySegment[second] != "":
		return cut(mount+3, ecosystemBySegment[second], "")
	case first == "api":
		return cut(mount+1, "", artifactory)
	case first == "service" && second == "rest":
		return cut(mount+3, "", nexus)
	case first == "service" && slices.Contains([]string{"local", "extdirect", "siesta", "metrics", "rapture"}, second),
		second == "api" && slices.Contains([]string{"access", "ui", "xray", "router", "distribution", "lifecycle", "event", "mc"}, first),
		mount == 1 && (first == "ui" || first == "webapp"):
		return cut(mount, "", otherManager)
	case first == "repository":
		return cut(mount+2, "", "")
	}
	return mount > 0 && cut(mount, "", "")
}

func segmentCount(path string) int {
	segments, _ := protocols.Segments(path)
	return len(segments)
}

func ecosystemOf(word string) string {
	if ecosystemBySegment[word] == "" {
		return "other"
	}
	return ecosystemBySegment[word]
}
