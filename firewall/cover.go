package firewall

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// A certainty is how sure it is that a rule covers an action.
type certainty uint8

const (
	never certainty = iota
	maybe
	surely
)

// covers leaves grants out, which are looked for once the other rules have had their say.
func (r *Rule) covers(a *protocols.Action) certainty {
	switch {
	case a.InStream && !r.inspects():
		return surely
	case r.judgedProtocol() != a.Protocol, r.IsGrant():
		return never
	case a.Discovery && r.Verdict == Allow:
		return surely
	case a.Discovery && r.hasList() && r.On.matchesAll() && !r.namesHandshake(a):
		return never
	case r.Verdict == Allow || !r.hasList(): // an allow is final for its pattern, whatever it lists
		return r.coversResource(a)
	}
	listed := r.restrictsByPair(a)
	switch {
	case slices.Contains(r.Effects, a.Effect), r.listsVerb(a.Verb, a.Family, a.EquivalentVerb):
		listed = surely
	case a.Verb == "", a.Effect == protocols.Unknown && len(r.Effects) > 0, mayAlsoRead(a) && slices.Contains(r.Effects, protocols.Read):
		listed = max(listed, maybe)
	}
	return min(listed, r.coversResource(a))
}

// mayAlsoRead reports whether an unusual request may have its method's usual effect: a server can ignore an upgrade.
func mayAlsoRead(a *protocols.Action) bool {
	return a.UnusualEffect && a.Protocol == protocols.WebProtocol
}

func (r *Rule) coversResource(a *protocols.Action) certainty {
	switch {
	case r.On.matchesAll():
		return surely
	case a.MayTouchAny:
		return maybe
	case r.On.match(a.Resource, exactCase), a.Parent != "" && r.On.match(a.Parent, exactCase),
		a.Within != "" && r.On.contains(NewPattern(a.Within)):
		return surely
	case r.On.Matches(a.Resource), a.Parent != "" && r.On.Matches(a.Parent), // many servers ignore case in paths, GitHub among them
		slices.ContainsFunc(a.Aliases, r.On.Matches):
		return maybe
	}
	for _, glob := range a.MayTouch {
		missesPart := a.HasSubresources && strings.Contains(r.On.text, ":") && !strings.Contains(glob, ":")
		// A pattern with no colon names repositories, and **/app would otherwise meet a branch x/app of every one that is read.
		missesPart = missesPart || a.Effect == protocols.Read && strings.HasSuffix(glob, ":**") && !strings.Contains(r.On.text, ":")
		if !missesPart && r.On.intersects(NewPattern(glob)) {
			return maybe
		}
	}
	return never
}

func (r *Rule) listsVerb(verbs ...string) bool {
	for _, verb := range verbs {
		if verb != "" && slices.ContainsFunc(r.Verbs, func(p Pattern) bool { return p.Matches(verb) }) {
			return true
		}
	}
	return false
}

// judge returns the rule's verdict on an action that it covers.
func (r *Rule) judge(a *protocols.Action) Verdict {
	verdict := r.Mode.judge(a.Effect)
	switch {
	case r.Verdict != Allow:
		return r.Verdict
	case a.Discovery, !a.UnusualEffect && r.listsVerb(a.Verb, a.Family), r.allowsByPair(a):
		return Allow
	case !r.hasList(), slices.Contains(r.Effects, a.Effect):
		verdict = Allow
	}
	if verdict == Allow && a.MustBeListed {
		return Deny
	}
	return verdict
}
