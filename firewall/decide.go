package firewall

import (
	"cmp"

	"verbot/protocols"
)

// A Firewall judges by a user's policy and, if there are any, the machine's base rules.
// The stricter verdict holds.
type Firewall struct {
	tables []*Table // the policy first
	// observing lets through what the policy, though not the base rules, would refuse or ask about.
	observing bool
}

// New returns the firewall for a policy. The base rules may be nil.
func New(policy, base *Table) *Firewall {
	if base == nil {
		return &Firewall{tables: []*Table{policy}}
	}
	return &Firewall{tables: []*Table{policy, base}}
}

// Observing returns a firewall that allows what the policy's rules do not, and says so in its decisions.
// The base rules and the checks on addresses still hold.
func (f *Firewall) Observing() *Firewall { return &Firewall{tables: f.tables, observing: true} }

// onlyObserves reports whether a table's objections are only observed.
func (f *Firewall) onlyObserves(t *Table) bool { return f.observing && t == f.tables[0] }

func (f *Firewall) waive(t *Table, d Decision) Decision {
	if f.onlyObserves(t) && d.Verdict != Allow {
		d.Verdict, d.Observed, d.Waived = Allow, true, d.Verdict
	}
	return d
}

// A Decision is a verdict and its grounds. The zero Decision denies.
type Decision struct {
	Verdict Verdict
	// Rule is the rule or default that decided. It is nil where a built-in check did.
	Rule *Rule
	// Action is the action that decided the request, if one did.
	Action *protocols.Action
	// Reason is set where the rule's text does not explain the verdict.
	Reason string
	// Observed says that it allows only since the firewall is observing. Waived is then the rule's own verdict.
	Observed bool
	Waived   Verdict
}

// Enforced returns the decision as it would be if the firewall were not observing.
func (d Decision) Enforced() Decision {
	if d.Observed {
		d.Verdict, d.Observed, d.Waived = d.Waived, false, Deny
	}
	return d
}

// undecided starts a search for the strictest verdict. It is laxer than any, so that even an allow takes its place.
const undecided = Allow + 1

// stricter prefers a when the verdicts are equal.
func stricter(a, b Decision) Decision {
	if b.Verdict < a.Verdict {
		return b
	}
	return a
}

// Decoders returns the protocols that rules name for an endpoint, whose decoders have to read its requests.
func (f *Firewall) Decoders(to protocols.Endpoint) []string {
	var names []string
	for _, t := range f.tables {
		names = decoders(names, t.nodesFor(to), to.Port)
	}
	return names
}

// Decide judges the actions of one request: those of its decoders, and its web view. Each is judged alone,
// and the strictest verdict holds. A request with no action is denied.
func (f *Firewall) Decide(to protocols.Endpoint, actions []protocols.Action) Decision {
	return f.decide(to, actions, nil)
}

// Asks returns each decision on a request's actions that needs approval. Decide names only the first.
func (f *Firewall) Asks(to protocols.Endpoint, actions []protocols.Action) (asks []Decision) {
	f.decide(to, actions, &asks)
	return asks
}

func (f *Firewall) decide(to protocols.Endpoint, actions []protocols.Action, asks *[]Decision) Decision {
	if len(actions) == 0 {
		return Decision{Reason: "the request could not be read"}
	}
	d := Decision{Verdict: undecided}
	for i, t := range f.tables {
		fallback := &t.fallback
		if i > 0 && fallback.Verdict == Allow {
			fallback = nil // base rules grant nothing, so they need list nothing
		}
		noted := asks
		if f.onlyObserves(t) {
			noted = nil
		}
		d = stricter(d, f.waive(t, t.judge(t.nodesFor(to), to.Port, actions, fallback, noted)))
	}
	return f.limitToFlowVerdict(d, to, &actions[0])
}

// A Flow says how to treat a connection, before any of its bytes is read.
type Flow struct {
	// Opaque is the decision on bytes that are not HTTP.
	Opaque Decision
	// Uninspected says that a tcp rule passes the connection as it is, HTTP or not, or asks whether to.
	Uninspected bool
	// Closed says that no rule could allow anything there.
	Closed bool
}

// Flow judges a connection by its destination alone.
func (f *Firewall) Flow(to protocols.Endpoint) Flow {
	flow := Flow{Opaque: Decision{Verdict: undecided}}
	for _, t := range f.tables {
		nodes := t.nodesFor(to)
		flow.Opaque = stricter(flow.Opaque, f.waive(t, opaqueDecision(cmp.Or(t.flowRule(nodes, to.Port), &t.fallback))))
		final := t.firstOrFallback(nodes, to.Port, func(r *Rule) bool {
			return r.Verdict != Deny || !r.hasList() && r.On.matchesAll()
		})
		flow.Closed = flow.Closed || final.Verdict == Deny && !f.onlyObserves(t)
	}
	flow.Uninspected = flow.Opaque.Enforced().Verdict != Deny && flow.Opaque.Rule.Protocol == TCP
	return flow
}

func (t *Table) firstOrFallback(nodes []*node, port uint16, pick func(*Rule) bool) *Rule {
	if r := t.firstRule(nodes, port, pick); r != nil {
		return r
	}
	return &t.fallback
}

// flowRule returns the rule that decides on bytes that are not read, or nil. A grant does not stand in a tcp rule's way.
func (t *Table) flowRule(nodes []*node, port uint16) *Rule {
	first := t.firstRule(nodes, port, func(*Rule) bool { return true })
	if first == nil || !first.IsGrant() {
		return first
	}
	next := t.firstRule(nodes, port, func(r *Rule) bool { return !r.IsGrant() })
	if next != nil && next.Protocol == TCP {
		return next
	}
	return first
}

// opaqueDecision returns a rule's decision on bytes that cannot be read.
func opaqueDecision(r *Rule) Decision {
	if r.inspects() {
		return Decision{Rule: r, Reason: "the rule has to read this traffic, and it is not HTTP"}
	}
	return Decision{Verdict: r.Verdict, Rule: r}
}
