package containerreg

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"verbot/containerreg/registryauth"
	"verbot/protocols"
)

// A repository is the name of one.
type repository string

// The grammar of the OCI distribution specification. A test compares it with github.com/distribution/reference,
// which would compile its own expressions at each start of the program.
const (
	namePart = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	maxName  = 255
)

var (
	nameForm   = protocols.LazyRegexp(`^` + namePart + `(?:/` + namePart + `)*$`)
	tagForm    = protocols.LazyRegexp(`^\w[\w.-]{0,127}$`)
	digestForm = protocols.LazyRegexp(`^[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[[:xdigit:]]{32,}$`)
)

// valid allows capitals, which some registries fold.
func (r repository) valid() bool {
	name := strings.ToLower(string(r))
	return len(name) <= maxName && nameForm().MatchString(name)
}

func isTag(s string) bool { return tagForm().MatchString(s) }

// part returns an action on ":TAG" or "@DIGEST".
func (r repository) part(verb, part string) protocols.Action {
	return protocols.Action{
		Protocol: Name, Verb: verb, Resource: string(r) + part, Effect: verbs[verb],
		ResourceHints: protocols.ResourceHints{Parent: string(r)},
	}
}

func (r repository) anyTag(verb string) protocols.Action {
	a := r.part(verb, "")
	a.Within, a.MayTouch = string(r)+":*", []string{string(r) + ":*"}
	return a
}

// preparing returns an action on content that no tag is known for. It passes if it could for some tag, since
// every pull or push of a tag needs such requests.
func (r repository) preparing(verb, part string) protocols.Action {
	a, option := r.part(verb, part), r.anyTag(verb)
	option.Resource = a.Resource
	a.Prepares = []protocols.Action{option}
	return a
}

// actions classifies a request for one of the repository's manifests, blobs, tags, referrers or uploads.
func (r repository) actions(req *protocols.Request, kind, ref string, query url.Values) ([]protocols.Action, error) {
	reads, deletes := req.IsGetOrHead(), req.Method == http.MethodDelete
	isDigest := digestForm().MatchString(ref)
	var a protocols.Action
	switch {
	case kind == "uploads":
		return r.upload(req, ref, query)
	case deletes && req.Header[registryauth.AnyTag] != nil && ref == "-":
		a = r.preparing("delete", "")
	case reads && kind == "tags" && ref == "list":
		a = r.anyTag("pull")
	case reads && isDigest && kind != "tags":
		a = r.preparing("pull", "@"+ref)
	case deletes && isDigest && (kind == "manifests" || kind == "blobs"):
		a = r.part("delete", "@"+ref)
		a.MayTouch, a.Note = []string{string(r) + ":*"}, "every tag that points to it goes with it"
	case kind != "manifests" || !isDigest && !isTag(ref):
		return nil, errNotInAPI
	case reads:
		a = r.part("pull", ":"+ref)
	case deletes:
		a = r.part("delete", ":"+ref)
	case req.Method == http.MethodPut:
		return r.pushManifest(ref, isDigest, query["tag"])
	default:
		return nil, errNotInAPI
	}
	return []protocols.Action{a}, nil
}

func (r repository) upload(req *protocols.Request, session string, query url.Values) ([]protocols.Action, error) {
	actions := []protocols.Action{r.preparing("push", "")}
	isForm := strings.Contains(strings.ToLower(req.Header.Get("Content-Type")), "form")
	switch {
	case session != "" && req.Method != http.MethodPost:
		return actions, nil // cancelling an upload, or asking how far it has got, is part of making it
	case session != "" || req.Method != http.MethodPost:
		return nil, errNotInAPI
	case isForm && (req.Partial || len(req.Body) > 0):
		return nil, errors.New("a server could read the blob to mount from its form")
	case !query.Has("mount"):
		return actions, nil
	}
	sources := query["from"]
	if sources == nil {
		sources = []string{""}
	}
	for _, from := range sources {
		source := repository(from).preparing("pull", "@"+query.Get("mount"))
		if !repository(from).valid() { // the registry may then look in every repository
			source = protocols.Action{
				Verb: "pull", Resource: source.Resource, Effect: protocols.Read, Note: "it mounts a blob from any repository",
				ResourceHints: protocols.ResourceHints{MayTouchAny: true},
			}
		}
		actions = append(actions, source)
	}
	return actions, nil
}

func (r repository) pushManifest(ref string, isDigest bool, tags []string) ([]protocols.Action, error) {
	actions := []protocols.Action{r.part("push", ":"+ref)}
	if isDigest {
		actions[0] = r.preparing("push", "@"+ref)
	}
	for _, tag := range tags {
		if !isTag(tag) {
			return nil, errors.New("one of its tags is not valid")
		}
		actions = append(actions, r.part("push", ":"+tag))
	}
	return actions, nil
}
