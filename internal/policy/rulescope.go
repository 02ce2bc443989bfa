package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// parseScope reads [[methods] LIST] [on PATTERN].
func (p *ruleParser) parseScope(r *firewall.Rule, words []word) *Problem {
	if len(words) > 0 && words[0].is("methods") {
		if len(words) == 1 || words[1].is("on") {
			return problemAt(words[0].at, `a list is missing after "methods", such as GET,HEAD`)
		}
		words = words[1:]
	}
	if len(words) > 0 && !words[0].is("on") {
		for _, item := range words[0].items() {
			if err := p.parseListItem(r, item); err != nil {
				return err
			}
		}
		words = words[1:]
	}
	switch {
	case len(words) == 0:
		return nil
	case !words[0].is("on"):
		return problemAt(words[0].at, `%q is one word too many; the items of a list need commas between them, and a pattern needs "on"`,
			words[0].text)
	case len(words) == 1:
		return problemAt(words[0].at, `a pattern is missing after "on", such as /api/**`)
	case len(words) > 2:
		return problemAt(words[2].at, "%q stands after the pattern; write %s", words[2].text, ruleUsage)
	}
	return p.parsePattern(r, words[1])
}

func (p *ruleParser) parseListItem(r *firewall.Rule, item word) *Problem {
	var effect protocols.Effect
	keyword := item.keyword()
	switch {
	case item.text == "":
		return problemAt(item.at, "the list has a comma with nothing after it")
	case slices.Contains(modes, keyword) && r.Verdict != firewall.Allow:
		return problemAt(item.at, "a mode goes on an allow rule only; on %s, list effects or methods, such as write,destructive", r.Verdict)
	case slices.Contains(modes, keyword) && r.Mode != "":
		return problemAt(item.at, "a rule takes one mode, and this one has %s already", r.Mode)
	case slices.Contains(modes, keyword):
		r.Mode = firewall.Mode(keyword)
	case effect.UnmarshalText([]byte(keyword)) == nil:
		r.Effects = append(r.Effects, effect)
	case strings.HasPrefix(item.text, "/"):
		return problemAt(item.at, `a pattern needs "on" before it: on %s`, item.text)
	case isVerbWithEffect(item):
		return p.parseVerbWithEffect(r, item)
	default:
		verb, err := p.parseVerb(r.Protocol, item)
		r.Verbs = append(r.Verbs, verb)
		if err != nil && p.acceptNewVerb(r, item) {
			r.Pairs = append(r.Pairs, firewall.Pair{Verb: verb, Effect: protocols.Unknown}) // the verb alone does not grant that effect
			return nil
		}
		return err
	}
	return nil
}
