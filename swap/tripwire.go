package swap

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Trip is a placeholder on its way to a host that it was not issued for.
type Trip struct {
	Preview    string
	Credential string
	IssuedFor  string
	To         protocols.Endpoint
	// Where is the part of the request that held it.
	Where string
}

func (t *Trip) Error() string {
	return fmt.Sprintf("the placeholder %s of credential %s, issued for %s, was in the %s of a request to %s",
		t.Preview, t.Credential, t.IssuedFor, t.Where, t.To)
}

// tripwireSuffixLength is how much of a placeholder's end is enough to know it by.
const tripwireSuffixLength = 20

// tripwirePatterns also finds a placeholder whose prefix has been cut off, or whose letters a host name has lowered.
func tripwirePatterns(placeholder, credential string) []pattern {
	patterns := patternsOf(placeholder, placeholder, credential)
	patterns = append(patterns, pattern{text: []byte(strings.ToLower(placeholder)), credential: credential})
	if len(placeholder) > tripwireSuffixLength {
		end := placeholder[len(placeholder)-tripwireSuffixLength:]
		patterns = append(patterns, patternsOf(end, end, credential)...)
	}
	return patterns
}

// A Tripwire looks for placeholders that were not issued for one endpoint.
type Tripwire struct {
	set *Set
	to  protocols.Endpoint

	recent  []byte // the end of the stream so far
	held    int    // how much of that has not been let out
	work    []byte
	plain   []byte
	origins []int
}

// Tripwire returns the tripwire for one request to an endpoint, or nil if the guest holds no placeholder.
func (s *Set) Tripwire(to protocols.Endpoint) *Tripwire {
	if s.placeholders.empty() {
		return nil
	}
	return &Tripwire{set: s, to: to}
}

// CheckHead looks at all of a request but its body.
func (t *Tripwire) CheckHead(r *protocols.Request, host string) *Trip {
	t.work = slices.Grow(t.work[:0], 256)
	for _, part := range []string{r.Method, r.To.Host, host, r.Path, r.Query} {
		t.work = append(append(t.work, part...), ' ')
	}
	if trip := t.check(t.work, "URL"); trip != nil {
		return trip
	}
	return t.CheckHeader(r.Header)
}

// CheckHeader looks at a header or a trailer.
func (t *Tripwire) CheckHeader(h http.Header) *Trip {
	t.work = t.work[:0]
	for name, values := range h {
		t.work = append(appendLower(t.work, name), ' ')
		for _, v := range values {
			t.work = append(append(t.work, v...), ' ')
		}
	}
	return t.check(t.work, "header")
}

// check looks at bytes as they are, and with percent-encoding and line wrapping undone, once and twice.
func (t *Tripwire) check(b []byte, where string) *Trip {
	trip := t.find(b, where)
	for from := 0; trip == nil; {
		start, end := t.set.placeholders.wrappedRun(b, from)
		from = end
		if start == end {
			break
		}
		t.plain = slices.Grow(t.plain[:0], end-start)
		for run, round := b[start:end], 0; trip == nil && round < 2; round++ {
			run = appendUnescaped(t.plain, run, nil)
			if run == nil {
				break
			}
			trip = t.find(run, where)
		}
	}
	return trip
}

func (t *Tripwire) find(b []byte, where string) *Trip {
	for n, at := t.set.placeholders.find(b, 0); n != nil; n, at = t.set.placeholders.find(b, at+1) {
		if c := t.set.byName[n.credential]; !c.IsFor(t.to) {
			return &Trip{preview(c.Placeholder), c.Name, joinHosts(c.Hosts), t.to, where}
		}
	}
	return nil
}

func joinHosts(hosts []Host) string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.String()
	}
	return strings.Join(names, ",")
}

// Feed takes the next piece of a body, and returns what may be passed on, which is valid until the next
// call. It holds back what looks like the start of a placeholder, unless the piece ends a message.
func (t *Tripwire) Feed(piece []byte, last bool) ([]byte, *Trip) {
	b, from := piece, len(t.recent)-t.held
	if len(t.recent) > 0 {
		t.work = append(append(t.work[:0], t.recent...), piece...)
		b = t.work
	}
	if trip := t.check(b, "body"); trip != nil {
		return nil, trip
	}
	if cap(t.plain) > 128<<10 {
		t.plain = nil // a body's first piece is its largest by far
	}
	window := max(len(b)-3*t.set.placeholders.longest, 0) // enough for a pattern that is all percent-encoded
	safe := len(b)
	if !last {
		safe = max(from, window+t.partialMatchStart(b[window:]))
	}
	t.recent, t.held = append(t.recent[:0], b[window:]...), len(b)-safe
	return b[from:safe], nil
}

// partialMatchStart returns where b ends in the start of a placeholder, or len(b).
func (t *Tripwire) partialMatchStart(b []byte) int {
	foreign := func(n *pattern, _ int) bool { return !t.set.byName[n.credential].IsFor(t.to) }
	at := t.set.placeholders.partialMatchStart(b, foreign)
	whole := b // without an escape that has been cut in two
	if i := bytes.LastIndexAny(b, `%\`); i >= 0 && i >= len(b)-2 {
		whole = b[:i]
	}
	t.origins = t.origins[:0]
	t.plain = appendUnescaped(t.plain[:0], whole, &t.origins)
	if i := t.set.placeholders.partialMatchStart(t.plain, foreign); i < len(t.plain) {
		at = min(at, t.origins[i])
	}
	return at
}

// appendUnescaped appends b to out with %XX decoded and line breaks dropped, those written as "\n" too, and records
// where each byte came from if origins is set. Otherwise it returns nil when there is nothing to undo.
// out may be the start of b.
func appendUnescaped(out, b []byte, origins *[]int) []byte {
	for i := 0; i < len(b); {
		run := i
		for run < len(b) && !startsEscape[b[run]] {
			run++
		}
		if i == 0 && run == len(b) && origins == nil {
			return nil
		}
		before := len(out)
		out = append(out, b[i:run]...)
		switch rest := b[run:]; {
		case len(rest) == 0:
		case rest[0] == '\r' || rest[0] == '\n':
			run++
		case len(rest) > 1 && rest[0] == '\\' && (rest[1] == 'n' || rest[1] == 'r'):
			run += 2
		case len(rest) > 2 && rest[0] == '%' && hexDigit(rest[1]) < 16 && hexDigit(rest[2]) < 16:
			out, run = append(out, hexDigit(rest[1])<<4|hexDigit(rest[2])), run+3
		default:
			out, run = append(out, rest[0]), run+1
		}
		for k := 0; origins != nil && k < len(out)-before; k++ {
			*origins = append(*origins, i+k)
		}
		i = run
	}
	if len(out) == len(b) && origins == nil {
		return nil
	}
	return out
}

var startsEscape = [256]bool{'%': true, '\\': true, '\r': true, '\n': true}

// hexDigit returns a digit's value, or 16.
func hexDigit(c byte) byte {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	}
	return 16
}
