package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// resourceSyntax returns the syntax of a protocol's resources. A rule with no decoder sees a path.
func (p *ruleParser) resourceSyntax(name string) protocols.ResourceSyntax {
	if protocol := p.protocols.Named(name); protocol != nil {
		return protocol.Resources
	}
	return protocols.PathResources
}

// parsePattern parses a glob. reviewPattern, which knows the whole rule, later checks that it can match something.
func (p *ruleParser) parsePattern(r *firewall.Rule, w word) *Problem {
	glob := w.text
	if w.quoted {
		r.On = firewall.NewPattern(glob)
		return nil
	}
	isPath := strings.HasPrefix(glob, "/")
	hasBraces := strings.Contains(strings.ReplaceAll(glob, "{}", ""), "{") // a bare pair is the slot of a credential in a path
	path, _, hasQuery := strings.Cut(glob, "?")
	switch {
	case strings.Contains(glob, "#"):
		return problemAt(w.at, `a comment needs a space before its "#"`)
	case hasQuery:
		if rest, isURL := protocols.CutURL(path); isURL {
			path = "/" + rest
		}
		return problemAt(w.at, `a pattern sees the path or name, not the query, and "?" is no wildcard; write %s or %[1]s*`, path)
	case strings.Contains(glob, ",/"), hasBraces, strings.Contains(glob, ",") && !isPath && p.protocols.Named(r.Protocol) != nil:
		return problemAt(w.at, "a rule takes one pattern; write a line for each, or put a path that really has this in double quotes")
	}
	r.On = firewall.NewPattern(unescapeGlob(glob, p.resourceSyntax(r.Protocol).Escaped))
	return nil
}

// unescapeGlob decodes all but the escapes of some characters. Paths are matched decoded, and people paste them encoded.
func unescapeGlob(glob, kept string) string {
	var pairs []string
	for _, c := range kept {
		twice := fmt.Sprintf("%%25%X", c)
		pairs = append(pairs, fmt.Sprintf("%%%X", c), twice, fmt.Sprintf("%%%x", c), twice)
	}
	plain, err := url.PathUnescape(strings.NewReplacer(pairs...).Replace(glob))
	if err != nil || strings.Count(plain, "*") != strings.Count(glob, "*") {
		return glob
	}
	return plain
}

// reviewPattern refuses a deny or ask rule that can never match, and warns of such an allow rule. For a deny or ask, it returns
// the other globs that the pattern clearly implies.
func (p *ruleParser) reviewPattern(r *firewall.Rule, w word) (implied []string, _ *Problem) {
	syntax := p.resourceSyntax(r.Protocol)
	pattern := patternOf(r, r.On.String(), w.quoted)
	if mismatch := p.checkPattern(syntax, r.Protocol, pattern); mismatch != nil {
		err := problemAt(w.at, "the pattern %s could never match: %s; a resource of %s is %s%s",
			w, mismatch.Reason, r.Protocol, syntax.Form, suggestionText(syntax, r, mismatch))
		if pattern.Restricts || mismatch.Malformed {
			return nil, err
		}
		p.warn(err)
		return nil, nil
	}
	if err := p.reviewVerbs(syntax, r, pattern, w); err != nil {
		return nil, err
	}
	if !pattern.Restricts || syntax.Implied == nil {
		return nil, nil
	}
	return slices.DeleteFunc(syntax.Implied(pattern), func(glob string) bool { return glob == pattern.Glob }), nil
}

func patternOf(r *firewall.Rule, glob string, quoted bool) protocols.Pattern {
	on := firewall.NewPattern(glob)
	return protocols.Pattern{
		Glob: glob, Quoted: quoted, Host: strings.TrimLeft(r.Host.String(), "=*."),
		Restricts: r.Verdict != firewall.Allow, HasList: r.Verbs != nil || r.Effects != nil || r.Pairs != nil,
		Meets: func(other string) bool { return on.Overlaps(firewall.NewPattern(other)) },
	}
}

var (
	// foreignSyntax matches what has a meaning in regular expressions, shells and templates, and none in a pattern.
	foreignSyntax = protocols.LazyRegexp(`^[!'^]|[|\\]|\[.*\]|<.*>|\$$|\$[A-Z]|\(\.[*+]\)|\.\+`)
	// listWords are verbs and effects after which nobody names a resource.
	listWords = strings.Fields(`alter connector create delete destructive drop force-push infer insert merge publish push truncate
		update upload web-fetch web-search write`)
)

// checkPattern adds the mistakes that are the same in every protocol to those that its syntax knows.
func (p *ruleParser) checkPattern(syntax protocols.ResourceSyntax, protocol string, pattern protocols.Pattern) *protocols.Mismatch {
	mismatch := syntax.Mismatch(pattern)
	if pattern.Quoted && mismatch != nil && mismatch.Guess {
		return nil
	}
	if mismatch != nil || pattern.Quoted || !pattern.Restricts {
		return mismatch
	}
	if foreignSyntax().MatchString(pattern.Glob) {
		return protocols.Unlikely(`its only wildcards are * and **, it has no variables, and its quotes are double ones`)
	}
	word := strings.ToLower(pattern.Glob)
	if !pattern.HasList && slices.Contains(listWords, word) {
		if slices.Contains(effects, word) || slices.Contains(p.verbsOf(protocol, word), word) {
			return protocols.Unlikely(word + ` belongs in the list, after the host and with no "on"`)
		}
	}
	return nil
}

// suggestionText returns the end of a message, which says what to write instead.
func suggestionText(syntax protocols.ResourceSyntax, r *firewall.Rule, mismatch *protocols.Mismatch) string {
	const maxRepairs = 4 // a pattern may have several mistakes
	var globs []string
	for _, glob := range mismatch.Suggestions {
		for range maxRepairs {
			next := syntax.Mismatch(patternOf(r, glob, false))
			if next == nil || next.Suggestions == nil {
				break
			}
			glob = next.Suggestions[0]
		}
		glob = quoteIfNeeded(glob)
		if !slices.Contains(globs, glob) {
			globs = append(globs, glob)
		}
	}
	advice := ""
	if globs != nil {
		advice = "; write " + strings.Join(globs, " or ")
	}
	if mismatch.Guess {
		advice += "; if it is meant as it stands, put it in double quotes"
	}
	return advice
}

// reviewVerbs finds the listed verbs that never occur with a pattern. It is an error if a restriction lists nothing else.
func (p *ruleParser) reviewVerbs(syntax protocols.ResourceSyntax, r *firewall.Rule, pattern protocols.Pattern, w word) *Problem {
	if syntax.CheckVerb == nil {
		return nil
	}
	items := slices.Clone(r.Verbs)
	for _, pair := range r.Pairs {
		items = append(items, pair.Verb)
	}
	var problems []*Problem
	for _, item := range items {
		if mismatch := p.checkVerb(r.Protocol, item, pattern); mismatch != nil {
			problems = append(problems, problemAt(w.at, "%s could never match on %s: %s; a resource of %s is %s%s",
				item, w, mismatch.Reason, r.Protocol, syntax.Form, suggestionText(syntax, r, mismatch)))
		}
	}
	if pattern.Restricts && len(problems) > 0 && len(problems) == len(items) && r.Effects == nil {
		return problems[0]
	}
	for _, warning := range problems {
		p.warn(warning)
	}
	return nil
}

// checkVerb returns nil if some verb that an item of a list stands for can occur with a pattern.
func (p *ruleParser) checkVerb(protocol string, item firewall.Pattern, pattern protocols.Pattern) *protocols.Mismatch {
	syntax := p.resourceSyntax(protocol)
	key := verbKey{protocol, item.String()}
	if p.expansions[key] == nil {
		verbs := slices.Clone(p.verbsOf(protocol, item.String()))
		p.expansions[key] = slices.DeleteFunc(verbs, func(verb string) bool { return !item.Matches(verb) })
	}
	var first *protocols.Mismatch
	for _, verb := range p.expansions[key] {
		mismatch := syntax.CheckVerb(pattern, verb)
		if mismatch == nil {
			return nil
		}
		first = cmp.Or(first, mismatch)
	}
	return first
}
