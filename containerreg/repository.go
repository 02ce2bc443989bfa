package containerreg

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"verbot/containerreg/registryauth"
	"verbot/protocols"
)

// A repository is a repository's name, such as acme/app.
type repository string

// The grammar of the OCI distribution specification. A test compares it with github.com/distribution/reference,
// which would compile its own expressions at each start of the program.
const (
	nameComponent = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	maxNameLength = 255
)

var (
	nameRegexp   = protocols.LazyRegexp(`^` + nameComponent + `(?:/` + nameComponent + `)*$`)
	tagRegexp    = protocols.LazyRegexp(`^\w[\w.-]{0,127}$`)
	digestRegexp = protocols.LazyRegexp(`^[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[[:xdigit:]]{32,}$`)
)

// isValid accepts capital letters, since some registries ignore case.
func (r repository) isValid() bool {
	name := strings.ToLower(string(r))
	return len(name) <= maxNameLength && nameRegexp().MatchString(name)
}

func isTag(s string) bool { return tagRegexp().MatchString(s) }

// refAction returns an action on ":TAG" or "@DIGEST".
func (r repository) refAction(verb, suffix string) protocols.Action {
	return protocols.Action{
		Protocol: Name, Verb: verb, Resource: string(r) + suffix, Effect: verbs[verb],
		ResourceHints: protocols.ResourceHints{Parent: string(r)},
	}
}

func (r repository) anyTagAction(verb string) protocols.Action {
	a := r.refAction(verb, "")
	a.Within = string(r) + ":*"
	a.MayTouch = []string{string(r) + ":*"}
	return a
}

// untaggedAction returns an action on content whose tag is not known. It is allowed if it would be for some tag, since every
// pull or push of a tag needs such requests.
func (r repository) untaggedAction(verb, suffix string) protocols.Action {
	a := r.refAction(verb, suffix)
	option := r.anyTagAction(verb)
	option.Resource = a.Resource
	a.Prepares = []protocols.Action{option}
	return a
}

// actions classifies a request for one of the repository's manifests, blobs, tags, referrers or uploads.
func (r repository) actions(req *protocols.Request, kind, ref string, query url.Values) ([]protocols.Action, error) {
	reads := req.IsGetOrHead()
	deletes := req.Method == http.MethodDelete
	isDigest := digestRegexp().MatchString(ref)
	var a protocols.Action
	switch {
	case kind == "uploads":
		return r.uploadActions(req, ref, query)
	case deletes && req.Header[registryauth.AnyTag] != nil && ref == "-":
		a = r.untaggedAction("delete", "")
	case reads && kind == "tags" && ref == "list":
		a = r.anyTagAction("pull")
	case reads && isDigest && kind != "tags":
		a = r.untaggedAction("pull", "@"+ref)
	case deletes && isDigest && (kind == "manifests" || kind == "blobs"):
		a = r.refAction("delete", "@"+ref)
		a.MayTouch = []string{string(r) + ":*"}
		a.Note = "every tag that points to it goes with it"
	case kind != "manifests" || !isDigest && !isTag(ref):
		return nil, errNotInAPI
	case reads:
		a = r.refAction("pull", ":"+ref)
	case deletes:
		a = r.refAction("delete", ":"+ref)
	case req.Method == http.MethodPut:
		return r.pushManifestActions(ref, isDigest, query["tag"])
	default:
		return nil, errNotInAPI
	}
	return []protocols.Action{a}, nil
}

func (r repository) uploadActions(req *protocols.Request, session string, query url.Values) ([]protocols.Action, error) {
	actions := []protocols.Action{r.untaggedAction("push", "")}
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
		source := repository(from).untaggedAction("pull", "@"+query.Get("mount"))
		if !repository(from).isValid() { // the registry may then look in every repository
			source = protocols.Action{
				Verb: "pull", Resource: source.Resource, Effect: protocols.Read, Note: "it mounts a blob from any repository",
				ResourceHints: protocols.ResourceHints{MayTouchAny: true},
			}
		}
		actions = append(actions, source)
	}
	return actions, nil
}

func (r repository) pushManifestActions(ref string, isDigest bool, tags []string) ([]protocols.Action, error) {
	actions := []protocols.Action{r.refAction("push", ":"+ref)}
	if isDigest {
		actions[0] = r.untaggedAction("push", "@"+ref)
	}
	for _, tag := range tags {
		if !isTag(tag) {
			return nil, errors.New("one of its tags is not valid")
		}
		actions = append(actions, r.refAction("push", ":"+tag))
	}
	return actions, nil
}
