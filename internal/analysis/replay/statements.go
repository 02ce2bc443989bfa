package replay

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/sql/postgres"
)

// judgeStatements goes by the recorded actions, which were found with the literals and the session at hand.
func (t *trial) judgeStatements() {
	actions := t.recorded(t.Record.Actions[0].Protocol)
	if len(t.Record.Details) != len(actions) {
		t.why, t.endless = "its record does not hold all of its actions", true
	}
	for _, locked := range t.underLock(actions) {
		for _, world := range t.vary(locked, nil) {
			t.consider(t.policy.DecideStream(t.to, world))
		}
	}
}

// underLock returns what the actions may be, given whether the policy keeps the connection read-only.
// The server then stops a function that writes, so that the call need not be judged.
func (t *trial) underLock(actions []protocols.Action) [][]protocols.Action {
	lock := t.Record.Lock
	if lock == nil {
		return [][]protocols.Action{actions}
	}
	loose := trace.Restore(lock.Without)
	plain := less(actions, trace.Restore(lock.With))
	if !lock.Held {
		plain = less(plain, loose)
	}
	database, _, _ := strings.Cut(actions[0].Resource, "/")
	database = unescape(database)
	verdictOn := func(actions []protocols.Action) firewall.Verdict { return t.policy.DecideStream(t.to, actions).Verdict }
	verdict := verdictOn(postgres.Writes(database))
	writes := verdict == firewall.Allow && slices.ContainsFunc(plain, postgres.NeedsWriting)
	if writes || verdictOn(postgres.AnyCall(database)) == firewall.Allow {
		return [][]protocols.Action{slices.Concat(plain, loose)}
	}
	t.doubt("it hangs on what the server would say of a function")
	worlds := [][]protocols.Action{plain}
	if lock.Held {
		worlds = append(worlds, actions)
	} else {
		worlds = append(worlds, slices.Concat(plain,
			slices.DeleteFunc(slices.Clone(loose), func(a protocols.Action) bool { return !a.Assumed })))
	}
	mayCall := func(a protocols.Action) bool {
		return postgres.NeedsWriting(a) && verdictOn([]protocols.Action{a}) != firewall.Deny
	}
	if verdict == firewall.Ask || slices.ContainsFunc(loose, mayCall) { // the lock is lifted for a call that may write
		worlds = append(worlds, slices.Concat(plain, loose))
	}
	return worlds
}

// less takes one action away for each of the others, and leaves a handshake where none would be left.
func less(actions, others []protocols.Action) []protocols.Action {
	left := slices.Clone(actions)
	for _, other := range others {
		at := slices.IndexFunc(left, func(a protocols.Action) bool { return a.String() == other.String() })
		if at >= 0 {
			left = slices.Delete(left, at, at+1)
		}
	}
	if len(left) == 0 {
		left = append(left, protocols.Action{
			Protocol: postgres.Name, Verb: "select", Resource: actions[0].Resource, Effect: protocols.Read,
			VerbHints: protocols.VerbHints{Discovery: true, InStream: true},
		})
	}
	return left
}

var unescape = strings.NewReplacer("%25", "%", "%2F", "/", "%2A", "*").Replace
