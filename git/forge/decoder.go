// Package forge decodes the APIs of GitHub, GitLab and Gitea, through which a token can do all that it can do by git.
package forge

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// Name is the name that rules and actions use.
const Name = "forge"

const maxSegments = 256

// A Decoder is a protocols.HTTPDecoder and a protocols.Masker.
type Decoder struct{}

// verbNames returns GitHub's REST operations and GraphQL fields, merge, and a verb for each kind of method.
func verbNames(string) []string {
	verbs := slices.Concat([]string{"merge", "get", "create", "update", "delete"}, loadCatalog().queries, loadCatalog().mutations)
	for _, r := range loadCatalog().routes[github] {
		verbs = append(verbs, r.verb)
	}
	return verbs
}

// handshakeVerbs returns the operations and GraphQL fields that clients ask for first.
func handshakeVerbs() []string {
	verbs := []string{"rateLimit", "viewer"}
	for _, r := range loadCatalog().routes[github] {
		if r.hasAnnotation("discovery") {
			verbs = append(verbs, r.verb)
		}
	}
	return verbs
}

// An apiRequest is a request to one of the APIs.
type apiRequest struct {
	*protocols.Request
	flavour apiFlavour
	// segments follow the API's root, each decoded.
	segments []string
	query    url.Values
	graphQL  bool
	// ambiguity is set if servers could read the request in different ways, and says why.
	ambiguity error
}

// flavourByRoot tells the API by the segment after /api/, on hosts that serve web pages too.
var flavourByRoot = map[string]apiFlavour{"v3": github, "uploads": github, "graphql": github, "v4": gitlab, "v1": gitea}

// parseRequest returns nil if the request is not for a forge's API.
func parseRequest(r *protocols.Request) *apiRequest {
	lenient, _ := protocols.Segments(r.Path)
	c := &apiRequest{Request: r, flavour: github}
	label, _, _ := strings.Cut(r.To.Host, ".")
	version, root := apiVersion(lenient)
	switch {
	case version == "graphql":
		c.graphQL = true
	case flavourByRoot[version] != "":
		c.flavour = flavourByRoot[version]
	case protocols.StartsWith(lenient, "graphql"):
		c.graphQL, root = true, lenient[:1]
	case label == "api", label == "uploads", looksLikeGitHub(r, lenient):
		root = nil
	default:
		return nil
	}
	c.ambiguity = c.readTarget(root)
	return c
}

// apiVersion returns the word after "api" at a path's start, and the segments up to it. They may be one folder down,
// where a forge shares its host.
func apiVersion(segments []string) (version string, root []string) {
	switch {
	case protocols.StartsWith(segments, "api", "*"):
		root = segments[:2]
	case protocols.StartsWith(segments, "*", "api", "*") && slices.Contains([]string{"git", "gitea", "gitlab", "forgejo"}, segments[0]):
		root = segments[:3]
	default:
		return "", nil
	}
	return strings.TrimSuffix(strings.ToLower(root[len(root)-1]), ".json"), root
}

// readTarget sets the segments that follow the API's root, and the query.
func (c *apiRequest) readTarget(root []string) (err error) {
	raw := protocols.SplitPath(c.Path)
	if len(raw) > maxSegments || len(raw) < len(root) || !slices.EqualFunc(raw[:len(root)], root, strings.EqualFold) {
		return protocols.ErrPath
	}
	for _, segment := range raw[len(root):] {
		plain, err := url.PathUnescape(segment)
		if err != nil || segment == "" || strings.ContainsAny(segment, ";#") || protocols.HasDotSegment(plain) ||
			strings.ContainsFunc(plain, func(r rune) bool { return r < ' ' || r == '\\' }) {
			return protocols.ErrPath
		}
		c.segments = append(c.segments, plain)
	}
	if c.graphQL && len(c.segments) > 0 {
		return errors.New("it is not quite GraphQL's path")
	}
	c.query, err = c.Params()
	if err != nil {
		return err
	}
	if c.MethodInDoubt() {
		return protocols.ErrMethod
	}
	return c.CheckMethod()
}

// looksLikeGitHub tells GitHub's API from a site's pages, at a host whose name does not say which it serves.
func looksLikeGitHub(r *protocols.Request, segments []string) bool {
	if r.To.Host == "github.com" || strings.HasSuffix(r.To.Host, ".github.com") || r.To.Host == "gitlab.com" || len(segments) == 0 {
		return false
	}
	found, _ := github.findRoute(r.Method, segments[:min(len(segments), maxSegments)])
	return segments[0] == "repos" || segments[0] == "repositories" || found != nil
}

// Recognise claims the APIs' paths. At a host that starts with "api." or "uploads.", that is all of them.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	c := parseRequest(r)
	switch {
	case c == nil:
		return protocols.Claim{}
	case c.ambiguity == nil && (c.graphQL || c.needsBody()):
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Recognised: true, Body: protocols.BodyStart}
}

// Decode returns an action for each ref that a REST request names, and for each field that GraphQL would run.
func (Decoder) Decode(r *protocols.Request) (actions []protocols.Action) {
	c := parseRequest(r)
	switch {
	case c.ambiguity != nil:
		actions = unknownActions(c.ambiguity.Error())
	case c.graphQL:
		actions = c.graphQLActions()
	case c.query.Has("sudo") || r.Header["Sudo"] != nil:
		actions = unknownActions("it acts as another user")
	default:
		actions = c.restActions()
	}
	return protocols.InProtocol(Name, actions)
}

// noResource is the resource of a request that names no owner or repository.
const noResource = "_"

func unknownActions(why string) []protocols.Action {
	return []protocols.Action{protocols.Unclassified(Name, noResource, why)}
}

// withSecret returns the action that reveals a secret, followed by the actions that are not reads.
func withSecret(secret protocols.Action, actions []protocols.Action) []protocols.Action {
	changes := slices.DeleteFunc(actions, func(a protocols.Action) bool { return a.Effect == protocols.Read })
	return append([]protocols.Action{secret}, changes...)
}

// Refuse returns the error that REST clients print, which GraphQL's read too.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	return protocols.RefuseInJSON(why, h, map[string]string{"message": why.Message})
}
