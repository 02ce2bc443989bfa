package firewall

import "strings"

// A Pattern is a glob: "*" matches within a segment, and "**" across segments. Where "**" is a whole
// segment it also matches no segment, so "/a/**" covers "/a". The zero Pattern matches everything.
type Pattern struct {
	text   string
	tokens []token
}

// A token is a byte or a wildcard.
type token uint16

const (
	star token = 256 + iota
	globstar
)

// NewPattern compiles a glob. Every string is one.
func NewPattern(glob string) Pattern {
	p := Pattern{text: glob}
	for _, c := range []byte(glob) {
		switch last := len(p.tokens) - 1; {
		case c != '*':
			p.tokens = append(p.tokens, token(c))
		case last >= 0 && p.tokens[last] >= star:
			p.tokens[last] = globstar
		default:
			p.tokens = append(p.tokens, star)
		}
	}
	return p
}

// Matches reports whether the pattern matches s, in any letter case.
func (p Pattern) Matches(s string) bool { return p.match(s, anyCase) }

// String returns the glob.
func (p Pattern) String() string { return p.text }

func (p Pattern) matchesAll() bool { return p.text == "" || p.text == "**" || p.text == "/**" }

func (p Pattern) quoted() string {
	if !strings.ContainsAny(p.text, " \t\"#,") {
		return p.text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(p.text) + `"`
}

func (p Pattern) stem() string { return stemOf(p.text) }

// stemOf returns the whole segments before a glob's first wildcard, with which every match starts.
func stemOf(glob string) string {
	literal, _, wild := strings.Cut(glob, "*")
	if !wild {
		return literal
	}
	return literal[:max(strings.LastIndexByte(literal, '/'), 0)]
}

type letterCase bool

const (
	exactCase letterCase = false
	anyCase   letterCase = true
)

func (p Pattern) match(s string, c letterCase) bool {
	return p.accepts(len(s), func(i int) token { return token(s[i]) }, c)
}

// contains reports whether p is sure to match all that q matches.
func (p Pattern) contains(q Pattern) bool {
	if p.matchesAll() || q.matchesAll() {
		return p.matchesAll()
	}
	// Most pairs fail this test, which is far quicker than the automaton. A slash may be left out before "**".
	for literal := range strings.SplitSeq(p.text, "*") {
		if !strings.Contains(q.text, strings.TrimSuffix(literal, "/")) {
			return false
		}
	}
	return p.accepts(len(q.tokens), func(i int) token { return q.tokens[i] }, exactCase)
}

// Overlaps reports whether something matches both patterns, in any letter case.
func (p Pattern) Overlaps(q Pattern) bool { return p.intersects(q) || q.intersects(p) }

// intersects is Overlaps, except that a "/**" of q stands for at least its slash.
func (p Pattern) intersects(q Pattern) bool {
	size := len(p.tokens) + 1
	now, next := make([]bool, size), make([]bool, size)
	p.enter(now, 0)
	for _, in := range q.tokens {
		if in < star {
			if !p.step(now, next, in, anyCase) {
				return false
			}
			now, next = next, now
			continue
		}
		for at, t := range p.tokens { // the wildcard stands for whatever p asks for next
			if now[at] && (t != '/' || in == globstar) {
				p.enter(now, at+1)
			}
		}
	}
	return now[size-1]
}

// accepts runs the pattern as an automaton, so that no input takes more than linear time.
func (p Pattern) accepts(n int, input func(int) token, c letterCase) bool {
	var small [128]bool
	size := len(p.tokens) + 1
	states := small[:]
	if 2*size > len(states) {
		states = make([]bool, 2*size)
	}
	now, next := states[:size], states[size:2*size]
	p.enter(now, 0)
	for i := range n {
		if !p.step(now, next, input(i), c) {
			return false
		}
		now, next = next, now
	}
	return now[size-1]
}

// step marks the states that one token of input leads to, and reports whether there are any.
func (p Pattern) step(now, next []bool, in token, c letterCase) (alive bool) {
	clear(next)
	for at, t := range p.tokens {
		switch {
		case !now[at]:
			continue
		case t == globstar, t == star && in != '/' && in != globstar:
			p.enter(next, at)
		case t < star && (t == in || c == anyCase && lower(t) == lower(in)):
			p.enter(next, at+1)
		default:
			continue
		}
		alive = true
	}
	return alive
}

// enter marks a state, and those that follow from it with no input.
func (p Pattern) enter(states []bool, at int) {
	if states[at] {
		return
	}
	states[at] = true
	switch rest := p.tokens[at:]; {
	case len(rest) > 0 && rest[0] >= star:
		p.enter(states, at+1)
	case len(rest) > 1 && rest[0] == '/' && rest[1] == globstar && (len(rest) == 2 || rest[2] == '/'):
		p.enter(states, at+2)
	}
}

func lower(t token) token {
	if 'A' <= t && t <= 'Z' {
		return t + 'a' - 'A'
	}
	return t
}
