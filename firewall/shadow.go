package firewall

import (
	"iter"
	"slices"

	"verbot/protocols"
)

// shadowEffort bounds the search for each rule, which keeps a policy of any size quick to load.
const shadowEffort = 256

// Shadowed yields the place of each rule that can never be reached, and of an earlier rule that takes its
// traffic. It yields only what it can prove.
func (t *Table) Shadowed() iter.Seq2[int, int] {
	return func(yield func(rule, by int) bool) {
		for i := range t.rules {
			if by, ok := t.shadowedBy(i); ok && !yield(i, by) {
				return
			}
		}
	}
}

func (t *Table) shadowedBy(i int) (by int, ok bool) {
	r := &t.rules[i]
	var lists [][]int
	for _, n := range t.containing(r.Host) {
		lists = n.listsForResource(lists, r.On.text)
	}
	open := r.Ports.ranges()
	for _, list := range lists {
		for _, by := range list[:min(len(list), shadowEffort)] {
			if by >= i {
				break
			}
			if earlier := &t.rules[by]; earlier.shadows(r) {
				open = subtract(open, earlier.Ports.ranges())
				if len(open) == 0 {
					return by, true
				}
			}
		}
	}
	return 0, false
}

// containing returns the nodes of the hosts that match all that h matches.
func (t *Table) containing(h Host) []*node {
	switch h.kind {
	case anyHost:
		return t.lookup(nil, h)
	case addresses:
		return t.rangeNodes(h.prefix) // not "*": Admit reaches an address rule even after that
	case domain:
		return t.appendParentDomains(t.lookup(nil, h), h.name)
	default:
		return t.appendParentDomains(t.lookup(nil, h, Host{kind: domain, name: h.name}), h.name)
	}
}

// shadows reports whether r covers every action that a later rule covers, hosts and ports aside.
func (r *Rule) shadows(later *Rule) bool {
	switch {
	case r.IsGrant():
		return false // what it does not list goes on to the later rules
	case later.Protocol == TCP && later.Verdict == Deny && r.inspects():
		return false // it only says again that other bytes are refused
	case r.judgedProtocol() != later.judgedProtocol():
		// Whatever a decoder makes of a request, its web view meets a web rule that is about every request.
		return r.judgedProtocol() == protocols.WebProtocol && r.On.matchesAll() && (r.Verdict == Allow || !r.hasList())
	case !r.On.contains(later.On):
		return false
	case r.Verdict == Allow || !r.hasList():
		return true
	case later.Verdict == Allow || !later.hasList():
		return false
	}
	for _, e := range later.Effects {
		if !slices.Contains(r.Effects, e) {
			return false
		}
	}
	for _, pair := range later.Pairs {
		if !r.listsAll(pair) {
			return false
		}
	}
	leavesHandshake := r.On.matchesAll() && !containsAll(r.HandshakeVerbs, later.HandshakeVerbs)
	return containsAll(r.Verbs, later.Verbs) && !leavesHandshake
}

// containsAll reports whether each of the inner patterns is contained in one of the outer.
func containsAll(outer, inner []Pattern) bool {
	for _, verb := range inner {
		if !slices.ContainsFunc(outer, func(p Pattern) bool { return p.contains(verb) }) {
			return false
		}
	}
	return true
}

func subtract(ports, taken []PortRange) []PortRange {
	for _, cut := range taken {
		var left []PortRange
		for _, r := range ports {
			if r.From < cut.From {
				left = append(left, PortRange{r.From, min(r.To, cut.From-1)})
			}
			if r.To > cut.To {
				left = append(left, PortRange{max(r.From, cut.To+1), r.To})
			}
		}
		ports = left
	}
	return ports
}
