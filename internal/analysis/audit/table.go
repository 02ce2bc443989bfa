package audit

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/survey"
)

// tabulate makes a row of each probe, and of each verb in the trace that no probe stands for.
func (s *run) tabulate() {
	type key struct {
		to          protocols.Endpoint
		verb, scope string
	}
	seen := map[key]bool{}
	counted := map[*use]bool{}
	uses := map[protocols.Endpoint][]*use{}
	var denials denyRules
	for i := range s.Probes {
		p := probe{&s.Probes[i]}
		operation := p.operation(s.judge)
		k := key{p.To, p.Protocol + " " + operation.Verb, p.Scope}
		if operation.Discovery || seen[k] {
			continue
		}
		seen[k] = true
		row := s.rowOf(p, operation)
		if _, known := uses[p.To]; !known {
			uses[p.To] = s.usage.at(p.To)
		}
		s.count(p, &row, uses[p.To], counted)
		if changes(row.Effect) && row.Verb != "" && row.Verdict == firewall.Allow.String() && row.Used+row.Unclear == 0 &&
			row.Granted != survey.Withheld {
			row.Flag = Unsure
			if row.Granted == survey.Granted {
				row.Flag = Unused
			}
			if on, found := s.widestUnusedPattern(p, row, uses[p.To]); found {
				denials.add(p.To, row, on)
			} else {
				s.Note("a deny of %s on %s would also refuse what was used; narrow %s instead", row.Verb, row.Resource, row.Rule)
			}
		}
		s.report.Rows = append(s.report.Rows, row)
	}
	s.report.Close = append(s.report.Close, denials.lines()...)
	s.addUncountedUses(counted)
}

func (s *run) rowOf(p probe, operation protocols.Action) Row {
	j, on := p.mildest(s.judge, s.rules(p.To))
	row := Row{Host: p.To.String(), Granted: p.Granted, Verdict: j.Verdict.String(), On: on, Rule: j.Reason}
	row.Action = protocols.Action{Protocol: p.Protocol, Verb: operation.Verb, Resource: p.Scope, Effect: operation.Effect}
	if j.Rule != nil {
		row.Rule = j.Rule.Source
	}
	if j.Verdict == firewall.Allow && s.Credential.Ask {
		row.Verdict = firewall.Ask.String()
		row.Rule = "credential " + s.Credential.Name
	}
	return row
}

// count fills in a row's uses.
func (s *run) count(p probe, row *Row, uses []*use, counted map[*use]bool) {
	for _, u := range uses {
		if !u.isBy(s.Credential.Name) {
			continue
		}
		var sure, maybe bool
		for _, a := range s.actionsOfRow(u, *row) {
			if p.includesUse(u, a) && !p.excludes(a.Resource) {
				sure = sure || a.Verb != ""
				maybe = true
			}
		}
		if sure {
			row.Used += u.count
			counted[u] = true
		} else if maybe {
			row.Unclear += u.count
		}
	}
}

// actionsOfRow returns those of a use's actions that a deny of a row's verb would match.
func (s *run) actionsOfRow(u *use, row Row) (like []protocols.Action) {
	for _, a := range u.actionsIn(row.Protocol, s.judge.Decoders.HTTP[row.Protocol]) {
		if a.Verb == row.Verb || changes(row.Effect) && (a.Verb == "" || a.EquivalentVerb == row.Verb || a.Family == row.Verb) {
			like = append(like, a)
		}
	}
	return like
}

func (p probe) includesUse(u *use, a protocols.Action) bool {
	return covers(p.Scope, a.Resource) || p.PathSegment != "" && strings.Contains(u.Path+"/", "/"+p.PathSegment+"/")
}

// widestUnusedPattern returns the widest pattern on which a row's verb was never used, with any credential. "" is the whole host.
func (s *run) widestUnusedPattern(p probe, row Row, uses []*use) (on string, found bool) {
	var onHost, inScope, inPattern bool
	for _, u := range uses {
		for _, a := range s.actionsOfRow(u, row) {
			onHost = true
			inScope = inScope || p.includesUse(u, a)
			inPattern = inPattern || covers(row.On, a.Resource)
		}
	}
	switch {
	case !onHost:
		return "", true
	case !inScope:
		return p.Scope, true
	}
	return row.On, row.On != "" && !strings.HasPrefix(row.On, "/") && !inPattern // a path is a web rule's
}

// addUncountedUses judges each use that is in no row yet as it was recorded.
func (s *run) addUncountedUses(counted map[*use]bool) {
	first := len(s.report.Rows)
	for _, u := range s.usage.of(s.Credential.Name) {
		if counted[u] || len(u.recorded) == 0 {
			continue
		}
		a := u.recorded[0]
		if len(u.actionsIn(a.Protocol, s.judge.Decoders.HTTP[a.Protocol])) == 0 {
			continue // a handshake
		}
		p := probe{&survey.Probe{
			To: u.To, Protocol: a.Protocol, Scope: a.Resource, Resource: a.Resource, Method: u.Method, Target: u.Path + "?" + u.Query,
			Action: &a,
		}}
		row := s.rowOf(p, a)
		rest := s.report.Rows[first:]
		i := slices.IndexFunc(rest, func(r Row) bool {
			return r.Host == row.Host && r.Protocol == row.Protocol && r.Verb == row.Verb && r.Effect == row.Effect &&
				r.Verdict == row.Verdict && r.Rule == row.Rule
		})
		row.Used = u.count
		if i < 0 {
			s.report.Rows = append(s.report.Rows, row)
			continue
		}
		rest[i].Used += row.Used
		if rest[i].Resource != row.Resource {
			rest[i].Resource = "(several)"
		}
	}
}
