// Package git decodes git's smart HTTP protocol and Git LFS. The wire has no flag for a force push, so an
// update counts as one until the commits prove that it is a fast-forward.
package git

import (
	"bytes"
	"net/http"
	"strings"

	"verbot/internal/protocols"
)

// Protocol is the name that rules and actions use.
const Protocol = "git"

// A Decoder is a protocols.Decoder and a protocols.Inspector.
type Decoder struct{}

// Verbs returns the verbs, of which push stands for the last four.
func (Decoder) Verbs(string) []string {
	return []string{"fetch", "push", "create", "update", "force-push", "delete"}
}

// Recognise claims git's own paths, and those that a lenient server could take for one.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	switch t := locate(r); {
	case t.service == "":
		return protocols.Claim{}
	case t.service == lfs && r.Method == http.MethodPost:
		return protocols.Claim{Mine: true, Body: protocols.WholeBody}
	case r.Method == http.MethodPost:
		return protocols.Claim{Mine: true, Body: protocols.BodyStart}
	}
	return protocols.Claim{Mine: true}
}

// Decode returns an action for each ref of a push, and one for any other request.
func (Decoder) Decode(r *protocols.Request) []protocols.Action {
	t := locate(r)
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	var a protocols.Action
	switch {
	case t.doubt != "":
		a = t.unknown(t.doubt)
	case t.service == lfs:
		a = t.lfs(r)
	case t.service == advertisement && reads && r.Query == "service="+receivePack:
		a = t.prelude()
	case t.service == advertisement && reads && (r.Query == "service="+uploadPack || r.Query == "service="+uploadArchive || r.Query == ""),
		t.service == dumb && reads:
		a = t.fetch()
	case t.service == dumb, t.service == advertisement, r.Method != http.MethodPost, r.Query != "":
		a = t.unknown("its method or query is not git's")
	case t.service == receivePack:
		return t.decodePush(r)
	// On a forge, the same path could name a file to create through another API.
	case strings.Join(r.Header["Content-Type"], ",") != "application/x-"+t.service+"-request" && r.Header["Content-Type"] != nil,
		len(r.Body) >= 4 && len(bytes.Trim(r.Body[:4], hexDigits)) > 0:
		a = t.unknown("its body is not git's")
	default:
		a = t.fetch()
	}
	return []protocols.Action{a}
}

func (t target) action(verb string, effect protocols.Effect) protocols.Action {
	a := protocols.Action{Protocol: Protocol, Verb: verb, Resource: t.repository, Effect: effect, Aliases: t.aliases()}
	if effect != protocols.Read && verb != "" {
		a.Family = "push"
	}
	return a
}

func (t target) unknown(why string) protocols.Action {
	a := t.action("", protocols.Unknown)
	a.Anywhere, a.Note = true, why
	return a
}

// anyRef returns an action on a ref that is not known.
func (t target) anyRef(verb string, effect protocols.Effect) protocols.Action {
	a := t.action(verb, effect)
	a.Within = t.repository + ":**"
	for _, name := range append([]string{t.repository}, a.Aliases...) {
		a.Reach = append(a.Reach, name+":**")
	}
	return a
}

func (t target) fetch() protocols.Action { return t.anyRef("fetch", protocols.Read) }

var effects = map[string]protocols.Effect{
	"create": protocols.Write, "update": protocols.Write, "force-push": protocols.Destructive, "delete": protocols.Destructive,
}

// preparing returns the action of a request that comes before a push, and passes if some such push could.
func (t target) preparing(verbs ...string) protocols.Action {
	a := t.action("push", protocols.Write)
	for _, verb := range verbs {
		a.Options = append(a.Options, t.anyRef(verb, effects[verb]))
	}
	return a
}

// prelude returns the action of a request that opens a push, and changes nothing.
func (t target) prelude() protocols.Action {
	a := t.preparing("create", "update", "force-push", "delete")
	a.Prelude = new(t.fetch())
	return a
}
