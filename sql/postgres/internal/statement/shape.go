package statement

import "strings"

// A span is where a literal stands in a text.
type span struct{ start, end int }

// In a shape, a zero byte and one of these stand for a literal. The scanner gives the same token for all of one kind.
const (
	integer = 'i'
	decimal = 'd'
	quoted  = 'q'
)

// shapeOf appends to shape a text that has no zero byte, with its plain literals left out, and to literals where those
// stood. It gives up at whatever could hide or change a quote: a comment, a backslash, a dollar quote or a prefix.
func shapeOf(text string, shape []byte, literals []span) (_ []byte, _ []span, ok bool) {
	if strings.Contains(text, `\`) {
		return nil, nil, false
	}
	for start, end := 0, 0; start < len(text); start = end {
		var kind byte
		c, rest := text[start], text[start:]
		switch {
		case c == '\'' || c == '"':
			n := quoteLength(rest)
			if n == 0 || start > 0 && (isWordy(text[start-1]) && text[start-1] != '.' || text[start-1] == '&') {
				return nil, nil, false
			}
			end += n
			if c == '\'' {
				kind = quoted
			}
		case isWordy(c):
			for end < len(text) && isWordy(text[end]) {
				end++
			}
			word := text[start:end]
			if strings.Contains(word, "$") && (c != '$' || !isDigits(word[1:])) {
				return nil, nil, false
			}
			kind = kindOfNumber(word)
		case strings.HasPrefix(rest, "--"), strings.HasPrefix(rest, "/*"):
			return nil, nil, false
		default:
			end++
		}
		if kind == 0 {
			shape = append(shape, text[start:end]...)
		} else {
			shape, literals = append(shape, 0, kind), append(literals, span{start, end})
		}
	}
	return shape, literals, true
}

// quoteLength measures what starts with a quote, in which that quote is written twice. It is 0 if there is no end.
func quoteLength(text string) int {
	for n := 1; ; n++ {
		i := strings.IndexByte(text[n:], text[0])
		if i < 0 {
			return 0
		}
		n += i + 1
		if n == len(text) || text[n] != text[0] {
			return n
		}
	}
}

// kindOfNumber returns 0 for a word that is not plainly one.
func kindOfNumber(word string) byte {
	const largest = "2147483647" // of the integers; the scanner takes a larger one for a decimal
	if word[0] > '9' {
		return 0
	}
	switch whole, fraction, hasPoint := strings.Cut(word, "."); {
	case !isDigits(whole), hasPoint && !isDigits(fraction):
		return 0
	case hasPoint:
		return decimal
	}
	digits := strings.TrimLeft(word, "0")
	if len(digits) > len(largest) || len(digits) == len(largest) && digits > largest {
		return decimal
	}
	return integer
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isWordy reports whether a byte may be a part of a name, a number or a parameter.
func isWordy(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c >= 0x80 || c == '_' || c == '$' || c == '.'
}
