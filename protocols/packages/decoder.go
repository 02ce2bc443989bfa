// Package packages decodes requests to package registries: npm, PyPI, Go, crates and Maven, and Artifactory, Nexus, Gitea and
// GitLab in front of them. The method is no guide there: some GETs write, and some POSTs only read.
package packages

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

// Name is the name that rules and actions use.
const Name = "packages"

// A Decoder is a protocols.HTTPDecoder and a protocols.Screener. Its zero value is ready for use, and must not be copied after that.
type Decoder struct {
	// Roots has the paths at which the user's tools find their registries, by endpoint in canonical form.
	Roots map[protocols.Endpoint][]string
	// MinAge is how old a version from npm or PyPI has to be.
	MinAge time.Duration
	// Check returns why a release may not be downloaded, or "". It may be nil.
	// It is given each release that a server may take the path for, and is told if the file may be no package at all.
	Check func(ctx context.Context, readings []reputation.Release, mayBePlainFile bool) string

	// GoPaths are the prefixes of module paths, and ChecksumDatabases the names, that a Go proxy may be asked about
	// beside the well-known ones.
	GoPaths, ChecksumDatabases []string
	// AllowsOrigin reports whether the policy lets a mirror ask a host for a path, which starts with that host. It may be nil.
	AllowsOrigin func(host, path string) bool

	dates dateCache
}

// Recognise claims every request, since a registry's paths are its packages' names. It yields to the other
// protocols that a forge serves beside one, and leaves other people's buckets to web rules.
func (d *Decoder) Recognise(r *protocols.Request) protocols.Claim {
	if d.isInOtherBucket(r) {
		return protocols.Claim{}
	}
	c := d.parseRequest(r)
	isInForgeAPI := c.ecosystem != "" && gitlabRoot().MatchString(r.Path) // where the forge's decoder sees no package
	claim := protocols.Claim{Recognised: true, Yields: !isInForgeAPI}
	if slices.Contains(c.path, "-rev") && r.Method == http.MethodPut || c.managerAPI == artifactory && c.pathStartsWith("search", "aql") {
		claim.Body = protocols.WholeBody
	}
	return claim
}

// A registryRequest is a request whose path has been split into the registry's root and the rest.
type registryRequest struct {
	*protocols.Request
	// root is the registry's own part of the path, and path is the rest.
	root, path []string
	// originPath is the part of the path in which a Go module's path may start.
	originPath []string
	query      url.Values
	// managerAPI is set where the path is below a repository manager's own API.
	managerAPI repositoryManager
	// ecosystem is the ecosystem, where the root tells it.
	ecosystem string
	// ambiguity is set if servers could read its method, path or query in different ways.
	ambiguity error
}

// Decode returns a request's actions. Matrix parameters add one, and a write that returns a secret is two.
func (d *Decoder) Decode(r *protocols.Request) (actions []protocols.Action) {
	c := d.parseRequest(r)
	switch {
	case c.ambiguity != nil:
		actions = c.unknownActions(c.ambiguity.Error())
	case c.managerAPI == artifactory:
		actions = c.artifactoryActions()
	case c.managerAPI == nexus:
		actions = c.nexusActions()
	case c.managerAPI != "":
		actions = c.unknownActions("it is for the server's own API, and not for a registry's")
	default:
		actions = append(c.nativeActions(), c.propertyActions()...)
	}
	// Drop a leading read, which adds nothing to the action that follows it.
	if len(actions) > 1 && actions[0].Effect == protocols.Read {
		actions = actions[1:]
	}
	if c.ambiguity == nil {
		actions = append(d.mirrorFetchActions(c), actions...)
	}
	return protocols.InProtocol(Name, actions)
}

func (c *registryRequest) isRead() bool { return c.IsGetOrHead() || c.Method == http.MethodOptions }

// pathStartsWith reports whether the path starts with some segments, in any letter case. "*" stands for one.
func (c *registryRequest) pathStartsWith(words ...string) bool {
	return protocols.StartsWith(c.path, words...)
}

// fullPath returns the path with its root.
func (c *registryRequest) fullPath() []string { return slices.Concat(c.root, c.path) }

// cutPath returns what follows the first run of some segments in the path, and what precedes it.
func (c *registryRequest) cutPath(words ...string) (before, rest []string, found bool) {
	for i := range c.path {
		if protocols.StartsWith(c.path[i:], words...) {
			return c.path[:i], c.path[i+len(words):], true
		}
	}
	return nil, nil, false
}

// Refuse returns the error that the request's client prints. pip and Maven show only the status line.
func (*Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	agent := r.Header.Get("User-Agent")
	switch {
	case strings.HasPrefix(agent, "cargo"):
		return protocols.RefuseInJSON(why, h, map[string][]map[string]string{"errors": {{"detail": why.Message}}})
	case r.Header["Npm-Command"] != nil || strings.Contains(agent, "npm/"):
		return protocols.RefuseInJSON(why, h, map[string]string{"error": why.Message})
	}
	return why.Status, []byte(why.Text())
}
