package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
)

// A ruleList is rules in their order, with the default if a statement has given one.
type ruleList struct {
	rules    []firewall.Rule
	origins  []origin // of each rule
	fallback *firewall.Rule
}

type origin struct {
	at position
	// implied marks a copy of the rule before, with another pattern that the written one stands for.
	implied bool
}

func (l *ruleList) add(r firewall.Rule, from origin) {
	l.rules, l.origins = append(l.rules, r), append(l.origins, from)
}

// rule reads a rule, sees to it that it does something, and adds it.
func (p *parser) rule(s statement) *Problem {
	r, err := p.syntax.parseRule(s)
	if err != nil {
		return err
	}
	var implied []string
	if last := len(s.words) - 1; last >= 3 && s.words[last-1].is("on") {
		implied, err = p.syntax.reviewPattern(&r, s.words[last])
		if err != nil {
			return err
		}
	}
	// The tripwire is lenient with a model's host, which no restriction, no grant and no rule about every host should bring about.
	opensHost := r.Verdict != firewall.Deny && !r.IsGrant() && r.Host.String() != "*"
	if servesModels(p.Protocols, &r) && opensHost && !r.Preset && !p.files.inBase {
		p.policy.modelHosts = append(p.policy.modelHosts, r)
	}
	words := strings.SplitN(r.String(), " ", 4)
	if slices.Contains(p.syntax.reserved, words[2]) { // a host that has a keyword's name
		words[2] = `"` + words[2] + `"`
	}
	p.emit(s, strings.Join(words, " "))
	p.place(s, r.String())
	if r.Protocol == "udp" { // which is never let out anyway
		return nil
	}
	p.rules.add(r, origin{at: s.at()})
	for _, glob := range implied {
		r.On = firewall.NewPattern(glob)
		p.emit(s, "#   also on "+quoteIfNeeded(glob))
		p.rules.add(r, origin{at: s.at(), implied: true})
	}
	return nil
}

func (p *parser) setDefault(s statement) *Problem {
	if err := s.needs(1, 1, "default allow, default deny or default ask"); err != nil {
		return err
	}
	verdict, ok := verdicts[s.words[1].keyword()]
	switch {
	case !ok:
		return problem(s.words[1].at, "%q is not a verdict%s", s.words[1].text, text.Expected(s.words[1].text, "allow", "deny", "ask"))
	case p.rules.fallback == nil:
		p.rules.fallback = &firewall.Rule{Verdict: verdict, Source: s.source(), Text: "default " + verdict.String()}
		p.place(s, p.rules.fallback.Text)
	case p.rules.fallback.Verdict != verdict:
		return problem(s.at(), "the default is already %s, at %s", p.rules.fallback.Verdict, p.rules.fallback.Source)
	}
	return nil
}

// closeRules indexes the rules that have been read, and reports those that can never be reached.
func (p *parser) closeRules(fallback firewall.Rule) *firewall.Table {
	note := "when no default is given"
	if p.rules.fallback != nil {
		fallback, note = *p.rules.fallback, p.rules.fallback.Source
	}
	last := line{fallback.Text, note}
	if p.files.inBase {
		last.text = "# base: " + last.text
	}
	p.policy.lines = append(p.policy.lines, last)

	rules, origins := p.rules.rules, p.rules.origins
	table := firewall.NewTable(rules, fallback)
	for i, by := range table.Shadowed() {
		r, earlier := rules[i], rules[by]
		unreachable := problem(origins[i].at,
			"this rule can never be reached, since %s comes first: %s; put exceptions before general rules",
			earlier.Source, earlier.Text)
		switch {
		case origins[i].implied: // the user has not written it
		case origins[by].implied && r.Verdict == earlier.Verdict: // it spells out what the earlier rule means
		case r.Verdict == firewall.Ask && r.Preset: // an earlier rule has answered its question
		case r.Quiet: // it guards nothing, and an earlier rule is how a user lets that traffic through
		case r.Verdict != firewall.Allow:
			p.fail(unreachable)
		case !r.Preset: // presets may overlap, and their user can do nothing about it
			p.warn(unreachable)
		}
	}
	return table
}
