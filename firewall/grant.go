package firewall

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// IsGrant reports whether the rule is an allow whose list has nothing but pairs. Any other allow is final for its
// pattern. A grant only adds: what it does not list is judged as if it were not there, so grants hold in any order.
//
// A grant is an exception to a later deny or ask that covers all of it. One that covers only a part of it still
// holds for that part, unless it is a preset's. So a grant may stand first without opening what the user has closed.
func (r *Rule) IsGrant() bool {
	return r.Verdict == Allow && len(r.Pairs) > 0 && r.Mode == "" && len(r.Effects) == 0 && len(r.Verbs) == 0
}

// grants says how sure it is that the rule is a grant of an action. Like any allow, it passes the protocol's handshakes.
func (r *Rule) grants(a *protocols.Action) certainty {
	switch {
	case !r.IsGrant(), r.judgedProtocol() != a.Protocol:
		return never
	case a.Discovery:
		return surely
	case !r.allowsByPair(a):
		return never
	}
	return r.coversResource(a)
}

// A grantSearch looks for the grants of one request's actions.
type grantSearch struct {
	table   *Table
	nodes   []*node
	port    uint16
	actions []protocols.Action
	// restrictions has the user's deny and ask rules that may cover an action, by the actions' protocol. It is filled on demand.
	restrictions map[string][]int
}

// apply changes the findings, which were made without grants, of the actions that an earlier grant allows.
func (s *grantSearch) apply(findings []finding) {
	applyTo := func(i int) {
		f := &findings[i]
		grant := s.first(&s.actions[i], f.deciding)
		// Of an action's options, an earlier rule may have refused one while a later grant allows another.
		if grant < len(s.table.rules) && (grant < f.deciding || f.verdict != Allow) {
			f.deciding, f.verdict = grant, Allow
			f.possible = slices.DeleteFunc(f.possible, func(rule int) bool { return rule > grant })
		}
	}
	for i, a := range s.actions {
		if a.Protocol != protocols.WebProtocol {
			applyTo(i)
		}
	}
	for i, a := range s.actions {
		if a.Protocol == protocols.WebProtocol && s.decodersAgree(a.Effect, findings) {
			applyTo(i)
		}
	}
}

// decodersAgree reports whether a web grant with some effect may decide the request. A method and a path say little
// of what a decoder finds: it may not be anything worse, nor anything that a rule of that protocol objects to.
// Where the decoder knows no more than the method, only a deny or an ask objects, which isRestricted checks.
func (s *grantSearch) decodersAgree(effect protocols.Effect, findings []finding) bool {
	for i, a := range s.actions {
		if a.Protocol == protocols.WebProtocol || a.IsNamedByMethod() && a.Effect == effect && effect != protocols.Read {
			continue
		}
		isWorse := a.Effect != protocols.Read && a.Effect != effect || a.MustBeListed
		isRefused := findings[i].deciding < len(s.table.rules) && findings[i].verdict != Allow
		if isWorse || isRefused || len(findings[i].possible) > 0 {
			return false
		}
	}
	return true
}

// first returns the place of the first grant that allows an action before another rule decides it, or the number of rules.
func (s *grantSearch) first(a *protocols.Action, decided int) int {
	if a.Prepares == nil {
		return s.firstOf(a, decided, false)
	}
	first := len(s.table.rules)
	if a.Effect == protocols.Read { // a login, say, can also be granted by its own name
		itself := *a
		itself.Prepares = nil
		first = s.firstOf(&itself, s.table.find(s.nodes, s.port, &itself, nil).deciding, false)
	}
	for i := range a.Prepares {
		option := &a.Prepares[i]
		first = min(first, s.firstOf(option, s.table.find(s.nodes, s.port, option, nil).deciding, true))
	}
	return first
}

// firstOf is first for an action without options. An option has to be possible, where any other action has to be sure.
func (s *grantSearch) firstOf(a *protocols.Action, decided int, isOption bool) int {
	first := len(s.table.rules)
	granted, restricted := surely, maybe
	if isOption {
		granted, restricted = maybe, surely
	}
	for _, list := range candidates(nil, s.nodes, a) {
		for _, i := range list {
			if i >= min(first, decided) {
				break
			}
			r := &s.table.rules[i]
			if r.Ports.Has(s.port) && r.grants(a) >= granted && !s.isRestricted(i, a, restricted) {
				first = i
			}
		}
	}
	return first
}

// isRestricted reports whether a later deny or ask, to which a grant is no exception, covers the action or another view of its request.
func (s *grantSearch) isRestricted(grant int, a *protocols.Action, least certainty) bool {
	holds := func(i int) bool { return i > grant && !s.table.rules[i].encloses(&s.table.rules[grant], a) }
	if slices.ContainsFunc(s.table.restrictions(s.nodes, s.port, a, least), holds) {
		return true
	}
	if s.restrictions == nil {
		s.restrictions = map[string][]int{}
		for i, other := range s.actions {
			found := s.table.restrictions(s.nodes, s.port, &s.actions[i], maybe)
			s.restrictions[other.Protocol] = append(s.restrictions[other.Protocol], found...)
		}
	}
	for protocol, found := range s.restrictions {
		if protocol != a.Protocol && slices.ContainsFunc(found, holds) {
			return true
		}
	}
	return false
}

// restrictions returns the places of the user's own deny and ask rules that cover an action, wherever they stand.
func (t *Table) restrictions(nodes []*node, port uint16, a *protocols.Action, least certainty) (places []int) {
	for _, i := range candidateRules(nodes, a) {
		r := &t.rules[i]
		if r.Verdict != Allow && !r.Preset && r.Ports.Has(port) && r.covers(a) >= least {
			places = append(places, i)
		}
	}
	return places
}

// candidateRules returns the places, in order, of the rules whose pattern could cover an action or one of its options.
func candidateRules(nodes []*node, a *protocols.Action) []int {
	places := slices.Concat(candidates(nil, nodes, a)...)
	for i := range a.Prepares {
		places = append(places, candidateRules(nodes, &a.Prepares[i])...)
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// encloses reports whether a deny or an ask covers all of a grant, as far as that concerns an action.
// Such a grant would do nothing unless it were meant as an exception.
func (r *Rule) encloses(grant *Rule, a *protocols.Action) bool {
	isListed := grant.allowsByPair(a)
	switch {
	case !isListed && r.Verdict == Ask:
		return false // the user is still asked about a handshake
	case r.judgedProtocol() != grant.judgedProtocol():
		return r.judgedProtocol() == protocols.WebProtocol && !r.hasList() && r.On.matchesAll()
	case !r.On.contains(grant.On) && !r.coversSubresources(grant.On, a.Parent):
		return false
	case !r.hasList():
		return true
	}
	return slices.ContainsFunc(grant.Pairs, func(p Pair) bool { return p.names(a) && (r.listsAll(p) || r.listsRelatedVerb(p, a)) })
}

// coversSubresources reports whether the rule's pattern names a parent, and another pattern only parts of that parent.
func (r *Rule) coversSubresources(parts Pattern, parent string) bool {
	rest, isBelow := strings.CutPrefix(parts.text, parent)
	return parent != "" && isBelow && strings.IndexAny(rest, ":/@") == 0 && r.On.match(parent, exactCase)
}

// listsRelatedVerb reports whether a pair spells out the action's own verb, and the rule lists a verb that stands for it.
// An action's equivalent verb can differ between requests with one verb, so a deny of that is never taken to cover them all.
func (r *Rule) listsRelatedVerb(p Pair, a *protocols.Action) bool {
	lists := func(verb string) bool { return verb != "" && r.listsAll(Pair{NewPattern(verb), p.Effect}) }
	return strings.EqualFold(p.Verb.text, a.Verb) && (lists(a.Family) || r.Verdict == Ask && lists(a.EquivalentVerb))
}
