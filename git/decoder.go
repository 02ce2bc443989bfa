// Package git decodes git's smart HTTP protocol and Git LFS. The wire has no flag for a force push, so an
// update counts as one until the commits prove that it is a fast-forward.
package git

import (
	"bytes"
	"net/http"
	"strings"

	"verbot/protocols"
)

// Name is the name that rules and actions use.
const Name = "git"

// A Decoder is a protocols.HTTPDecoder and a protocols.Inspector.
type Decoder struct{}

// In verbs, push stands for the four that change a ref.
var verbs = protocols.Verbs{
	"fetch": protocols.Read, "push": protocols.Write,
	"create": protocols.Write, "update": protocols.Write, "force-push": protocols.Destructive, "delete": protocols.Destructive,
}

// Recognise claims git's own paths, and those that a lenient server could take for one.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	t := parseTarget(r)
	switch {
	case t.service == "":
		return protocols.Claim{}
	case t.service == lfs && r.Method == http.MethodPost:
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	case r.Method == http.MethodPost:
		return protocols.Claim{Recognised: true, Body: protocols.BodyStart}
	}
	return protocols.Claim{Recognised: true}
}

// Decode returns an action for each ref of a push, and one for any other request.
func (Decoder) Decode(r *protocols.Request) []protocols.Action {
	t := parseTarget(r)
	reads := r.IsGetOrHead()
	var a protocols.Action
	switch {
	case t.ambiguity != nil:
		a = t.unknownAction(t.ambiguity.Error())
	case t.service == lfs:
		a = t.lfsAction(r)
	case t.service == infoRefs && reads && r.Query == "service="+receivePack:
		a = t.pushHandshakeAction()
	case t.service == infoRefs && reads && (r.Query == "service="+uploadPack || r.Query == "service="+uploadArchive || r.Query == ""),
		t.service == dumbProtocol && reads:
		a = t.fetchAction()
	case t.service == dumbProtocol, t.service == infoRefs, r.Method != http.MethodPost, r.Query != "":
		a = t.unknownAction("its method or query is not git's")
	case t.service == receivePack:
		return t.decodePush(r)
	case !t.hasGitBody(r): // on a forge, the same path could name a file to create through another API
		a = t.unknownAction("its body is not git's")
	default:
		a = t.fetchAction()
	}
	return []protocols.Action{a}
}

// hasGitBody reports whether a request has the service's content type, or none, and starts with a packet's length.
func (t target) hasGitBody(r *protocols.Request) bool {
	kinds := r.Header["Content-Type"]
	if kinds != nil && strings.Join(kinds, ",") != "application/x-"+t.service+"-request" {
		return false
	}
	return len(r.Body) < 4 || len(bytes.Trim(r.Body[:4], hexDigits)) == 0
}

func (t target) action(verb string) protocols.Action {
	a := protocols.Action{
		Protocol: Name, Verb: verb, Resource: t.repository, Effect: verbs[verb],
		ResourceHints: protocols.ResourceHints{Aliases: t.aliases()},
	}
	if a.Effect != protocols.Read {
		a.Family = "push"
	}
	return a
}

func (t target) unknownAction(why string) protocols.Action {
	a := protocols.Unclassified(Name, t.repository, why)
	a.Aliases = t.aliases()
	return a
}

// anyRefAction returns an action on a ref that is not known.
func (t target) anyRefAction(verb string) protocols.Action {
	a := t.action(verb)
	a.Within = t.repository + ":**"
	for _, name := range append([]string{t.repository}, a.Aliases...) {
		a.MayTouch = append(a.MayTouch, name+":**")
	}
	return a
}

func (t target) fetchAction() protocols.Action { return t.anyRefAction("fetch") }

// preparePushAction returns the action of a request that comes before a push. It is allowed if a push with any of the verbs
// could be.
func (t target) preparePushAction(nextVerbs ...string) protocols.Action {
	a := t.action("push")
	for _, verb := range nextVerbs {
		a.Prepares = append(a.Prepares, t.anyRefAction(verb))
	}
	return a
}

// pushHandshakeAction returns the action of a request that opens a push, and changes nothing.
func (t target) pushHandshakeAction() protocols.Action {
	a := t.preparePushAction("create", "update", "force-push", "delete")
	a.AsRead = new(t.fetchAction())
	return a
}
