package firewall

import (
	"slices"

	"verbot/protocols"
)

// namesHandshake reports whether the rule is meant for an action that any allow would pass, as "deny postgres HOST connect" is.
func (r *Rule) namesHandshake(a *protocols.Action) bool {
	return slices.ContainsFunc(r.HandshakeVerbs, func(p Pattern) bool { return p.Matches(a.Verb) })
}

// restrictHandshake replaces the finding of an allow that is about other resources, and passes the action only as a handshake,
// if the next rule about the action is a deny or an ask that names its verb.
func (t *Table) restrictHandshake(nodes []*node, port uint16, a *protocols.Action, f finding) finding {
	isAboutOthers := func(r *Rule) bool { return r.Verdict == Allow && r.coversResource(a) != surely }
	if !a.Discovery || a.Prepares != nil || f.deciding == len(t.rules) || !isAboutOthers(&t.rules[f.deciding]) {
		return f
	}
	for _, i := range candidateRules(nodes, a) {
		r := &t.rules[i]
		if i <= f.deciding || !r.Ports.Has(port) || r.covers(a) != surely || isAboutOthers(r) {
			continue
		}
		if r.namesHandshake(a) {
			f.deciding, f.verdict = i, r.Verdict
		}
		break
	}
	return f
}

// restrictLogin replaces the finding on a login if an earlier deny or ask names the login's own verb.
func (t *Table) restrictLogin(nodes []*node, port uint16, a *protocols.Action, f finding) finding {
	login := asLogin(a)
	if login == nil {
		return f
	}
	for _, i := range candidateRules(nodes, login) {
		if i >= f.deciding {
			break
		}
		r := &t.rules[i]
		if r.Verdict == Allow || !r.Ports.Has(port) || !r.namesHandshake(login) || r.covers(login) != surely {
			continue
		}
		if r.Verdict < f.verdict {
			return finding{deciding: i, verdict: r.Verdict}
		}
		break
	}
	return f
}

// asLogin returns a stream protocol's login without the actions that it prepares, or nil for any other action.
func asLogin(a *protocols.Action) *protocols.Action {
	isOption := slices.ContainsFunc(a.Prepares, func(option protocols.Action) bool { return option.Verb == a.Verb })
	if a.Prepares == nil || !a.InStream || a.Effect != protocols.Read || isOption {
		return nil
	}
	login := *a
	login.Prepares = nil
	return &login
}
