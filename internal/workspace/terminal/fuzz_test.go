package terminal

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

// FuzzScanner holds that the split of a stream into reads changes nothing, that no escape passes as text,
// and that nothing which comes in one read with an escape answers a question.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{"a\x1b[?1049h\x1b[1mb\x1b]52;c;?\ay\r", "\x1bP$q\x1b\x1b[6n\x1b(B\x18", "\x1b[200~y\r\x1b[201~\x1b"} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		read := func(size int) (seen []byte) {
			var s screen
			var tokens scanner
			for piece := range slices.Chunk(stream, size) {
				s.track(piece)
				tokens.scan(piece, func(token []byte, isSequence bool) {
					if isSequence {
						token = slices.Concat([]byte("<"), token, []byte(">"))
					} else if bytes.IndexByte(token, escape) >= 0 {
						t.Errorf("%q passes as text", token)
					}
					seen = append(seen, token...)
				})
			}
			return append(seen, s.endOverlay()...)
		}
		whole, split := read(len(stream)+1), read(int(size)+1)
		if !bytes.Equal(whole, split) {
			t.Errorf("whole, it is %q; split, %q", whole, split)
		}
		var c keyReader
		c.reset("yn", time.Time{})
		answer, _ := c.read(stream, time.Time{}.Add(time.Hour))
		if answer > ctrlC && bytes.IndexByte(stream, escape) >= 0 {
			t.Errorf("it answers %q", answer)
		}
	})
}
