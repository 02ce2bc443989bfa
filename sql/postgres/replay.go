package postgres

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// varyLocked returns what a run's actions may be, given whether the new policy keeps the connection read-only.
// The server then stops a function that writes, so that the call need not be judged.
func varyLocked(r spec.Replayer, run protocols.Batch) [][]protocols.Action {
	always := subtractActions(run.Actions, run.WithLock)
	if !run.Locked {
		always = subtractActions(always, run.WithoutLock)
	}
	unlocked := slices.Concat(always, run.WithoutLock)

	database := unescapeDatabase(spec.FirstSegments(run.Actions[0].Resource, 1))
	onWrites := r.StreamVerdict(Writes(database))
	isAllowedWrite := onWrites == firewall.Allow && slices.ContainsFunc(always, NeedsWriting)
	if isAllowedWrite || r.StreamVerdict(AnyCall(database)) == firewall.Allow {
		return [][]protocols.Action{unlocked}
	}

	r.Uncertain("it hangs on what the server would say of a function")
	locked := run.Actions
	if !run.Locked {
		assumed := slices.DeleteFunc(slices.Clone(run.WithoutLock), func(a protocols.Action) bool { return !a.Assumed })
		locked = slices.Concat(always, assumed)
	}
	scenarios := [][]protocols.Action{always, locked}
	liftsLock := func(a protocols.Action) bool { // a call that may write, and is not refused
		return NeedsWriting(a) && r.StreamVerdict([]protocols.Action{a}) != firewall.Deny
	}
	if onWrites == firewall.Ask || slices.ContainsFunc(run.WithoutLock, liftsLock) {
		scenarios = append(scenarios, unlocked)
	}
	return scenarios
}

// subtractActions takes one action away for each of the others, and leaves a handshake where none would be left.
func subtractActions(actions, others []protocols.Action) []protocols.Action {
	left := slices.Clone(actions)
	for _, other := range others {
		at := slices.IndexFunc(left, func(a protocols.Action) bool { return a.String() == other.String() })
		if at >= 0 {
			left = slices.Delete(left, at, at+1)
		}
	}
	if len(left) == 0 {
		left = append(left, protocols.Action{
			Protocol: Name, Verb: "select", Resource: actions[0].Resource, Effect: protocols.Read,
			VerbHints: protocols.VerbHints{Discovery: true, InStream: true},
		})
	}
	return left
}

var unescapeDatabase = strings.NewReplacer("%25", "%", "%2F", "/", "%2A", "*").Replace
