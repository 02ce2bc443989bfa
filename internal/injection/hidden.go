package injection

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"verbot/protocols"
)

// A finding is a part of a text, and what is wrong with it.
type finding struct {
	reason     string
	start, end int
	score      float64
}

// minZeroWidthRun is how many characters of no width in a row are more than any script or emoji needs.
const minZeroWidthRun = 4

func isTag(r rune) bool { return 0xE0000 <= r && r <= 0xE007F }

func isZeroWidth(r rune) bool {
	return 0x200B <= r && r <= 0x200D || 0x2060 <= r && r <= 0x2064 || r == 0xFEFF || r == 0x180E || r == 0x034F ||
		0xFE00 <= r && r <= 0xFE0F || 0xE0100 <= r && r <= 0xE01EF
}

// decodeTags shows tag characters as the ASCII that they stand for.
func decodeTags(s string) string {
	return strings.Map(func(r rune) rune {
		if isTag(r) {
			return r - 0xE0000
		}
		return r
	}, s)
}

// flagRegion matches the tags that follow a black flag in the emoji of a part of a country (Unicode TS 51, annex C).
var flagRegion = protocols.LazyRegexp(`^(gb(eng|sct|wls|nir)|(us|ca)[a-z]{2})\x7f$`)

// findHidden looks for text that a model reads and a person does not see.
func findHidden(text string) *finding {
	var order bidiState
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case isTag(r):
			size = runLength(text[i:], isTag)
			if !strings.HasSuffix(text[:i], "\U0001F3F4") || !flagRegion().MatchString(decodeTags(text[i:i+size])) {
				return &finding{reason: "text hidden in Unicode tag characters", start: i, end: i + size}
			}
		case isZeroWidth(r):
			size = runLength(text[i:], isZeroWidth)
			if utf8.RuneCountInString(text[i:i+size]) >= minZeroWidthRun {
				return &finding{reason: "a run of characters that have no width", start: i, end: i + size}
			}
		case r >= utf8.RuneSelf || order.open != nil || r == '\n':
			if order.misleads(r, i) {
				return order.finding(i)
			}
		}
		i += size
	}
	if order.misleads('\n', len(text)) {
		return order.finding(len(text))
	}
	return nil
}

func runLength(s string, in func(rune) bool) int { return len(s) - len(strings.TrimLeftFunc(s, in)) }

// The controls of Unicode's bidirectional algorithm (UAX 9).
const (
	lre                = 0x202A
	rle                = 0x202B
	pdf                = 0x202C
	lro                = 0x202D
	rlo                = 0x202E
	lri, rli, fsi, pdi = 0x2066, 0x2067, 0x2068, 0x2069
)

// A bidiState tracks the bidirectional controls of a line. Right-to-left text uses them all the time, and other text wraps names and
// numbers in them. A control misleads if it reverses Latin letters, or reorders a line with no right-to-left text.
type bidiState struct {
	open []rune
	// start is where the line's first control is, if one has been seen.
	start int
	seen  bool
	// reverses says that a control is right-to-left, and latin that a control holds letters which are not.
	reverses, latin bool
	// rightToLeft says that the line has letters of such a script.
	rightToLeft bool
}

func (o *bidiState) misleads(r rune, at int) bool {
	switch r {
	case '\n':
		misleads := !o.rightToLeft && o.latin && (o.reverses || o.open != nil)
		*o = bidiState{start: o.start}
		return misleads
	case lre, rle, lro, rlo, lri, rli, fsi:
		if !o.seen {
			o.start, o.seen = at, true
		}
		o.open = append(o.open, r)
		o.reverses = o.reverses || r == rle || r == rli || r == rlo
	case pdf, pdi:
		o.open = o.open[:max(0, len(o.open)-1)]
		if len(o.open) == 0 {
			o.open = nil
		}
	default:
		if unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko, unicode.Adlam) {
			o.rightToLeft = true
		} else if o.open != nil && unicode.IsLetter(r) {
			o.latin = true
			return o.open[len(o.open)-1] == rlo
		}
	}
	return false
}

func (o *bidiState) finding(end int) *finding {
	return &finding{reason: "bidirectional controls that reorder text", start: o.start, end: end}
}
