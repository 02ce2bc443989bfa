package protocols

import (
	"path"
	"slices"
	"strings"
)

// A ResourceSyntax says which patterns can match a protocol's resources, so that no rule silently does nothing.
type ResourceSyntax struct {
	// Form says what the resources look like, as in "REGION[/NAME]".
	Form string
	// Escaped has the characters that stand percent-encoded in a resource, so that a pattern keeps their escapes.
	Escaped string
	// Check returns why a pattern matches no resource, or nil. Without it, resources are names, as CheckName has them.
	Check func(Pattern) *Mismatch
	// CheckVerb returns why no action with a verb has a resource that a valid pattern matches, or nil. It is optional.
	CheckVerb func(p Pattern, verb string) *Mismatch
	// Implied returns the other globs that a restriction with a valid pattern plainly means too. It is optional.
	Implied func(Pattern) []string
}

// Mismatch returns why a pattern matches no resource, or nil.
func (s ResourceSyntax) Mismatch(p Pattern) *Mismatch {
	if s.Check == nil {
		return CheckName(p.Glob)
	}
	return s.Check(p)
}

// A Pattern is the glob of a rule, with what the rest of the rule says about its meaning.
type Pattern struct {
	Glob string
	// Host is the name or address in the rule, without "*." or "=".
	Host string
	// Quoted says that the glob stands in double quotes, and so is meant as it is written.
	Quoted bool
	// Restricts says that the rule is a deny or an ask, and HasList that it lists verbs or effects.
	Restricts, HasList bool
	// Meets reports whether some resource matches both Glob and another glob.
	Meets func(glob string) bool
}

// OnHost reports whether the rule's host is one of some domains, or below one.
func (p Pattern) OnHost(domains ...string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+p.Host, "."+domain) })
}

// A Mismatch says why a pattern does not match what its writer means.
type Mismatch struct {
	Reason string
	// Suggestions are the globs that may have been meant, the likeliest first.
	Suggestions []string
	// Guess says that a resource with a very unusual name could match. Double quotes overrule a guess.
	Guess bool
	// Malformed says that an allow rule is refused too. Otherwise it gets a warning.
	Malformed bool
}

// Never returns the mismatch of a pattern that no resource matches.
func Never(reason string, suggestions ...string) *Mismatch {
	return &Mismatch{Reason: reason, Suggestions: suggestions}
}

// Unlikely returns the mismatch of a pattern that is almost surely a mistake.
func Unlikely(reason string, suggestions ...string) *Mismatch {
	return &Mismatch{Reason: reason, Suggestions: suggestions, Guess: true}
}

// OnAnyRule marks the pattern as malformed.
func (m *Mismatch) OnAnyRule() *Mismatch {
	m.Malformed = true
	return m
}

// CheckName refuses what no resource that is a name could match: a URL, a leading slash or an empty segment.
func CheckName(glob string) *Mismatch {
	const reason = "it is a name, with no host or slash before it"
	if name, isURL := CutURL(glob); isURL {
		return Never(reason, orEverything(name)).OnAnyRule()
	}
	if glob == "" || glob[0] == '/' {
		return Never(reason, orEverything(strings.TrimLeft(glob, "/"))).OnAnyRule()
	}
	return CheckSegments(glob)
}

// CheckSegments refuses a glob with an empty segment, for resources that have none.
func CheckSegments(glob string) *Mismatch {
	if strings.HasSuffix(glob, "/") {
		return Never("no resource ends with a slash", glob+"**")
	}
	if strings.Contains(glob, "//") {
		return Never("no resource has two slashes in a row", path.Clean(glob))
	}
	return nil
}

// CutURL returns what follows the host of a URL and its slash, without any query.
func CutURL(glob string) (rest string, isURL bool) {
	scheme, address, _ := strings.Cut(glob, "/")
	if !strings.HasSuffix(scheme, ":") || !strings.HasPrefix(address, "/") {
		return "", false
	}
	_, rest, _ = strings.Cut(address[1:], "/")
	rest, _, _ = strings.Cut(rest, "?")
	return rest, true
}

var commonHost = LazyRegexp(
	`(?i)^(localhost|\d+(\.\d+){3}|[\w*.-]+\.(com|org|net|io|dev|ai|app|co|aws|cloud|internal|local|test|example))(:\d+)?$`)

// LooksLikeHost reports whether a segment of the pattern is the rule's own host, or is plainly some host's name.
func (p Pattern) LooksLikeHost(segment string) bool {
	name, _, _ := strings.Cut(segment, ":")
	return commonHost().MatchString(segment) || strings.Contains(name, ".") && strings.EqualFold(name, p.Host)
}

func orEverything(glob string) string {
	if glob == "" {
		return "**"
	}
	return glob
}
