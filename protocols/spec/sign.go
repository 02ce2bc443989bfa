package spec

import (
	"regexp"
	"slices"
	"strings"

	"verbot/protocols"
)

// maxSearched is how much of a body is searched for a sign.
const maxSearched = 4 << 10

// A Sign is a mark by which a request shows its protocol. The guest chooses what it sends, so signs serve
// only to propose rules, and never to judge.
type Sign struct {
	// Each of these that is set has to match. Header is matched against each "Name: value", and Target against the path with its query.
	// They come from protocols.LazyRegexp.
	Host, Target, Header, Body func() *regexp.Regexp
	// Proves, in place of those, reports whether a request goes to a host that is known to be the protocol's.
	Proves func(*protocols.Request) bool
	// Weak marks what a plain web API may have too. It takes two such signs.
	Weak bool
	// Preset is the one that may allow such requests.
	Preset string
}

// NamesHost reports whether the sign is about a well-known host, which a guest cannot fake.
func (s *Sign) NamesHost() bool { return s.Host != nil || s.Proves != nil }

// Matches reports whether a request shows the sign.
func (s *Sign) Matches(r *protocols.Request) bool {
	switch {
	case s.Proves != nil:
		return s.Proves(r)
	case s.Host != nil && !s.Host().MatchString(r.To.Host):
		return false
	case s.Target != nil && !s.Target().MatchString(strings.TrimSuffix(r.Path+"?"+r.Query, "?")):
		return false
	case s.Body != nil && !s.Body().Match(r.Body[:min(len(r.Body), maxSearched)]):
		return false
	case s.Header == nil:
		return true
	}
	for name, values := range r.Header {
		if slices.ContainsFunc(values, func(v string) bool { return s.Header().MatchString(name + ": " + v) }) {
			return true
		}
	}
	return false
}

// Guess returns the names of the protocols of which a request shows a sure sign, the likeliest first.
func (l List) Guess(r *protocols.Request) []string {
	var proven, exclusive, others []string
	for _, p := range l {
		i := slices.IndexFunc(p.Signs, func(s *Sign) bool { return !s.Weak && s.Matches(r) })
		switch {
		case i < 0:
		case p.Signs[i].Proves != nil:
			proven = append(proven, p.Name)
		case p.Learning.Exclusive:
			exclusive = append(exclusive, p.Name)
		default:
			others = append(others, p.Name)
		}
	}
	return slices.Concat(proven, exclusive, others)
}
