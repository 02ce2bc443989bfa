package replay

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/sql/postgres"
)

// Undecided is the verdict on an item of which the recording holds too little.
const Undecided = "undecided"

// maxWorlds is how many possibilities are tried for one item. One with more is undecided.
const maxWorlds = 1024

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
	// Why says what an undecided verdict hangs on.
	Why string `json:"why,omitempty"`
	// Decision has the rule and the action that decided. It is zero if the verdict is undecided.
	Decision firewall.Decision `json:"-"`

	// used are the rules that had a say, or may have had.
	used []*firewall.Rule
}

// A trial is the judging of one item. Each world is one way in which the item may have been, given what is recorded.
// The verdict is known if all worlds get the same.
type trial struct {
	*Item
	policy *judge.Judge
	to     protocols.Endpoint
	// worlds has the first that was found for each verdict.
	worlds []judge.Result
	used   []*firewall.Rule
	// why is what the worlds differ in. endless says that they could not all be tried.
	why     string
	endless bool
}

// Judge decides on an item as the proxy would, but for the checks that need a server, a secret or a look-up.
func Judge(p *judge.Judge, i *Item) Outcome {
	t := &trial{Item: i, policy: p, to: i.To()}
	req := i.Request()
	switch {
	case req != nil:
		t.judgeRequest(req)
	case len(i.Record.Actions) > 0:
		t.judgeStatements()
	default:
		t.judgeFlow()
	}
	o := t.outcome()
	if len(i.messages) > 0 && o.Verdict != firewall.Deny.String() && t.converses(req) {
		o = t.judgeMessages(req, o)
	}
	return o
}

func (t *trial) doubt(why string) { t.why = cmp.Or(t.why, why) }

func (t *trial) consider(j judge.Result) {
	t.use(j.Rule)
	if !slices.ContainsFunc(t.worlds, func(w judge.Result) bool { return w.Verdict == j.Verdict }) {
		t.worlds = append(t.worlds, j)
	}
}

func (t *trial) use(rule *firewall.Rule) {
	if rule != nil && !slices.Contains(t.used, rule) {
		t.used = append(t.used, rule)
	}
}

func (t *trial) outcome() Outcome {
	j, known := t.worlds[0], len(t.worlds) == 1 && !t.endless
	o := Outcome{Verdict: Undecided, Actions: []protocols.Action{}, Was: t.was(), RefusedBy: t.refusedBy()}
	if !known && t.policy.Hash != "" && t.policy.Hash == t.Record.Policy { // the same rules have seen all of it
		at := slices.IndexFunc(t.worlds, func(w judge.Result) bool { return w.Verdict.String() == o.Was })
		if at >= 0 {
			j, known = t.worlds[at], true
		}
	}
	for _, a := range j.Actions {
		o.Actions = append(o.Actions, legible(a))
		if len(j.Actions) > 1 {
			t.use(t.policy.Firewall.Decide(t.to, []protocols.Action{a}).Rule)
		}
	}
	o.used = t.used
	if !known {
		o.Why = cmp.Or(t.why, "too little of it was recorded")
		return o
	}
	o.Verdict, o.Rule, o.Decision = j.Verdict.String(), j.Source(), j.Decision
	if j.Action != nil {
		o.Decision.Action = new(legible(*j.Action))
	}
	o.Changed = o.Was != "" && o.Was != o.Verdict
	return o
}

// legible shows what is not known of an action as a wildcard.
func legible(a protocols.Action) protocols.Action {
	a.Resource = strings.ReplaceAll(a.Resource, hole, "*")
	if strings.Contains(a.Verb, hole) {
		a.Verb = ""
	}
	return a
}

// judgeFlow judges a connection that was not read. It may have been in a protocol that the policy would read.
func (t *trial) judgeFlow() {
	flow := t.policy.Firewall.Flow(t.to)
	t.consider(judge.Result{Decision: flow.Opaque})
	readable := t.Record.Body == trace.Unseen || slices.Contains(t.policy.Firewall.Decoders(t.to), postgres.Name) && t.Record.Passed()
	if readable && flow.Opaque.Verdict == firewall.Deny && !flow.Closed {
		t.why, t.endless = "the connection was passed without being read", true
	}
}

func (t *trial) converses(req *protocols.Request) bool {
	return slices.ContainsFunc(t.policy.Firewall.Decoders(t.to), func(name string) bool {
		c, is := t.policy.Decoders.HTTP[name].(protocols.WebSocketDecoder)
		return is && c.JudgesMessages(req)
	})
}

// judgeMessages returns the strictest outcome of a WebSocket and the messages on it.
func (t *trial) judgeMessages(req *protocols.Request, o Outcome) Outcome {
	for _, body := range t.messages {
		message := with(req, func(r *protocols.Request) { r.Body, r.Partial, r.Message = body, false, true })
		next := Judge(t.policy, &Item{Record: t.Record, request: message})
		for _, rule := range next.used {
			t.use(rule)
		}
		if next.Decision.Verdict < o.Decision.Verdict {
			o = next
		}
	}
	o.used = t.used
	return o
}
