package terminal

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"unicode/utf8"

	"verbot/internal/host/text"
)

// The most bytes that are kept of one sequence. A longer one is dropped.
const (
	maxControl = 256
	maxCommand = 16 << 10
	maxImage   = 8 << 20
)

const (
	substitute       = 0x1a
	del              = 0x7f
	stringTerminator = 0x9c
	// allowedControls lacks ENQ, which asks for the terminal's answerback text, and CAN, with which ZMODEM starts a file transfer.
	allowedControls = "\a\b\t\n\v\f\r\x0e\x0f"
)

type parserState uint8

const (
	inText parserState = iota
	inEscape
	inControl      // after CSI
	inString       // after OSC, DCS, APC, PM, SOS, or GNU screen's ESC k
	inStringEscape // after an ESC in a string
)

// A filter stands between the guest's output and the user's terminal. It parses the stream as ECMA-48 says, and writes
// a new one of whole characters and whole, allowed sequences in their 7-bit form. So the terminal is never in the middle
// of a sequence, and cannot find one that the filter has not seen, however it would have read the original.
type filter struct {
	// singleByte says that the terminal's encoding is not UTF-8.
	singleByte bool
	// sawClipboard says that the guest has tried to use the clipboard.
	sawClipboard bool

	state parserState
	// introducer is the byte that follows ESC in the sequence's 7-bit form, and body is what has come since.
	introducer byte
	body       []byte
	tooLong    bool
	// fromC1 says that the sequence began with a C1 control, which is more often a byte of text in another encoding.
	fromC1 bool

	partial []byte // the start of a character
	out     []byte
}

// localeIsSingleByte reports whether the locale names an encoding other than UTF-8.
func localeIsSingleByte() bool {
	locale := cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG"))
	_, encoding, named := strings.Cut(locale, ".")
	return named && !strings.HasPrefix(strings.ToLower(encoding), "utf")
}

// apply returns what the terminal may be sent for the next piece of output. It is valid until the next call.
func (f *filter) apply(p []byte) []byte {
	f.out = f.out[:0]
	if len(f.partial) > 0 {
		p = append(f.partial, p...)
	}
	if !f.singleByte {
		whole, partial := text.CutPartialRune(p)
		p = whole
		f.partial = bytes.Clone(partial)
	}
	for len(p) > 0 {
		if n := printablePrefix(p); n > 0 && f.state == inText {
			f.out = append(f.out, p[:n]...)
			p = p[n:]
			continue
		}
		r, encoded, size := f.decode(p)
		f.step(r, encoded)
		p = p[size:]
	}
	return f.out
}

func printablePrefix(p []byte) int {
	for i, c := range p {
		if c < ' ' || c >= del {
			return i
		}
	}
	return len(p)
}

var replacement = []byte(string(utf8.RuneError))

// decode returns the first character of p, how to write it, and how many bytes it took.
func (f *filter) decode(p []byte) (r rune, encoded []byte, size int) {
	if f.singleByte || p[0] < 0xa0 { // which includes a C1 control as a single byte
		return rune(p[0]), p[:1], 1
	}
	r, size = utf8.DecodeRune(p)
	if r == utf8.RuneError {
		return r, replacement, size
	}
	return r, p[:size], size
}

func isC1(r rune) bool { return 0x80 <= r && r < 0xa0 }

func (f *filter) step(r rune, encoded []byte) {
	switch {
	case f.state == inString:
		f.stepString(r, encoded)
	case f.state == inStringEscape && r == '\\':
		f.endString(st)
	case f.state == inStringEscape:
		f.abandonString()
		f.begin(inEscape, 0, false)
		f.step(r, encoded)
	case r == escape:
		f.begin(inEscape, 0, false)
	case r == cancel, r == substitute:
		f.state = inText
	case r < ' ', r == del: // it takes effect at once, even within a sequence
		if strings.ContainsRune(allowedControls, r) {
			f.out = append(f.out, byte(r))
		}
	case isC1(r):
		f.state = inText
		f.introduce(byte(r-0x40), true)
	case f.state == inText, r > del:
		f.state = inText
		f.out = append(f.out, encoded...)
	case f.state == inEscape:
		f.stepEscape(byte(r))
	default:
		f.stepControl(byte(r))
	}
}

func (f *filter) begin(state parserState, introducer byte, fromC1 bool) {
	f.state = state
	f.introducer = introducer
	f.fromC1 = fromC1
	f.body, f.tooLong = f.body[:0], false
}

// introduce starts a control sequence or a string, and reports whether c is the introducer of one.
func (f *filter) introduce(c byte, fromC1 bool) bool {
	switch c {
	case '[':
		f.begin(inControl, c, fromC1)
	case ']', 'P', '_', '^', 'X', 'k':
		f.begin(inString, c, fromC1)
	default:
		return false
	}
	return true
}

func (f *filter) collect(limit int, encoded ...byte) {
	if len(f.body)+len(encoded) > limit {
		f.tooLong = true
	}
	if !f.tooLong {
		f.body = append(f.body, encoded...)
	}
}

func (f *filter) stepEscape(c byte) {
	if len(f.body) == 0 && f.introduce(c, false) {
		return
	}
	f.collect(maxControl, c)
	if c < '0' {
		return
	}
	f.state = inText
	if allowedEscape(string(f.body)) {
		f.out = append(append(f.out, escape), f.body...)
	}
}

func (f *filter) stepControl(c byte) {
	f.collect(maxControl, c)
	if c < '@' {
		return
	}
	f.state = inText
	if f.tooLong {
		return
	}
	if allowed := allowedControl(string(f.body)); allowed != "" {
		f.out = append(append(f.out, csi...), allowed...)
	}
}

func (f *filter) stepString(r rune, encoded []byte) {
	switch {
	case r == bell:
		f.endString("\a")
	case r == stringTerminator:
		f.endString(st)
	case r == escape:
		f.state = inStringEscape
	case r == cancel, r == substitute, f.fromC1 && (r == '\r' || r == '\n'):
		f.abandonString()
		f.step(r, encoded)
	case r < ' ', r == del, isC1(r):
	case f.introducer == 'P':
		f.collect(maxImage, encoded...)
	default:
		f.collect(maxCommand, encoded...)
	}
}

// abandonString drops a string that has no terminator. After a C1 control, it was most likely text, and is shown.
func (f *filter) abandonString() {
	f.state = inText
	if f.fromC1 {
		f.out = append(f.out, f.body...)
	}
}

func (f *filter) endString(terminator string) {
	f.state = inText
	body := string(f.body)
	if f.introducer == ']' && usesClipboard(body) {
		f.sawClipboard = true
	}
	if f.tooLong {
		return
	}
	switch f.introducer {
	case ']':
		if allowed := allowedCommand(body); allowed != "" {
			f.out = append(f.out, osc+allowed+terminator...)
		}
	case 'P':
		if allowedDeviceControl(body) {
			f.out = append(f.out, dcs+body+st...)
		}
	}
}
