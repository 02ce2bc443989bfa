// Package forge decodes the APIs of GitHub, GitLab and Gitea, through which a token can do all that it can do by git.
package forge

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/internal/protocols"
)

// Protocol is the name that rules and actions use.
const Protocol = "forge"

const maxSegments = 256

// A Decoder is a protocols.Decoder.
type Decoder struct{}

// Verbs returns GitHub's REST operations and GraphQL fields, merge, and a verb for each kind of method.
func (Decoder) Verbs(string) []string {
	verbs := slices.Concat([]string{"merge", "get", "create", "update", "delete"}, apis().queries, apis().mutations)
	for _, r := range apis().routes[github] {
		verbs = append(verbs, r.verb)
	}
	return verbs
}

// A call is a request to one of the APIs.
type call struct {
	*protocols.Request
	flavour flavour
	// segments follow the API's root, each decoded.
	segments []string
	query    url.Values
	graphQL  bool
	// doubt says why the request is only a near miss.
	doubt string
}

// roots are the paths below which a forge serves an API beside its pages.
var roots = map[string]flavour{"v3": github, "uploads": github, "graphql": github, "v4": gitlab, "v1": gitea}

// locate returns nil for a request that is for no API.
func locate(r *protocols.Request) *call {
	lenient, _ := protocols.Segments(r.Path)
	c, skip := &call{Request: r, flavour: github}, 0
	label, _, _ := strings.Cut(r.To.Host, ".")
	// The root may be one folder down, where a forge shares its host.
	at := slices.IndexFunc(lenient[:min(len(lenient), 2)], func(s string) bool { return strings.EqualFold(s, "api") })
	version := ""
	if at >= 0 && at+1 < len(lenient) && (at == 0 || slices.Contains([]string{"git", "gitea", "gitlab", "forgejo"}, lenient[0])) {
		version = strings.TrimSuffix(strings.ToLower(lenient[at+1]), ".json")
	}
	switch {
	case version == "graphql":
		c.graphQL, skip = true, at+2
	case roots[version] != "":
		c.flavour, skip = roots[version], at+2
	case len(lenient) > 0 && strings.EqualFold(lenient[0], "graphql"):
		c.graphQL, skip = true, 1
	case label != "api" && label != "uploads" && !looksLikeGitHub(r, lenient):
		return nil
	}
	raw, err := strings.Split(strings.TrimSuffix(strings.TrimPrefix(r.Path, "/"), "/"), "/"), error(nil)
	for i, segment := range raw {
		raw[i], err = url.PathUnescape(segment)
		odd := slices.ContainsFunc(strings.Split(raw[i], "/"), func(part string) bool { return part == "." || part == ".." }) ||
			strings.ContainsFunc(raw[i], func(r rune) bool { return r < ' ' || r == '\\' }) || strings.ContainsAny(segment, ";#")
		if err != nil || odd || segment == "" && len(raw) > 1 || i < skip && !strings.EqualFold(segment, lenient[i]) || i >= maxSegments {
			c.doubt = "servers differ in how they read its path"
			return c
		}
	}
	if c.segments = slices.DeleteFunc(raw[min(skip, len(raw)):], func(s string) bool { return s == "" }); c.graphQL && len(c.segments) > 0 {
		c.doubt = "it is not quite GraphQL's path"
	}
	if c.query, err = url.ParseQuery(r.Query); err != nil {
		c.doubt = "servers differ in how they read its query"
	} else if overridden(r) || r.Upgrade() != "" {
		c.doubt = "it names a second method or protocol"
	}
	return c
}

// looksLikeGitHub tells GitHub's API from a site's pages, at a host whose name does not say which it serves.
func looksLikeGitHub(r *protocols.Request, segments []string) bool {
	if r.To.Host == "github.com" || strings.HasSuffix(r.To.Host, ".github.com") || r.To.Host == "gitlab.com" || len(segments) == 0 {
		return false
	}
	found, _ := github.find(r.Method, segments[:min(len(segments), maxSegments)])
	return segments[0] == "repos" || segments[0] == "repositories" || found != nil
}

func overridden(r *protocols.Request) bool {
	return slices.ContainsFunc(protocols.Web(r), func(a protocols.Action) bool { return a.Verb != r.Method })
}

// Recognise claims the APIs' paths. At a host that starts with "api." or "uploads.", that is all of them.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	c := locate(r)
	switch {
	case c == nil:
		return protocols.Claim{}
	case c.doubt == "" && (c.graphQL || c.needsBody()):
		return protocols.Claim{Mine: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Mine: true, Body: protocols.BodyStart}
}

// Decode returns an action for each ref that a REST request names, and for each field that GraphQL would run.
func (Decoder) Decode(r *protocols.Request) (actions []protocols.Action) {
	switch c := locate(r); {
	case c.doubt != "":
		actions = unknown(c.doubt)
	case c.graphQL:
		actions = c.graphQLActions()
	case c.query.Has("sudo") || r.Header["Sudo"] != nil:
		actions = unknown("it acts as another user")
	default:
		actions = c.restActions()
	}
	for i := range actions {
		actions[i].Protocol = Protocol
	}
	return actions
}

// nowhere is the resource of a request that names no owner or repository.
const nowhere = "_"

func unknown(why string) []protocols.Action {
	return []protocols.Action{{Resource: nowhere, Anywhere: true, Note: why}}
}

// Refuse returns the error that REST clients print, which GraphQL's read too.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	type entry struct {
		Message string `json:"message"`
	}
	h.Set("Content-Type", "application/json; charset=utf-8")
	body, _ := json.Marshal(entry{why.Message})
	return why.Status, body
}
