package swap

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Scrubber replaces real secrets in a stream with their placeholders, however the stream is split.
//
// It holds back the word that a piece ends in, whatever that word is. If it held back only the start of a
// secret, a guest with a slow echo could guess one letter at a time, by watching what gets held.
type Scrubber struct {
	set        *Set
	from       protocols.Endpoint
	secrets    *finder
	keepLength bool
	neverFlush bool
	replaced   []string

	pending []byte // not yet scrubbed
	sent    int    // how much of pending Flush has let out
	work    []byte
	out     []byte
}

// Scrubber returns a scrubber for one stream from an endpoint, or nil if there is no secret to look for.
func (s *Set) Scrubber(from protocols.Endpoint) *Scrubber {
	secrets := s.vault.secretFinder()
	if secrets.empty() {
		return nil
	}
	return &Scrubber{set: s, from: from, secrets: secrets}
}

// KeepLength makes the scrubber cut or pad each placeholder to the length of what it replaces.
func (s *Scrubber) KeepLength() { s.keepLength = true }

// MayResize reports whether a secret differs in length from its placeholder, and whether the stream's source
// is sent such a secret.
func (s *Scrubber) MayResize() (possibly, likely bool) {
	if s.keepLength {
		return false, false
	}
	for _, n := range s.secrets.resizing {
		if s.isSentToSource(n) {
			return true, true
		}
	}
	return len(s.secrets.resizing) > 0, false
}

// isSentToSource reports whether the stream's source is a host that the pattern's secret is sent to.
func (s *Scrubber) isSentToSource(n *pattern) bool {
	if s.set == nil {
		return true // text for the trace or the user, which can come from anywhere
	}
	c := s.set.byName[n.credential]
	return c != nil && c.IsFor(s.from)
}

// find prefers the credential that is sent to the stream's source, whose placeholder may go back there.
func (s *Scrubber) find(b []byte, from int) (*pattern, int) {
	for {
		n, at := s.secrets.find(b, from)
		for duplicate := n; duplicate != nil; duplicate = duplicate.duplicate {
			if s.isSentToSource(duplicate) {
				return duplicate, at
			}
		}
		if n == nil || !n.weak {
			return n, at
		}
		from = at + 1
	}
}

// Replaced returns the credentials whose secrets the scrubber has replaced; "" is one that was only guarded.
func (s *Scrubber) Replaced() []string { return s.replaced }

// Feed takes the next piece of the stream, and returns what may be passed on, which is valid until the
// next call. Nothing is held back after a piece that ends a message.
func (s *Scrubber) Feed(piece []byte, last bool) []byte {
	b := piece
	if len(s.pending) > 0 {
		s.work = append(append(s.work[:0], s.pending...), piece...)
		b = s.work
	}
	if last {
		return s.scrub(b, len(b), len(b))
	}
	// A pattern that starts before the last word is whole. So is one that starts early enough in a long word,
	// and the Base64 digit on each side of it is at hand too.
	held := s.secrets.tail(b, s.secrets.longest+2)
	safe := len(b) - held
	if held == s.secrets.longest+2 {
		return s.scrub(b, safe, safe)
	}
	return s.scrub(b, safe, safe-1)
}

// scrub returns b up to safe, or up to the end of a pattern that starts by lastStart, and keeps the rest pending.
func (s *Scrubber) scrub(b []byte, safe, lastStart int) []byte {
	out, done, scanned := s.out[:0], s.sent, 0
	for {
		n, at := s.find(b, scanned)
		if n == nil || at > lastStart {
			break
		}
		out, done = s.replace(out, b, done, n, at)
		scanned = at + len(n.text)
	}
	safe = max(safe, scanned)
	if end := max(safe, done); scanned == 0 {
		out = b[done:end]
	} else {
		out = append(out, b[done:end]...)
		s.out = out
	}
	s.pending, s.sent = append(s.pending[:0], b[safe:]...), max(done-safe, 0)
	return out
}

// replace appends b[done:] up to the end of a pattern, and returns how far b has then been dealt with.
func (s *Scrubber) replace(out, b []byte, done int, n *pattern, at int) ([]byte, int) {
	if !slices.Contains(s.replaced, n.credential) {
		s.replaced = append(s.replaced, n.credential)
	}
	r, end := n.placeholder, at+len(n.text)
	if s.keepLength {
		r = n.sameLength
	}
	switch gone := done - at; {
	case gone < 0:
		out = append(out, b[done:at]...)
		out[len(out)-1] = flipBits(out[len(out)-1], r.lead)
	case gone <= n.publicLength || s.keepLength:
		r.text = r.text[min(gone, len(r.text)):]
	}
	out = append(out, r.text...)
	if r.trail != 0 && end < len(b) && end >= done {
		return append(out, flipBits(b[end], r.trail)), end + 1
	}
	return out, max(end, done)
}

// NeverFlush is for a stream whose reader has no use for half a word, so that no pause lets any of a secret out.
func (s *Scrubber) NeverFlush() { s.neverFlush = true }

// Holding reports whether the scrubber has bytes that Flush might let out.
func (s *Scrubber) Holding() bool {
	if len(s.pending) <= s.sent {
		return false
	}
	// What ends a line or a JSON value is part of a word if any secret has that character, and its reader is waiting for it.
	return !s.neverFlush || strings.IndexByte("}]\r\n", s.pending[len(s.pending)-1]) >= 0
}

// Flush is for a stream that has gone quiet. It returns what is being held back, but for a start of a secret
// that is too long to be a guess.
func (s *Scrubber) Flush() []byte {
	started := func(n *pattern, matched int) bool {
		return matched >= n.publicLength+unguessable && matched < len(n.text)
	}
	var out []byte
	end, keep := 0, s.secrets.partialMatchStart(s.pending, started)
	for n, at := s.find(s.pending, 0); n != nil && at < keep; n, at = s.find(s.pending, end) {
		end = at + len(n.text)
	}
	if end > 0 {
		out = s.scrub(bytes.Clone(s.pending), end, end-1)
	}
	from := s.sent
	s.sent = max(from, s.secrets.partialMatchStart(s.pending, started))
	return append(out, s.pending[from:s.sent]...)
}

// unguessable is a number of characters of a secret that cannot be found by trying.
const unguessable = 12

// Header scrubs the values of a header or trailer in place, and drops a field that has a secret for a name.
func (s *Scrubber) Header(h http.Header) {
	for name, values := range h {
		for i, v := range values {
			values[i] = s.scrubString(v)
		}
		// net/http has changed the name's letter case, which would hide a secret from the search.
		if s.secrets.findFolded(name) {
			delete(h, name)
		}
	}
}

func (s *Scrubber) scrubString(v string) string {
	if n, _ := s.find([]byte(v), 0); n == nil {
		return v
	}
	whole := Scrubber{set: s.set, from: s.from, secrets: s.secrets, replaced: s.replaced}
	v = string(whole.Feed([]byte(v), true))
	s.replaced = whole.replaced
	return v
}

// Scrub returns text with each real secret replaced by its placeholder.
func (v *Vault) Scrub(text string) string {
	return (&Scrubber{secrets: v.secretFinder()}).scrubString(text)
}
