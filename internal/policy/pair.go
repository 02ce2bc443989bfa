package policy

import (
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
)

// isPair reports whether an item of a list is meant as VERB(EFFECT). In quotes, it is a verb.
func isPair(item word) bool { return !item.quoted && strings.ContainsAny(item.text, "()") }

// parsePair reads VERB(EFFECT).
func (p *ruleParser) parsePair(r *firewall.Rule, item word) *Problem {
	const example = "as in delete(destructive)"
	verb, rest, opened := strings.Cut(item.text, "(")
	name, closed := strings.CutSuffix(rest, ")")
	switch {
	case opened && !closed && !strings.Contains(rest, ")"):
		return problem(item.at, `%q has no ")"; an item takes one effect and no space, %s`, item.text, example)
	case !closed, verb == "", strings.Contains(verb, ")"):
		return problem(item.at, "%q is not a verb with its effect; write VERB(EFFECT), %s", item.text, example)
	}
	var effect protocols.Effect
	if effect.UnmarshalText([]byte(name)) != nil {
		at := item.at
		at.column += len([]rune(verb)) + 1
		return problem(at, "%q is not an effect%s", name, text.Expected(name, effects...))
	}
	// Only the usual methods can be listed alone, so that a slip is noticed. Any other has an unknown effect.
	if p.protocols.Named(r.Protocol) == nil && effect == protocols.Unknown && ConsistsOf(verb, "-_") {
		r.Pairs = append(r.Pairs, firewall.Pair{Verb: firewall.NewPattern(strings.ToUpper(verb)), Effect: effect})
		return nil
	}
	item.text = verb
	pattern, err := p.parseVerb(r.Protocol, item)
	if err != nil && !p.acceptNewVerb(r, item) {
		return err
	}
	r.Pairs = append(r.Pairs, firewall.Pair{Verb: pattern, Effect: effect})
	if other, found := p.synonym(r, pattern); found {
		r.Pairs = append(r.Pairs, firewall.Pair{Verb: other, Effect: effect})
	}
	return nil
}
