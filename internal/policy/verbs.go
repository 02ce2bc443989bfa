package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// acceptNewVerb reports whether an unknown verb is accepted as a new one, and warns if so. In a deny or an ask, one that looks
// like a typo is not accepted, since the rule would restrict nothing.
func (p *ruleParser) acceptNewVerb(r *firewall.Rule, item word) bool {
	protocol := p.protocols.Named(r.Protocol)
	if protocol == nil || protocol.Verbs.MayBeNew == nil || !protocol.Verbs.MayBeNew(item.text) {
		return false
	}
	hint := verbHint(item.text, p.verbsOf(r.Protocol, "*"))
	if hint != "" && r.Verdict != firewall.Allow {
		return false
	}
	p.warn(problemAt(item.at, "verbot's table does not have %s, so it is taken for a newer operation%s", item.text, hint))
	return true
}

// A verbKey is a verb as a rule of some protocol has written it.
type verbKey struct{ protocol, verb string }

// parseVerb returns a verb or a glob of verbs, in the protocol's own spelling.
func (p *ruleParser) parseVerb(protocol string, item word) (firewall.Pattern, *Problem) {
	key := verbKey{protocol, item.text}
	if verb, seen := p.verbs[key]; seen {
		return verb, nil
	}
	glob := strings.ToUpper(item.text)
	what := "an HTTP method"
	if p.protocols.Named(protocol) != nil {
		glob, what = item.text, "a verb of "+protocol
	}
	verb := firewall.NewPattern(glob)
	verbs := p.verbsOf(protocol, item.text)
	i := slices.IndexFunc(verbs, verb.Matches)
	if i < 0 {
		return verb, problemAt(item.at, "%q is not a mode or %s%s", item.text, what, verbHint(item.text, p.verbsOf(protocol, "*")))
	}
	if !strings.Contains(glob, "*") {
		verb = firewall.NewPattern(verbs[i])
	}
	p.verbs[key] = verb
	return verb, nil
}

// verbHint suggests a correction for an unknown verb. It also recognises a SERVICE:Operation whose service is missing or
// misnamed.
func verbHint(given string, verbs []string) string {
	operation := ":" + strings.ToLower(given[strings.IndexByte(given, ':')+1:])
	same := slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return !strings.HasSuffix(strings.ToLower(verb), operation) })
	same = slices.Compact(same)
	if len(same) > 0 {
		return "; did you mean " + strings.Join(same[:min(len(same), 5)], " or ") + "?"
	}
	return text.DidYouMean(given, slices.Concat(modes, effects, verbs)...)
}

func (p *ruleParser) verbsOf(name, glob string) []string {
	if protocol := p.protocols.Named(name); protocol != nil {
		return protocol.Verbs.List(glob)
	}
	return protocols.WebVerbs()
}

// synonym returns another glob that a verb of a rule stands for.
func (p *ruleParser) synonym(r *firewall.Rule, verb firewall.Pattern) (firewall.Pattern, bool) {
	protocol := p.protocols.Named(r.Protocol)
	if protocol == nil || protocol.Verbs.Synonym == nil {
		return verb, false
	}
	glob := protocol.Verbs.Synonym(verb.String(), r.Verdict == firewall.Allow)
	return firewall.NewPattern(glob), glob != ""
}

// addSynonyms completes a rule's verbs. Where any word is a verb, it warns of one that looks like a mistyped mode.
func (p *ruleParser) addSynonyms(r *firewall.Rule, at position) {
	protocol := p.protocols.Named(r.Protocol)
	for _, verb := range r.Verbs {
		if other, found := p.synonym(r, verb); found {
			r.Verbs = append(r.Verbs, other)
		}
		if protocol == nil || protocol.Verbs.AnyWord == "" || strings.Contains(r.Text, Quote(verb.String())) {
			continue
		}
		if hint := text.DidYouMean(verb.String(), append(slices.Clone(modes), "destructive")...); hint != "" {
			p.warn(problemAt(at, "%s is taken for %s%s", verb, protocol.Verbs.AnyWord, hint))
		}
	}
}

// handshakeVerbs returns the verbs of a deny or an ask that are meant for the handshake, which they would otherwise let pass.
func (p *ruleParser) handshakeVerbs(r *firewall.Rule) []firewall.Pattern {
	protocol := p.protocols.Named(r.Protocol)
	if protocol == nil || r.Verdict == firewall.Allow {
		return nil
	}
	verbs := slices.Clone(r.Verbs)
	for _, pair := range r.Pairs {
		verbs = append(verbs, pair.Verb)
	}
	return slices.DeleteFunc(verbs, func(verb firewall.Pattern) bool { return !meansHandshake(protocol, verb) })
}

// meansHandshake reports whether a verb, or a glob of verbs, is meant for the handshake wherever it matches it.
func meansHandshake(protocol *spec.Protocol, verb firewall.Pattern) bool {
	if protocol.Verbs.Handshake == nil { // in a stream, a login has a verb of its own, whether or not the protocol lists it
		return protocol.Stream != nil && !strings.Contains(verb.String(), "*")
	}
	handshake := protocol.Verbs.Handshake()
	matchesOther := func(other string) bool { return verb.Matches(other) && !slices.Contains(handshake, other) }
	return slices.ContainsFunc(handshake, verb.Matches) && !slices.ContainsFunc(protocol.Verbs.List("*"), matchesOther)
}

// isVerbWithEffect reports whether an item of a list is meant as VERB(EFFECT). In quotes, it is a verb.
func isVerbWithEffect(item word) bool { return !item.quoted && strings.ContainsAny(item.text, "()") }

// parseVerbWithEffect reads VERB(EFFECT).
func (p *ruleParser) parseVerbWithEffect(r *firewall.Rule, item word) *Problem {
	const example = "as in delete(destructive)"
	verb, rest, opened := strings.Cut(item.text, "(")
	name, closed := strings.CutSuffix(rest, ")")
	switch {
	case opened && !closed && !strings.Contains(rest, ")"):
		return problemAt(item.at, `%q has no ")"; an item takes one effect and no space, %s`, item.text, example)
	case !closed, verb == "", strings.Contains(verb, ")"):
		return problemAt(item.at, "%q is not a verb with its effect; write VERB(EFFECT), %s", item.text, example)
	}
	var effect protocols.Effect
	if effect.UnmarshalText([]byte(name)) != nil {
		at := item.at
		at.column += len([]rune(verb)) + 1
		return problemAt(at, "%q is not an effect%s", name, text.Expected(name, effects...))
	}
	// Only the common methods can be listed alone, so that a typo is noticed. Any other has an unknown effect.
	if p.protocols.Named(r.Protocol) == nil && effect == protocols.Unknown && protocols.IsAlphanumericOr(verb, "-_") {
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
