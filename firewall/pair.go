package firewall

import (
	"slices"

	"verbot/protocols"
)

// A Pair is an item of a rule's list that names one verb with one effect. It is written VERB(EFFECT).
type Pair struct {
	// Verb may hold "*".
	Verb   Pattern
	Effect protocols.Effect
}

func (p Pair) String() string { return p.Verb.text + "(" + p.Effect.String() + ")" }

func (p Pair) matchesVerb(verbs ...string) bool {
	return slices.ContainsFunc(verbs, func(verb string) bool { return verb != "" && p.Verb.Matches(verb) })
}

// names reports whether the pair is the action's verb, or its family, with the action's effect.
func (p Pair) names(a *protocols.Action) bool {
	return p.Effect == a.Effect && p.matchesVerb(a.Verb, a.Family)
}

// allowsByPair reports whether one of an allow's pairs permits an action that its pattern covers.
//
// A pattern that names a repository or a database also covers its refs or tables, but a pair follows it there only
// for reads and writes. Otherwise permission to drop one schema, which is an action on the database, would be permission to drop
// every table.
func (r *Rule) allowsByPair(a *protocols.Action) bool {
	if !slices.ContainsFunc(r.Pairs, func(p Pair) bool { return p.names(a) }) {
		return false
	}
	if a.Parent == "" || a.Effect == protocols.Read || a.Effect == protocols.Write {
		return true
	}
	return r.On.matchesAll() || !r.On.Matches(a.Parent) || r.On.Matches(a.Resource)
}

// restrictsByPair says how sure it is that one of the pairs of a deny or an ask is the action's verb and effect.
func (r *Rule) restrictsByPair(a *protocols.Action) certainty {
	listed := never
	for _, p := range r.Pairs {
		switch {
		case !p.matchesVerb(a.Verb, a.Family, a.EquivalentVerb):
		case p.Effect == a.Effect:
			return surely
		case a.Effect == protocols.Unknown, p.Effect == protocols.Read && mayAlsoRead(a):
			listed = maybe
		}
	}
	return listed
}

// listsAll reports whether the rule's list holds every action that a pair names.
func (r *Rule) listsAll(pair Pair) bool {
	holdsVerb := func(verb Pattern) bool { return verb.contains(pair.Verb) }
	holdsPair := func(p Pair) bool { return p.Effect == pair.Effect && holdsVerb(p.Verb) }
	return slices.Contains(r.Effects, pair.Effect) || slices.ContainsFunc(r.Verbs, holdsVerb) || slices.ContainsFunc(r.Pairs, holdsPair)
}
