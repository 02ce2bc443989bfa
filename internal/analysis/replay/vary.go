package replay

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

// hole stands for text that was not recorded. It is valid wherever a name is, and no rule spells it.
const hole = "zq9unrecorded9qz"

// holed returns a text of a record that has gaps, with a hole for what was masked or clipped.
func holed(s string) string {
	if start, clipped := strings.CutSuffix(s, "..."); clipped {
		s = start + hole
	}
	return strings.ReplaceAll(s, swap.Masked, hole)
}

func globOf(s string) string { return strings.ReplaceAll(s, hole, "**") }

// rewrite returns an action with each of its texts changed.
func rewrite(a protocols.Action, change func(string) string) protocols.Action {
	a.Aliases, a.MayTouch, a.Prepares = slices.Clone(a.Aliases), slices.Clone(a.MayTouch), slices.Clone(a.Prepares)
	for _, texts := range [][]string{a.Aliases, a.MayTouch} {
		for i := range texts {
			texts[i] = change(texts[i])
		}
	}
	for i := range a.Prepares {
		a.Prepares[i] = rewrite(a.Prepares[i], change)
	}
	a.Verb, a.Resource, a.Within, a.Parent = change(a.Verb), change(a.Resource), change(a.Within), change(a.Parent)
	return a
}

// recorded returns the record's actions of a protocol.
func (t *trial) recorded(protocol string) (actions []protocols.Action) {
	for i, a := range t.Record.Detailed() {
		if slices.Contains(t.Record.Gaps, trace.InActions) {
			a = rewrite(a, holed)
		}
		if i < len(t.Record.Details) && t.Record.Details[i].Unproven {
			a.Assumed = true
		}
		if a.Protocol == protocol {
			actions = append(actions, a)
		}
	}
	return actions
}

// vary returns each way of taking one alternative for each action. own, if not nil, gives those that its protocol knows of.
func (t *trial) vary(actions []protocols.Action, own func(protocols.Action) []protocols.Action) [][]protocols.Action {
	worlds := [][]protocols.Action{nil}
	for _, action := range actions {
		kinds := []protocols.Action{action}
		if own != nil {
			kinds = own(action)
		}
		var all []protocols.Action
		for _, a := range kinds {
			all = append(all, t.fillings(a)...)
		}
		all = t.distinct(all)
		if len(worlds)*len(all) > maxWorlds {
			all, t.endless = all[:1], true
		}
		for i := range worlds { // which are only those from before
			for _, a := range all[1:] {
				worlds = append(worlds, append(slices.Clip(worlds[i]), a))
			}
			worlds[i] = append(worlds[i], all[0])
		}
	}
	return worlds
}

// fillings returns an action for each way in which the rules could see what its holes stand for.
func (t *trial) fillings(a protocols.Action) []protocols.Action {
	hasHole := func(s string) bool { return strings.Contains(s, hole) }
	all := []protocols.Action{a}
	if hasHole(a.Verb) {
		for _, verb := range t.policy.Firewall.SampleVerbs(t.to, a.Protocol, hole) {
			a.Verb = verb
			all = append(all, a)
		}
	}
	if !hasHole(a.Resource) && !hasHole(a.Within) && !slices.ContainsFunc(a.Aliases, hasHole) && !slices.ContainsFunc(a.MayTouch, hasHole) {
		return all
	}
	t.doubt("a name in it was not recorded")
	for _, a := range all {
		widest := rewrite(a, globOf) // which meets each rule that may cover it
		widest.Resource, widest.MayTouch = a.Resource, slices.Concat(widest.MayTouch, widest.Aliases)
		all = append(all, widest)
		if unknown := cmp.Or(a.Within, a.Resource); hasHole(unknown) {
			for _, sample := range t.policy.Firewall.Samples(t.to, a.Protocol, globOf(unknown), hole) {
				all = append(all, placed(a, sample, globOf(unknown)))
			}
		}
	}
	return all
}

// placed returns an action as it is on a sample of the resources that a glob matches.
func placed(a protocols.Action, sample, glob string) protocols.Action {
	a.Resource, a.Within, a.Prepares = sample, glob, slices.Clone(a.Prepares)
	for i := range a.Prepares {
		a.Prepares[i] = placed(a.Prepares[i], sample, glob)
	}
	return a
}

// distinct keeps the first of those actions that the rules decide alike.
func (t *trial) distinct(actions []protocols.Action) []protocols.Action {
	if len(actions) == 1 {
		return actions
	}
	type fate struct {
		verdict firewall.Verdict
		rule    *firewall.Rule
	}
	var web []protocols.Action
	if req := t.Request(); req != nil {
		web = protocols.Web(req)
	}
	seen := map[[2]fate]bool{}
	return slices.DeleteFunc(actions, func(a protocols.Action) bool {
		alone := t.policy.Firewall.Decide(t.to, []protocols.Action{a})
		beside := t.policy.Firewall.Decide(t.to, append([]protocols.Action{a}, web...))
		key := [2]fate{{alone.Verdict, alone.Rule}, {beside.Verdict, beside.Rule}}
		again := seen[key]
		seen[key] = true
		return again
	})
}

var effects = []protocols.Effect{protocols.Unknown, protocols.Read, protocols.Write, protocols.Destructive, protocols.Secret}

// anything returns the worlds of a request of which a decoder could make any action.
func (t *trial) anything(protocol string) [][]protocols.Action {
	return t.vary([]protocols.Action{{
		Protocol: protocol, Resource: hole,
		ResourceHints: protocols.ResourceHints{MayTouchAny: true},
	}}, func(unknown protocols.Action) []protocols.Action {
		all := []protocols.Action{unknown, {
			Protocol: protocol, Verb: hole, Resource: hole, Effect: protocols.Read,
			VerbHints: protocols.VerbHints{Discovery: true},
		}}
		for _, effect := range effects {
			all = append(all, protocols.Action{Protocol: protocol, Verb: hole, Resource: hole, Effect: effect})
		}
		return all
	})
}
