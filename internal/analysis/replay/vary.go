package replay

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// markUnrecorded returns a text of a record that has gaps, with spec.Unrecorded for what was masked or clipped.
func markUnrecorded(s string) string {
	if start, clipped := strings.CutSuffix(s, "..."); clipped {
		s = start + spec.Unrecorded
	}
	return strings.ReplaceAll(s, swap.Masked, spec.Unrecorded)
}

func globOf(s string) string { return strings.ReplaceAll(s, spec.Unrecorded, "**") }

// mapTexts returns an action with each of its texts changed.
func mapTexts(a protocols.Action, change func(string) string) protocols.Action {
	a.Aliases = slices.Clone(a.Aliases)
	a.MayTouch = slices.Clone(a.MayTouch)
	a.Prepares = slices.Clone(a.Prepares)
	for _, texts := range [][]string{a.Aliases, a.MayTouch} {
		for i := range texts {
			texts[i] = change(texts[i])
		}
	}
	for i := range a.Prepares {
		a.Prepares[i] = mapTexts(a.Prepares[i], change)
	}
	a.Verb = change(a.Verb)
	a.Resource = change(a.Resource)
	a.Within = change(a.Within)
	a.Parent = change(a.Parent)
	return a
}

// recordedActions returns the record's actions of a protocol.
func (e *evaluation) recordedActions(protocol string) (actions []protocols.Action) {
	for i, a := range e.Record.DetailedActions() {
		if slices.Contains(e.Record.Gaps, trace.InActions) {
			a = mapTexts(a, markUnrecorded)
		}
		if i < len(e.Record.Details) && e.Record.Details[i].Unproven {
			a.Assumed = true
		}
		if a.Protocol == protocol {
			actions = append(actions, a)
		}
	}
	return actions
}

// vary returns each way of taking one alternative for each action. alternatives may be nil.
func (e *evaluation) vary(actions []protocols.Action, alternatives func(protocols.Action) []protocols.Action) [][]protocols.Action {
	scenarios := [][]protocols.Action{nil}
	for _, action := range actions {
		kinds := []protocols.Action{action}
		if alternatives != nil {
			kinds = alternatives(action)
		}
		var all []protocols.Action
		for _, a := range kinds {
			all = append(all, e.expandUnrecorded(a)...)
		}
		all = e.distinct(all)
		if len(scenarios)*len(all) > maxScenarios {
			all = all[:1]
			e.incomplete = true
		}
		for i := range scenarios { // which are only those from before
			for _, a := range all[1:] {
				scenarios = append(scenarios, append(slices.Clip(scenarios[i]), a))
			}
			scenarios[i] = append(scenarios[i], all[0])
		}
	}
	return scenarios
}

// expandUnrecorded returns an action for each way in which the rules could see its unrecorded parts.
func (e *evaluation) expandUnrecorded(a protocols.Action) []protocols.Action {
	isPartial := func(s string) bool { return strings.Contains(s, spec.Unrecorded) }
	all := []protocols.Action{a}
	if isPartial(a.Verb) {
		for _, verb := range e.policy.Firewall.SampleVerbs(e.to, a.Protocol, spec.Unrecorded) {
			a.Verb = verb
			all = append(all, a)
		}
	}
	if !isPartial(a.Resource) && !isPartial(a.Within) && !slices.ContainsFunc(a.Aliases, isPartial) &&
		!slices.ContainsFunc(a.MayTouch, isPartial) {
		return all
	}
	e.Uncertain("a name in it was not recorded")
	for _, a := range all {
		widest := mapTexts(a, globOf) // which meets each rule that may cover it
		widest.Resource = a.Resource
		widest.MayTouch = slices.Concat(widest.MayTouch, widest.Aliases)
		all = append(all, widest)
		if unknown := cmp.Or(a.Within, a.Resource); isPartial(unknown) {
			for _, sample := range e.policy.Firewall.Samples(e.to, a.Protocol, globOf(unknown), spec.Unrecorded) {
				all = append(all, onSample(a, sample, globOf(unknown)))
			}
		}
	}
	return all
}

// onSample returns an action as it is on a sample of the resources that a glob matches.
func onSample(a protocols.Action, sample, glob string) protocols.Action {
	a.Resource = sample
	a.Within = glob
	a.Prepares = slices.Clone(a.Prepares)
	for i := range a.Prepares {
		a.Prepares[i] = onSample(a.Prepares[i], sample, glob)
	}
	return a
}

// distinct keeps the first of those actions that the rules decide alike.
func (e *evaluation) distinct(actions []protocols.Action) []protocols.Action {
	if len(actions) == 1 {
		return actions
	}
	type result struct {
		verdict firewall.Verdict
		rule    *firewall.Rule
	}
	var web []protocols.Action
	if req := e.Request(); req != nil {
		web = protocols.Web(req)
	}
	seen := map[[2]result]bool{}
	return slices.DeleteFunc(actions, func(a protocols.Action) bool {
		alone := e.policy.Firewall.Decide(e.to, []protocols.Action{a})
		beside := e.policy.Firewall.Decide(e.to, append([]protocols.Action{a}, web...))
		key := [2]result{{alone.Verdict, alone.Rule}, {beside.Verdict, beside.Rule}}
		again := seen[key]
		seen[key] = true
		return again
	})
}

var effects = []protocols.Effect{protocols.Unknown, protocols.Read, protocols.Write, protocols.Destructive, protocols.Secret}

// anyActionScenarios returns the scenarios of a request of which a decoder could make any action.
func (e *evaluation) anyActionScenarios(protocol string) [][]protocols.Action {
	return e.vary([]protocols.Action{{
		Protocol: protocol, Resource: spec.Unrecorded,
		ResourceHints: protocols.ResourceHints{MayTouchAny: true},
	}}, func(unknown protocols.Action) []protocols.Action {
		all := []protocols.Action{unknown, {
			Protocol: protocol, Verb: spec.Unrecorded, Resource: spec.Unrecorded, Effect: protocols.Read,
			VerbHints: protocols.VerbHints{Discovery: true},
		}}
		for _, effect := range effects {
			all = append(all, protocols.Action{Protocol: protocol, Verb: spec.Unrecorded, Resource: spec.Unrecorded, Effect: effect})
		}
		return all
	})
}
