package text

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestInertJSONDecodesToTheSameValue(t *testing.T) {
	var all []rune
	for r := range rune(unicode.MaxRune + 1) {
		if r < 0x3000 || unicode.Is(unicode.Cf, r) {
			all = append(all, r, '\\')
		}
	}
	encoded, err := json.Marshal(string(all))
	if err != nil {
		t.Fatal(err)
	}
	inert := EscapeControls(encoded)
	var decoded string
	if err := json.Unmarshal(inert, &decoded); err != nil || decoded != string(all) {
		t.Errorf("it decodes to another value; %v", err)
	}
	for _, r := range string(inert) {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			t.Errorf("%U is left", r)
		}
	}
}

func TestInertWriter(t *testing.T) {
	const plain = "a\tb café 日本語 👩\u200d💻 \\n\n"
	in := plain + "\x1b[8m\r\x7f\u009b\x9b\u202e\u2028\U000e0041\xe2\x80."
	want := plain + `\u001b[8m\u000d\u007f\u009b\ufffd\u202e\u2028\udb40\udc41\ufffd\ufffd.`
	for size := 1; size <= len(in); size++ {
		var out strings.Builder
		w := NewEscapingWriter(&out)
		for piece := range slices.Chunk([]byte(in), size) {
			if n, err := w.Write(bytes.Clone(piece)); n != len(piece) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
			}
		}
		if out.String() != want {
			t.Fatalf("in pieces of %d: %q", size, &out)
		}
	}
}
