package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
)

// acceptNewVerb reports whether an unknown verb is taken for a new one, and warns of that.
// A restriction on what looks like a typing error is not, since it would restrict nothing.
func (p *ruleParser) acceptNewVerb(r *firewall.Rule, item word) bool {
	protocol := p.protocols.Named(r.Protocol)
	if protocol == nil || protocol.Verbs.MayBeNew == nil || !protocol.Verbs.MayBeNew(item.text) {
		return false
	}
	hint := verbHint(item.text, p.verbsOf(r.Protocol, "*"))
	if hint != "" && r.Verdict != firewall.Allow {
		return false
	}
	p.warn(problem(item.at, "verbot's table does not have %s, so it is taken for a newer operation%s", item.text, hint))
	return true
}

// A spelling is a verb as a rule of some protocol has written it.
type spelling struct{ protocol, verb string }

// parseVerb returns a verb or a glob of verbs, in the protocol's own spelling.
func (p *ruleParser) parseVerb(protocol string, item word) (firewall.Pattern, *Problem) {
	key := spelling{protocol, item.text}
	if verb, seen := p.verbs[key]; seen {
		return verb, nil
	}
	glob, what := strings.ToUpper(item.text), "an HTTP method"
	if p.protocols.Named(protocol) != nil {
		glob, what = item.text, "a verb of "+protocol
	}
	verb, verbs := firewall.NewPattern(glob), p.verbsOf(protocol, item.text)
	i := slices.IndexFunc(verbs, verb.Matches)
	if i < 0 {
		return verb, problem(item.at, "%q is not a mode or %s%s", item.text, what, verbHint(item.text, p.verbsOf(protocol, "*")))
	}
	if !strings.Contains(glob, "*") {
		verb = firewall.NewPattern(verbs[i])
	}
	p.verbs[key] = verb
	return verb, nil
}

// verbHint also knows a verb of the form SERVICE:Operation with no service before it, or with another name for the service.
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
			p.warn(problem(at, "%s is taken for %s%s", verb, protocol.Verbs.AnyWord, hint))
		}
	}
}
