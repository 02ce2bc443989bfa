package firewall

import (
	"net/netip"
	"slices"

	"verbot/protocols"
)

// These queries are for code that proposes a new rule.

// WithoutBase returns a firewall that enforces the policy's own rules alone.
func (f *Firewall) WithoutBase() *Firewall { return New(f.tables[0], nil) }

// BaseDenial returns the base rule that refuses a request, or nil. With no actions, it is about a flow that is not read.
func (f *Firewall) BaseDenial(to protocols.Endpoint, actions []protocols.Action) *Rule {
	if len(f.tables) == 1 {
		return nil
	}
	open := New(NewTable([]Rule{{Verdict: Allow, Protocol: TCP}}, Rule{}), f.tables[1])
	d := open.Flow(to).Opaque
	if actions != nil {
		d = open.Decide(to, actions)
	}
	if d.Verdict != Deny || d.Rule == &open.tables[0].rules[0] {
		return nil
	}
	return d.Rule
}

// HasReadRules reports whether the policy's own rules show what the user wants read at an endpoint.
// A grant does so if it lists a read, and a rule about every host if it allows by a pattern.
func (f *Firewall) HasReadRules(to protocols.Endpoint) bool {
	settles := func(r *Rule) bool {
		if r.IsGrant() {
			return slices.ContainsFunc(r.Pairs, func(p Pair) bool { return p.Effect == protocols.Read })
		}
		return r.Host.kind != anyHost || r.Verdict == Allow && !r.On.matchesAll()
	}
	t := f.tables[0]
	return t.firstRule(t.nodesFor(to), to.Port, settles) != nil
}

// Inspects reports whether any rule has to read an endpoint's traffic.
func (f *Firewall) Inspects(to protocols.Endpoint) bool {
	return slices.ContainsFunc(f.tables, func(t *Table) bool { return t.firstRule(t.nodesFor(to), to.Port, (*Rule).inspects) != nil })
}

// Restriction returns the first rule of the user's own with a verdict, Deny or Ask, that may cover an action, or nil.
// It does not matter whether an earlier rule decides. An action that has options is covered if all those with its effect surely are.
func (f *Firewall) Restriction(verdict Verdict, to protocols.Endpoint, a protocols.Action) *Rule {
	t := f.tables[0]
	first := func(a *protocols.Action, least certainty) *Rule {
		for _, i := range t.restrictions(t.nodesFor(to), to.Port, a, least) {
			if t.rules[i].Verdict == verdict {
				return &t.rules[i]
			}
		}
		return nil
	}
	if a.Prepares == nil {
		return first(&a, maybe)
	}
	if login := asLogin(&a); login != nil {
		if rule := first(login, surely); rule != nil && rule.namesHandshake(login) {
			return rule
		}
	}
	var rule *Rule
	for _, option := range a.Prepares {
		if option.Effect != a.Effect {
			continue
		}
		rule = first(&option, surely)
		if rule == nil {
			return nil
		}
	}
	return rule
}

// DecideWith judges a request by the policy's own rules, as it would be with one more rule before them.
// It indexes only the rules that are near the actions, so it is quick with a policy of any size.
func (f *Firewall) DecideWith(first Rule, to protocols.Endpoint, actions []protocols.Action) Decision {
	t := f.tables[0]
	var places []int
	for i := range actions {
		places = append(places, candidateRules(t.nodesFor(to), &actions[i])...)
	}
	slices.Sort(places)
	rules := []Rule{first}
	for _, i := range slices.Compact(places) {
		rules = append(rules, t.rules[i])
	}
	return New(NewTable(rules, t.fallback), nil).Decide(to, actions)
}

// IsMetadata reports whether an address is link-local, or that of a cloud's metadata service.
func IsMetadata(addr netip.Addr) bool { return inAny(metadata, destination(addr)) }
