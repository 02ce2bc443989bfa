package replay

import (
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/proxy"
)

// Undecided is the verdict on an item of which the recording holds too little.
const Undecided = "undecided"

// An Outcome is what a policy makes of an item. Its JSON is a line of replay --json.
type Outcome struct {
	// Verdict is allow, ask, deny or Undecided.
	Verdict string             `json:"verdict"`
	Rule    string             `json:"rule"`
	Actions []protocols.Action `json:"actions"`
	// Was is the verdict that the rules gave then, if the recording has one.
	Was     string `json:"was,omitempty"`
	Changed bool   `json:"changed,omitempty"`
	// Why says what an undecided verdict hangs on.
	Why string `json:"why,omitempty"`
	// Decision has the rule and the action that decided. It is zero if the verdict is undecided.
	Decision firewall.Decision `json:"-"`
}

// Judge decides on an item as the proxy would.
func Judge(p *proxy.Policy, i *Item) Outcome {
	var j proxy.Judgement
	req := i.Request()
	switch {
	case req != nil && slices.ContainsFunc(i.Record.Actions, func(a protocols.Action) bool {
		return slices.Contains(p.Firewall.Decoders(req.To), a.Protocol)
	}):
		j.Actions = i.Record.Actions
		j.Decision = p.Firewall.Decide(req.To, slices.Concat(j.Actions, protocols.Web(req)))
	case req != nil:
		j = p.Judge(req)
	case i.Record.Actions != nil:
		j = p.JudgeWire(i.To(), i.Record.Actions)
	default:
		j.Decision = p.Firewall.Flow(i.To()).Opaque
	}
	o := Outcome{Verdict: j.Verdict.String(), Actions: j.Actions, Was: i.Record.Verdict, Decision: j.Decision}
	if j.Rule != nil {
		o.Rule = j.Rule.Source
	}
	o.Changed = o.Was != "" && o.Was != o.Verdict
	return o
}
