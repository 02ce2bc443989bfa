package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// FuzzDecode holds that any file becomes clean text or an error, and any text one harmless line.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"\ufeffa\r\nb\r", "\xff\xfea\x00\x00\xd8", "\x00a\x00\r", "caf\xe9\x81", "\x1b[2J\u202e\u009b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		got, err := Decode([]byte(data))
		if err == nil && (!utf8.ValidString(got) || strings.ContainsAny(got, "\r\x00")) {
			t.Errorf("it is decoded as %q", got)
		}
		if got := Printable(data); !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("it is printed as %q", got)
		}
	})
}
