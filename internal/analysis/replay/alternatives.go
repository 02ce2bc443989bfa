package replay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/aws"
	"verbot/git"
	"verbot/git/forge"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
)

// widen returns what else a decoded action may have been, for what the request alone does not show.
func (t *trial) widen(a protocols.Action, req *protocols.Request) []protocols.Action {
	all := []protocols.Action{a}
	switch {
	case a.Protocol == git.Name:
		return t.unproven(a)
	case a.Protocol == mcp.Name && a.EquivalentVerb == "tools/call" && a.Effect == protocols.Unknown:
		t.doubt("what the server says of the tool was not recorded")
		for _, effect := range []protocols.Effect{protocols.Read, protocols.Write, protocols.Destructive} {
			a.Effect = effect
			all = append(all, a)
		}
	case a.Protocol == mcp.Name && a.Verb == "" && req.Method == http.MethodDelete && !req.Partial:
		t.doubt("it may end a session whose start was not followed")
		a.Verb, a.Effect, a.Discovery = "session/close", protocols.Read, true
		all = append(all, a)
	case a.Protocol == k8s.Name && a.Verb == "patch" && t.audited != nil && t.audited.mayApply:
		t.doubt("an audit log does not say whether a patch is an apply")
		a.EquivalentVerb = "create"
		all = append(all, a)
	case a.Verb == "" || !req.Partial:
		// The cases below are about names in a body that was not recorded.
	case a.Protocol == forge.Name && t.policy.Decoders.HTTP[a.Protocol].Recognise(req).Body == protocols.WholeBody && a.Parent == "":
		a.Parent, a.Resource = a.Resource, a.Resource+":refs/"+hole
		all = append(all, a)
	case a.Protocol == aws.Name && a.Family == "s3:DeleteObject":
		key, anywhere := a, a
		key.Resource, key.MayTouch, anywhere.MayTouchAny = a.Resource+"/"+hole, nil, true
		all = append(all, key, anywhere)
	case a.Protocol == aws.Name && (!strings.HasPrefix(a.Verb, "s3:") || strings.HasPrefix(req.Path, "/v20180820/")):
		t.doubt(whyBody)
		region, _, _ := strings.Cut(a.Resource, "/")
		plain, named := a, a
		plain.MayTouch, named.MayTouch, named.Resource = nil, nil, region+"/"+hole
		all = append(all, plain, named, mentioning(plain), mentioning(named))
	}
	return all
}

// mentioning returns an AWS action as it is if the request may mention any resource of its region.
func mentioning(a protocols.Action) protocols.Action {
	region, _, _ := strings.Cut(a.Resource, "/")
	a.MayTouch = append(slices.Clip(a.MayTouch), region+"/**")
	return a
}

// unproven returns what a ref's update may be, where it is not known whether it is forced.
func (t *trial) unproven(a protocols.Action) []protocols.Action {
	switch {
	case !a.Assumed:
		return []protocols.Action{a}
	case a.Verb == "": // its list of refs was cut short
		t.doubt(whyBody)
		return slices.Concat(t.anything(git.Name)...)
	}
	t.doubt("it is not known whether the push was forced")
	forced, forward := a, a
	forced.Verb, forced.Effect, forward.Verb, forward.Effect = "force-push", protocols.Destructive, "update", protocols.Write
	if a.Verb == forward.Verb {
		forward.Assumed = false
		return []protocols.Action{forward, forced}
	}
	return []protocols.Action{forced, forward}
}

// refit returns what a recorded action may be under this policy, which also has a say in how some decoders read.
func (t *trial) refit(a protocols.Action, req *protocols.Request) []protocols.Action {
	switch {
	case a.Protocol == git.Name:
		return t.unproven(a)
	case a.Protocol == mcp.Name && a.Effect == protocols.Read && a.EquivalentVerb == "":
		method := a.Verb
		if strings.HasPrefix(method, "session/") {
			method = "ping" // which is a handshake, as they are
		}
		probe := &protocols.Request{
			To: req.To, Method: http.MethodPost, Path: req.Path, Body: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q}`, method),
		}
		recorded, now := a, t.policy.Decode(a.Protocol, probe)
		a.Discovery = len(now) == 1 && now[0].Discovery
		if recorded.Discovery && !a.Discovery {
			t.doubt("it may belong to a session that was open")
			return []protocols.Action{a, recorded}
		}
	case strings.HasPrefix(a.Verb, "sts:") && a.Protocol == aws.Name: // whether its keys are swapped
		probe := &protocols.Request{
			To: req.To, Method: http.MethodPost, Path: "/", Header: http.Header{}, Body: []byte("Action=" + a.Verb[len("sts:"):]),
		}
		probe.Header["Authorization"] = req.Header["Authorization"]
		now := t.policy.Decode(a.Protocol, probe)
		if len(now) == 1 && now[0].Verb == a.Verb && !a.UnusualEffect {
			a.Effect = now[0].Effect
		}
	}
	if a.AliasesFromBody {
		t.doubt("a rule may name something that its body mentions")
		return []protocols.Action{a, mentioning(a)}
	}
	return []protocols.Action{a}
}
