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

// minRun is how many characters of no width in a row are more than any script or emoji needs.
const minRun = 4

func isTag(r rune) bool { return 0xE0000 <= r && r <= 0xE007F }

func hasNoWidth(r rune) bool {
	return 0x200B <= r && r <= 0x200D || 0x2060 <= r && r <= 0x2064 || r == 0xFEFF || r == 0x180E || r == 0x034F ||
		0xFE00 <= r && r <= 0xFE0F || 0xE0100 <= r && r <= 0xE01EF
}

// untag shows tag characters as the ASCII that they stand for.
func untag(s string) string {
	return strings.Map(func(r rune) rune {
		if isTag(r) {
			return r - 0xE0000
		}
		return r
	}, s)
}

// region matches the tags that follow a black flag in the emoji of a part of a country (Unicode TS 51, annex C).
var region = protocols.LazyRegexp(`^(gb(eng|sct|wls|nir)|(us|ca)[a-z]{2})\x7f$`)

// findHidden looks for text that a model reads and a person does not see.
func findHidden(text string) *finding {
	var order ordering
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case isTag(r):
			size = runOf(text[i:], isTag)
			if !strings.HasSuffix(text[:i], "\U0001F3F4") || !region().MatchString(untag(text[i:i+size])) {
				return &finding{reason: "text hidden in Unicode tag characters", start: i, end: i + size}
			}
		case hasNoWidth(r):
			size = runOf(text[i:], hasNoWidth)
			if utf8.RuneCountInString(text[i:i+size]) >= minRun {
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

func runOf(s string, in func(rune) bool) int { return len(s) - len(strings.TrimLeftFunc(s, in)) }

// The controls of Unicode's bidirectional algorithm (UAX 9).
const (
	lre, rle, pdf, lro, rlo = 0x202A, 0x202B, 0x202C, 0x202D, 0x202E
	lri, rli, fsi, pdi      = 0x2066, 0x2067, 0x2068, 0x2069
)

// An ordering follows the bidirectional controls of a line. Right-to-left text uses them all the time, and other text
// wraps names and numbers in them. What misleads is one that turns letters round, or reorders a line that has no need of it.
type ordering struct {
	open []rune
	// start is where the line's first control is, if one has been seen.
	start int
	seen  bool
	// reverses says that a control is right-to-left, and latin that a control holds letters which are not.
	reverses, latin bool
	// rightToLeft says that the line has letters of such a script.
	rightToLeft bool
}

func (o *ordering) misleads(r rune, at int) bool {
	switch r {
	case '\n':
		misleads := !o.rightToLeft && o.latin && (o.reverses || o.open != nil)
		*o = ordering{start: o.start}
		return misleads
	case lre, rle, lro, rlo, lri, rli, fsi:
		if !o.seen {
			o.start, o.seen = at, true
		}
		o.open, o.reverses = append(o.open, r), o.reverses || r == rle || r == rli || r == rlo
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

func (o *ordering) finding(end int) *finding {
	return &finding{reason: "bidirectional controls that reorder text", start: o.start, end: end}
}
