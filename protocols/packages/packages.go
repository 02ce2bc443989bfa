// Package packages decodes requests to package registries: npm, PyPI, Go, crates and Maven, and Artifactory,
// Nexus, Gitea and GitLab in front of them. The method misleads there in both directions.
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

	dates dates
}

// Recognise claims every request, since a registry's paths are its packages' names. It yields to the other
// protocols that a forge serves beside one, and leaves other people's buckets to web rules.
func (d *Decoder) Recognise(r *protocols.Request) protocols.Claim {
	if d.isInOtherBucket(r) {
		return protocols.Claim{}
	}
	c := d.read(r)
	isInForgeAPI := c.kind != "" && gitlabRoot().MatchString(r.Path) // where the forge's decoder sees no package
	claim := protocols.Claim{Recognised: true, Yields: !isInForgeAPI}
	if slices.Contains(c.path, "-rev") && r.Method == http.MethodPut || c.admin == artifactory && c.is("search", "aql") {
		claim.Body = protocols.WholeBody
	}
	return claim
}

// A call is a request, with the registry's own part of its path taken off.
type call struct {
	*protocols.Request
	// root is that part, and path the rest.
	root, path []string
	// originPath is the part of the path in which a Go module's path may start.
	originPath []string
	query      url.Values
	// admin is set where the path is below a repository manager's own API.
	admin manager
	// kind is the ecosystem, where the root tells it.
	kind string
	// doubt says why it cannot be classified, if its head already does.
	doubt error
}

// Decode returns what a request does. Matrix parameters are an action more, and a write that returns a secret is two.
func (d *Decoder) Decode(r *protocols.Request) (actions []protocols.Action) {
	c := d.read(r)
	switch {
	case c.doubt != nil:
		actions = c.unknown(c.doubt.Error())
	case c.admin == artifactory:
		actions = c.artifactory()
	case c.admin == nexus:
		actions = c.nexus()
	case c.admin != "":
		actions = c.unknown("it is for the server's own API, and not for a registry's")
	default:
		actions = append(c.native(), c.properties()...)
	}
	// What is worst goes first, and a read beside it says nothing more.
	if len(actions) > 1 && actions[0].Effect == protocols.Read {
		actions = actions[1:]
	}
	if c.doubt == nil {
		actions = append(d.fetches(c), actions...)
	}
	return protocols.InProtocol(Name, actions)
}

var verbs = protocols.Verbs{
	"download": protocols.Read, "search": protocols.Read, "audit": protocols.Read, "publish": protocols.Write, "annotate": protocols.Write,
	"delete": protocols.Destructive, "login": protocols.Secret, "fetch": protocols.Unknown,
}

// does returns an action on a package, or on the request's path if the name is empty.
func (c *call) does(verb, name string) []protocols.Action {
	a := protocols.Action{Verb: verb, Resource: name, Effect: verbs[verb]}
	if name == "" {
		a.Resource = strings.Join(c.path, "/")
	}
	if a.Resource == "" {
		a.Resource = "/"
	}
	// Where the registry's part of a path is not known, the name could start at any segment, and end at any.
	for i := range min(len(c.path), 16) {
		a.Aliases = append(a.Aliases, c.path[i], strings.Join(c.path[i:], "/"))
		if strings.HasPrefix(c.path[i], "@") && i+1 < len(c.path) {
			a.Aliases = append(a.Aliases, c.path[i]+"/"+c.path[i+1])
		}
	}
	if verb == "delete" {
		a.MayTouch = []string{a.Resource + "/**"} // it may be a folder
	}
	return []protocols.Action{a}
}

// unusually returns an action whose effect is not its verb's.
func (c *call) unusually(effect protocols.Effect, verb, name, why string) []protocols.Action {
	actions := c.does(verb, name)
	actions[0] = actions[0].WithUnusualEffect(effect, why)
	if effect == protocols.Destructive {
		actions[0].EquivalentVerb = "delete"
	}
	return actions
}

// reachingAll marks actions as touching packages that their path does not name.
func reachingAll(actions []protocols.Action) []protocols.Action {
	for i := range actions {
		actions[i].MayTouch = []string{"**"}
	}
	return actions
}

// login returns the actions of a request that returns a credential, and changes something unless it is a GET.
func (c *call) login() []protocols.Action {
	actions := c.does("login", "")
	if !c.reads() {
		actions = append(actions, actions[0])
		actions[1].Effect = protocols.Write
	}
	return actions
}

func (c *call) unknown(why string) []protocols.Action {
	actions := c.does("", "")
	actions[0].MayTouchAny, actions[0].Note = true, why
	return actions
}

func (c *call) reads() bool { return c.IsGetOrHead() || c.Method == http.MethodOptions }

// is reports whether the path starts with some segments, in any letter case. "*" stands for one.
func (c *call) is(words ...string) bool { return protocols.StartsWith(c.path, words...) }

// whole returns the path with its root.
func (c *call) whole() []string { return slices.Concat(c.root, c.path) }

// after returns what follows the first run of some segments in the path, and what precedes it.
func (c *call) after(words ...string) (before, rest []string, found bool) {
	for i := range c.path {
		if protocols.StartsWith(c.path[i:], words...) {
			return c.path[:i], c.path[i+len(words):], true
		}
	}
	return nil, nil, false
}

// Refuse returns the error that the request's client prints. pip and Maven show only the status line.
func (*Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	switch agent := r.Header.Get("User-Agent"); {
	case strings.HasPrefix(agent, "cargo"):
		return protocols.RefuseInJSON(why, h, map[string][]map[string]string{"errors": {{"detail": why.Message}}})
	case r.Header["Npm-Command"] != nil || strings.Contains(agent, "npm/"):
		return protocols.RefuseInJSON(why, h, map[string]string{"error": why.Message})
	}
	return why.Status, []byte(why.Text())
}
