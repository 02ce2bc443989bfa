package terminal

import "bytes"

const (
	bell   = 0x07
	cancel = 0x18
	escape = 0x1b

	csi = "\x1b["
	osc = "\x1b]"
	dcs = "\x1bP"
	st  = "\x1b\\"

	maxSequence = 64 << 10
)

// A scanner splits a terminal's stream into text and control sequences (ECMA-48), which may span reads.
type scanner struct {
	// partial is the sequence that has begun and not ended.
	partial []byte
}

// scan calls each with every run of text, and every sequence that ends in p.
func (s *scanner) scan(p []byte, each func(token []byte, isSequence bool)) {
	for len(p) > 0 {
		if len(s.partial) == 0 {
			plain, _, _ := bytes.Cut(p, []byte{escape})
			p = p[len(plain):]
			if len(plain) > 0 {
				each(plain, false)
				continue
			}
		}
		if s.add(p[0]) {
			each(s.partial, true)
			s.partial = s.partial[:0]
		}
		p = p[1:]
	}
}

// add reports whether a byte ends the sequence.
func (s *scanner) add(c byte) bool {
	n := len(s.partial)
	inString := n >= 2 && bytes.IndexByte([]byte("]PX^_"), s.partial[1]) >= 0
	afterEscape := n > 0 && s.partial[n-1] == escape
	switch {
	case inString && afterEscape && c != '\\': // the escape has begun another sequence
		s.partial = append(s.partial[:0], escape)
		return s.add(c)
	case c == escape && !inString:
		s.partial = append(s.partial[:0], c)
		return false
	}
	s.partial = append(s.partial[:min(n, maxSequence)], c)
	switch {
	case c == cancel:
		return true
	case inString:
		return c == bell || afterEscape
	case n == 1:
		return c >= '0' && bytes.IndexByte([]byte("[]PX^_"), c) < 0
	case s.partial[1] == '[':
		return c >= '@'
	}
	return c >= '0'
}

// splitControl takes a sequence that starts with ESC [ apart. Its final byte is 0 for any other.
func splitControl(sequence []byte) (params string, final byte) {
	if len(sequence) < 3 || sequence[1] != '[' {
		return "", 0
	}
	return string(sequence[2 : len(sequence)-1]), sequence[len(sequence)-1]
}
