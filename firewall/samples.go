package firewall

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// Rules returns the policy's own rules, in order. They must not be changed.
func (f *Firewall) Rules() []Rule { return f.tables[0].rules }

// HasRule reports whether a rule of the policy, or a base rule, passes a test.
func (f *Firewall) HasRule(test func(Rule) bool) bool {
	return slices.ContainsFunc(f.tables, func(t *Table) bool { return slices.ContainsFunc(t.rules, test) })
}

// Samples returns examples of a resource of which only a glob is known. For each pattern that could tell such resources
// apart, in the rules of a protocol and an endpoint, it returns matches that are as general as the pattern:
// filler, which no rule spells, takes the place of its wildcards.
func (f *Firewall) Samples(to protocols.Endpoint, protocol, glob, filler string) []string {
	var samples []string
	unknown := NewPattern(glob)
	f.eachRule(to, protocol, func(r *Rule) {
		if !r.On.matchesAll() && r.On.intersects(unknown) {
			for _, depth := range []int{0, 16} {
				samples = append(samples, fill(r.On.text, filler+strings.Repeat("/"+filler, depth), filler))
			}
		}
	})
	slices.Sort(samples)
	return slices.Compact(samples)
}

// SampleVerbs does the same for a verb that is not known.
func (f *Firewall) SampleVerbs(to protocols.Endpoint, protocol, filler string) []string {
	samples := []string{filler}
	f.eachRule(to, protocol, func(r *Rule) {
		for _, verb := range r.Verbs {
			samples = append(samples, fill(verb.text, filler, filler))
		}
		for _, pair := range r.Pairs {
			samples = append(samples, fill(pair.Verb.text, filler, filler))
		}
	})
	slices.Sort(samples)
	return slices.Compact(samples)
}

func fill(glob, segments, segment string) string {
	return strings.ReplaceAll(strings.ReplaceAll(glob, "**", segments), "*", segment)
}

func (f *Firewall) eachRule(to protocols.Endpoint, protocol string, visit func(*Rule)) {
	for _, t := range f.tables {
		for _, n := range t.nodesFor(to) {
			for _, i := range n.all {
				if r := &t.rules[i]; r.judgedProtocol() == protocol && r.Ports.Has(to.Port) {
					visit(r)
				}
			}
		}
	}
}
