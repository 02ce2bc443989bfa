package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// parseScope reads [[methods] LIST] [on PATTERN].
func (p *parser) parseScope(r *firewall.Rule, words []word) *Problem {
	if len(words) > 0 && words[0].is("methods") {
		if len(words) == 1 || words[1].is("on") {
			return problem(words[0].at, `a list is missing after "methods", such as GET,HEAD`)
		}
		words = words[1:]
	}
	if len(words) > 0 && !words[0].is("on") {
		for _, item := range words[0].items() {
			if err := p.parseItem(r, item); err != nil {
				return err
			}
		}
		words = words[1:]
	}
	switch {
	case len(words) == 0:
		return nil
	case !words[0].is("on"):
		return problem(words[0].at, `%q is one word too many; the items of a list need commas between them, and a pattern needs "on"`, words[0].text)
	case len(words) == 1:
		return problem(words[0].at, `a pattern is missing after "on", such as /api/**`)
	case len(words) > 2:
		return problem(words[2].at, "%q stands after the pattern; write %s", words[2].text, ruleForm)
	}
	return parsePattern(r, words[1])
}

func (p *parser) parseItem(r *firewall.Rule, item word) *Problem {
	var effect protocols.Effect
	switch keyword := item.keyword(); {
	case item.text == "":
		return problem(item.at, "the list has a comma with nothing after it")
	case slices.Contains(modes, keyword) && r.Verdict != firewall.Allow:
		return problem(item.at, "a mode goes on an allow rule only; on %s, list effects or methods, such as write,destructive", r.Verdict)
	case slices.Contains(modes, keyword) && r.Mode != "":
		return problem(item.at, "a rule takes one mode, and this one has %s already", r.Mode)
	case slices.Contains(modes, keyword):
		r.Mode = firewall.Mode(keyword)
	case effect.UnmarshalText([]byte(keyword)) == nil:
		r.Effects = append(r.Effects, effect)
	case strings.HasPrefix(item.text, "/"):
		return problem(item.at, `a pattern needs "on" before it: on %s`, item.text)
	case isPair(item):
		return p.parsePair(r, item)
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

// A growingProtocol has verbs that are newer than its decoder.
type growingProtocol interface {
	MayBeNew(verb string) bool
}

// acceptNewVerb reports whether an unknown verb is taken for a new one, and warns of that.
// A restriction on what looks like a typing error is not, since it would restrict nothing.
func (p *parser) acceptNewVerb(r *firewall.Rule, item word) bool {
	growing, ok := decoders[r.Protocol].(growingProtocol)
	if !ok || !growing.MayBeNew(item.text) {
		return false
	}
	hint := verbHint(item.text, verbsOf(r.Protocol, "*"))
	if hint != "" && r.Verdict != firewall.Allow {
		return false
	}
	p.warn(problem(item.at, "verbot's table does not have %s, so it is taken for a newer operation%s", item.text, hint))
	return true
}

// A spelling is a verb as a rule of some protocol has written it.
type spelling struct{ protocol, verb string }

// parseVerb returns a verb or a glob of verbs, in the protocol's own spelling.
func (p *parser) parseVerb(protocol string, item word) (firewall.Pattern, *Problem) {
	key := spelling{protocol, item.text}
	if verb, seen := p.verbs[key]; seen {
		return verb, nil
	}
	glob, verbs, what := strings.ToUpper(item.text), protocols.WebVerbs(), "an HTTP method"
	if decoder := decoders[protocol]; decoder != nil {
		glob, verbs, what = item.text, decoder.Verbs(item.text), "a verb of "+protocol
	}
	verb := firewall.NewPattern(glob)
	i := slices.IndexFunc(verbs, verb.Matches)
	if i < 0 {
		if decoder := decoders[protocol]; decoder != nil {
			verbs = decoder.Verbs("*")
		}
		return verb, problem(item.at, "%q is not a mode or %s%s", item.text, what, verbHint(item.text, verbs))
	} else if !strings.Contains(glob, "*") {
		verb = firewall.NewPattern(verbs[i])
	}
	p.verbs[key] = verb
	return verb, nil
}

// verbHint also knows an AWS operation with no service before it, or with IAM's name for the service.
func verbHint(given string, verbs []string) string {
	operation := ":" + strings.ToLower(given[strings.IndexByte(given, ':')+1:])
	same := slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return !strings.HasSuffix(strings.ToLower(verb), operation) })
	if same = slices.Compact(same); len(same) > 0 {
		return "; did you mean " + strings.Join(same[:min(len(same), 5)], " or ") + "?"
	}
	return didYouMean(given, slices.Concat(modes, effects, verbs)...)
}
