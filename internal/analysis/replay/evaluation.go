package replay

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// Undecided is the verdict on an item of which the recording holds too little.
const Undecided = "undecided"

// maxScenarios is how many possibilities are tried for one item. One with more is undecided.
const maxScenarios = 1024

// An Outcome is what a policy makes of an item. Its JSON is a line of replay --json.
type Outcome struct {
	// Verdict is allow, ask, deny or Undecided.
	Verdict string             `json:"verdict"`
	Rule    string             `json:"rule"`
	Actions []protocols.Action `json:"actions"`
	// Was is the verdict that the rules gave then, if the recording has one.
	Was     string `json:"was,omitempty"`
	Changed bool   `json:"changed,omitempty"`
	// RefusedBy is the check that refused the request then, if that was not the rules' verdict. It is not replayed.
	RefusedBy string `json:"refused_by,omitempty"`
	// Why says what an undecided verdict depends on.
	Why string `json:"why,omitempty"`
	// Decision has the rule and the action that decided. It is zero if the verdict is undecided.
	Decision firewall.Decision `json:"-"`

	// used are the rules that had a say, or may have had.
	used []*firewall.Rule
}

// An evaluation is the judging of one item. Each scenario is one way in which the item may have been, given what is recorded.
// The verdict is known if all scenarios get the same.
type evaluation struct {
	*Item
	policy *judge.Judge
	to     protocols.Endpoint
	// scenarios has the first that was found for each verdict.
	scenarios []judge.Result
	used      []*firewall.Rule
	// why is what the scenarios differ in. incomplete says that they could not all be tried.
	why        string
	incomplete bool
}

// Judge decides on an item as the proxy would, but for the checks that need a server, a secret or a look-up.
func Judge(p *judge.Judge, i *Item) Outcome {
	e := &evaluation{Item: i, policy: p, to: i.To()}
	req := i.Request()
	switch {
	case req != nil:
		e.judgeRequest(req)
	case len(i.Record.Actions) > 0:
		e.judgeStatements()
	default:
		e.judgeFlow()
	}
	o := e.outcome()
	if len(i.messages) > 0 && o.Verdict != firewall.Deny.String() && e.judgesMessages(req) {
		o = e.judgeMessages(req, o)
	}
	return o
}

func (e *evaluation) Uncertain(why string) { e.why = cmp.Or(e.why, why) }

func (e *evaluation) consider(j judge.Result) {
	e.markUsed(j.Rule)
	if !slices.ContainsFunc(e.scenarios, func(w judge.Result) bool { return w.Verdict == j.Verdict }) {
		e.scenarios = append(e.scenarios, j)
	}
}

func (e *evaluation) markUsed(rule *firewall.Rule) {
	if rule != nil && !slices.Contains(e.used, rule) {
		e.used = append(e.used, rule)
	}
}

func (e *evaluation) outcome() Outcome {
	j := e.scenarios[0]
	known := len(e.scenarios) == 1 && !e.incomplete
	o := Outcome{Verdict: Undecided, Actions: []protocols.Action{}, Was: e.recordedVerdict(), RefusedBy: e.refusedBy()}
	if !known && e.policy.Hash != "" && e.policy.Hash == e.Record.Policy { // the same rules have seen all of it
		at := slices.IndexFunc(e.scenarios, func(w judge.Result) bool { return w.Verdict.String() == o.Was })
		if at >= 0 {
			j = e.scenarios[at]
			known = true
		}
	}
	for _, a := range j.Actions {
		o.Actions = append(o.Actions, withWildcards(a))
		if len(j.Actions) > 1 {
			e.markUsed(e.policy.Firewall.Decide(e.to, []protocols.Action{a}).Rule)
		}
	}
	o.used = e.used
	if !known {
		o.Why = cmp.Or(e.why, "too little of it was recorded")
		return o
	}
	o.Verdict = j.Verdict.String()
	o.Rule = j.Source()
	o.Decision = j.Decision
	if j.Action != nil {
		o.Decision.Action = new(withWildcards(*j.Action))
	}
	o.Changed = o.Was != "" && o.Was != o.Verdict
	return o
}

// withWildcards shows what is not known of an action as a wildcard.
func withWildcards(a protocols.Action) protocols.Action {
	a.Resource = strings.ReplaceAll(a.Resource, spec.Unrecorded, "*")
	if strings.Contains(a.Verb, spec.Unrecorded) {
		a.Verb = ""
	}
	return a
}

// judgeStatements goes by the recorded actions, which were found with the literals and the session at hand.
func (e *evaluation) judgeStatements() {
	protocol := e.replayer(e.Record.Actions[0].Protocol)
	actions := e.recordedActions(protocol.name)
	if len(e.Record.Details) != len(actions) {
		e.why = "its record does not hold all of its actions"
		e.incomplete = true
	}
	lists := [][]protocols.Action{actions}
	if lock := e.Record.Lock; lock != nil && protocol.hints.VaryLocked != nil {
		lists = protocol.hints.VaryLocked(protocol, protocols.Batch{
			Actions: actions, Locked: lock.Held, WithoutLock: trace.ActionsOf(lock.Without), WithLock: trace.ActionsOf(lock.With),
		})
	}
	for _, list := range lists {
		for _, scenario := range e.vary(list, nil) {
			e.consider(e.policy.DecideStream(e.to, scenario))
		}
	}
}

// judgeFlow judges a connection that was not read. It may have been in a protocol that the policy would read.
func (e *evaluation) judgeFlow() {
	flow := e.policy.Firewall.Flow(e.to)
	e.consider(judge.Result{Decision: flow.Opaque})
	isStream := func(protocol string) bool { return e.policy.Decoders.Stream[protocol] != nil }
	readable := e.Record.Body == trace.Unseen || e.Record.Passed() && slices.ContainsFunc(e.policy.Firewall.Decoders(e.to), isStream)
	if readable && flow.Opaque.Verdict == firewall.Deny && !flow.Closed {
		e.why = "the connection was passed without being read"
		e.incomplete = true
	}
}

func (e *evaluation) judgesMessages(req *protocols.Request) bool {
	return slices.ContainsFunc(e.policy.Firewall.Decoders(e.to), func(name string) bool {
		c, ok := e.policy.Decoders.HTTP[name].(protocols.WebSocketDecoder)
		return ok && c.JudgesMessages(req)
	})
}

// judgeMessages returns the strictest outcome of a WebSocket and the messages on it.
func (e *evaluation) judgeMessages(req *protocols.Request, o Outcome) Outcome {
	for _, body := range e.messages {
		message := modifiedCopy(req, func(r *protocols.Request) { r.Body, r.Partial, r.Message = body, false, true })
		next := Judge(e.policy, &Item{Record: e.Record, request: message})
		for _, rule := range next.used {
			e.markUsed(rule)
		}
		if next.Decision.Verdict < o.Decision.Verdict {
			o = next
		}
	}
	o.used = e.used
	return o
}
