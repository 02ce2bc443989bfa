package text

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// EscapeControls escapes each character that could steer a terminal, or reorder, hide or break a line: control characters other
// than tab and line feed, formatting characters, line and paragraph separators, and bytes that are not UTF-8.
// The escapes are JSON's, so JSON decodes to the same value afterwards. Text that needs none is returned as it is.
func EscapeControls(text []byte) []byte {
	var escaped []byte
	for {
		at := bytes.IndexFunc(text, needsEscape)
		if at < 0 && escaped == nil {
			return text
		}
		if at < 0 {
			return append(escaped, text...)
		}
		r, size := utf8.DecodeRune(text[at:])
		escaped = append(escaped, text[:at]...)
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
		text = text[at+size:]
	}
}

func needsEscape(r rune) bool {
	switch {
	case ' ' <= r && r <= '~', r == '\t', r == '\n':
		return false
	case unicode.Is(unicode.Join_Control, r): // part of the spelling of Persian words and of emoji
		return false
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// NewEscapingWriter returns a writer that escapes control characters in all that it is given. A character may be split across writes.
func NewEscapingWriter(w io.Writer) io.Writer { return &escapingWriter{to: w} }

type escapingWriter struct {
	to io.Writer

	mu      sync.Mutex
	partial []byte // the start of a character
}

func (w *escapingWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	whole, partial := CutPartialRune(append(w.partial, p...))
	w.partial = bytes.Clone(partial)
	if _, err := w.to.Write(EscapeControls(whole)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CutPartialRune splits off the end of p if that is the start of a UTF-8 character whose other bytes have yet to come.
func CutPartialRune(p []byte) (whole, partial []byte) {
	for i := max(0, len(p)-utf8.UTFMax+1); i < len(p); i++ {
		if !utf8.FullRune(p[i:]) {
			return p[:i], p[i:]
		}
	}
	return p, nil
}
