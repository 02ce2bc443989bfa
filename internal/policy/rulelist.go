package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
)

// A ruleList is rules in their order, with the default if a statement has given one.
type ruleList struct {
	rules       []firewall.Rule
	origins     []origin // of each rule
	defaultRule *firewall.Rule
}

type origin struct {
	at position
	// implied marks a copy of the previous rule, with another pattern that the written one implies.
	implied bool
}

func (l *ruleList) add(r firewall.Rule, from origin) {
	l.rules = append(l.rules, r)
	l.origins = append(l.origins, from)
}

// addRule parses a rule, checks that it can match, and adds it.
func (p *parser) addRule(s statement) *Problem {
	r, err := p.ruleParser.parseRule(s)
	if err != nil {
		return err
	}
	var implied []string
	if last := len(s.words) - 1; last >= 3 && s.words[last-1].is("on") {
		implied, err = p.ruleParser.reviewPattern(&r, s.words[last])
		if err != nil {
			return err
		}
	}
	// The tripwire is lenient with a model's host. A deny, a grant or a rule for every host must not make a host count as one.
	opensHost := r.Verdict != firewall.Deny && !r.IsGrant() && r.Host.String() != "*"
	if servesModels(p.Protocols, &r) && opensHost && !r.Preset && !p.files.inBase {
		p.policy.modelHosts = append(p.policy.modelHosts, r)
	}
	words := strings.SplitN(r.String(), " ", 4)
	if slices.Contains(p.ruleParser.reserved, words[2]) { // a host that has a keyword's name
		words[2] = `"` + words[2] + `"`
	}
	p.addPrintedLine(s, strings.Join(words, " "))
	p.addToOutline(s, r.String())
	if r.Protocol == "udp" { // which is never let out anyway
		return nil
	}
	p.rules.add(r, origin{at: s.at()})
	for _, glob := range implied {
		r.On = firewall.NewPattern(glob)
		p.addPrintedLine(s, "#   also on "+quoteIfNeeded(glob))
		p.rules.add(r, origin{at: s.at(), implied: true})
	}
	return nil
}

func (p *parser) parseDefault(s statement) *Problem {
	if err := s.checkArgCount(1, 1, "default allow, default deny or default ask"); err != nil {
		return err
	}
	verdict, ok := verdicts[s.words[1].keyword()]
	switch {
	case !ok:
		return problemAt(s.words[1].at, "%q is not a verdict%s", s.words[1].text, text.Expected(s.words[1].text, "allow", "deny", "ask"))
	case p.rules.defaultRule == nil:
		p.rules.defaultRule = &firewall.Rule{Verdict: verdict, Source: s.source(), Text: "default " + verdict.String()}
		p.addToOutline(s, p.rules.defaultRule.Text)
	case p.rules.defaultRule.Verdict != verdict:
		return problemAt(s.at(), "the default is already %s, at %s", p.rules.defaultRule.Verdict, p.rules.defaultRule.Source)
	}
	return nil
}

// buildTable indexes the rules that have been read, and reports those that can never be reached.
func (p *parser) buildTable(fallback firewall.Rule) *firewall.Table {
	source := "when no default is given"
	if p.rules.defaultRule != nil {
		fallback, source = *p.rules.defaultRule, p.rules.defaultRule.Source
	}
	last := printedLine{fallback.Text, source}
	if p.files.inBase {
		last.text = "# base: " + last.text
	}
	p.policy.lines = append(p.policy.lines, last)

	rules, origins := p.rules.rules, p.rules.origins
	table := firewall.NewTable(rules, fallback)
	for i, by := range table.Shadowed() {
		r, earlier := rules[i], rules[by]
		unreachable := problemAt(origins[i].at,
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
