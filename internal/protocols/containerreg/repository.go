package containerreg

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"verbot/internal/protocols"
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
	nameForm   = whole(namePart + `(?:/` + namePart + `)*`)
	tagForm    = whole(`\w[\w.-]{0,127}`)
	digestForm = whole(`[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[[:xdigit:]]{32,}`)
)

func whole(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + pattern + `$`) })
}

// valid allows capitals, which some registries fold.
func (r repository) valid() bool {
	name := strings.ToLower(string(r))
	return len(name) <= maxName && nameForm().MatchString(name)
}

func isTag(s string) bool { return tagForm().MatchString(s) }

var effects = map[string]protocols.Effect{"pull": protocols.Read, "push": protocols.Write, "delete": protocols.Destructive}

// part returns an action on ":TAG" or "@DIGEST".
func (r repository) part(verb, part string) protocols.Action {
	return protocols.Action{Protocol: Protocol, Verb: verb, Resource: string(r) + part, Effect: effects[verb], Parent: string(r)}
}

func (r repository) anyTag(verb string) protocols.Action {
	a := r.part(verb, "")
	a.Within, a.Reach = string(r)+":*", []string{string(r) + ":*"}
	return a
}

// preparing returns an action on content that no tag is known for. It passes if it could for some tag, since
// every pull or push of a tag needs such requests.
func (r repository) preparing(verb, part string) protocols.Action {
	a, option := r.part(verb, part), r.anyTag(verb)
	option.Resource = a.Resource
	a.Options = []protocols.Action{option}
	return a
}

func (r repository) upload(req *protocols.Request, session string, query url.Values) ([]protocols.Action, string) {
	kind, actions := strings.ToLower(req.Header.Get("Content-Type")), []protocols.Action{r.preparing("push", "")}
	switch {
	case session != "" && req.Method != http.MethodPost:
		return actions, "" // cancelling an upload, or asking how far it has got, is part of making it
	case session != "" || req.Method != http.MethodPost:
		return nil, ""
	case strings.Contains(kind, "form") && (req.Partial || len(req.Body) > 0):
		return nil, "a server could read the blob to mount from its form"
	case !query.Has("mount"):
		return actions, ""
	}
	for _, from := range append(query["from"], "")[:max(len(query["from"]), 1)] {
		source := repository(from).preparing("pull", "@"+query.Get("mount"))
		if !repository(from).valid() { // the registry may then look in every repository
			source = protocols.Action{Verb: "pull", Resource: source.Resource, Effect: protocols.Read, Anywhere: true, Note: "it mounts a blob from any repository"}
		}
		actions = append(actions, source)
	}
	return actions, ""
}

func (r repository) pushManifest(ref string, isDigest bool, tags []string) ([]protocols.Action, string) {
	actions := []protocols.Action{r.part("push", ":"+ref)}
	if isDigest {
		actions[0] = r.preparing("push", "@"+ref)
	}
	for _, tag := range tags {
		if !isTag(tag) {
			return nil, "one of its tags is not valid"
		}
		actions = append(actions, r.part("push", ":"+tag))
	}
	return actions, ""
}
