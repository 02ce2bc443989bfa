package policy

import (
	"strings"
	"unicode"
)

// A word is a run of text between spaces. Quotes may stand anywhere in it, and make it a literal.
type word struct {
	text   string
	quoted bool
	at     position
}

// is reports whether the word is a keyword.
func (w word) is(keyword string) bool { return !w.quoted && strings.EqualFold(w.text, keyword) }

// keyword returns the word in lower case, or "" if it is a literal.
func (w word) keyword() string {
	if w.quoted {
		return ""
	}
	return strings.ToLower(w.text)
}

func (w word) String() string {
	if w.quoted {
		return Quote(w.text)
	}
	return w.text
}

var quoteEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `“`, `\“`, `”`, `\”`, `„`, `\„`)

// Quote returns s as a literal of a policy.
func Quote(s string) string { return `"` + quoteEscapes.Replace(s) + `"` }

func quoteIfNeeded(s string) string {
	if s == "" || strings.ContainsAny(s, " \t#") || strings.ContainsFunc(s, isQuote) {
		return Quote(s)
	}
	return s
}

func joinWords(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.String()
	}
	return strings.Join(texts, " ")
}

// isBlank reports whether a character is a space, or invisible.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func isQuote(r rune) bool { return r == '"' || r == '“' || r == '”' || r == '„' }

// splitWords cuts a line into words. It forgives what word processors and chat windows do to text: curly quotes,
// no-break and zero-width spaces, dashes for hyphens, and spaces around a comma.
func splitWords(line string, at position) ([]word, *Problem) {
	var words []word
	var list strings.Builder // the last word, which a comma may carry on
	runes := []rune(line)
	for i := 0; i < len(runes); {
		if runes[i] == '#' {
			break
		}
		if isBlank(runes[i]) {
			i++
			continue
		}
		at.column = i + 1
		w, end, err := readWord(runes, i, at)
		if err != nil {
			return nil, err
		}
		last := len(words) - 1
		continuesList := last >= 0 && (runes[i] == ',' || !words[last].quoted && strings.HasSuffix(words[last].text, ","))
		i = end
		if continuesList {
			list.WriteString(w.text)
			words[last].text = list.String()
		} else {
			words = append(words, w)
			list.Reset()
			list.WriteString(w.text)
		}
	}
	return words, nil
}

func readWord(runes []rune, i int, at position) (w word, end int, err *Problem) {
	var b strings.Builder
	w.at = at
	var opened rune
	for ; i < len(runes) && (opened != 0 || !unicode.IsSpace(runes[i])); i++ {
		r := runes[i]
		switch {
		case opened == 0 && isQuote(r):
			opened = r
			w.quoted = true
			at.column = i + 1
		case opened != 0 && isQuote(r):
			opened = 0
		case opened != 0 && r == '\\' && i+1 < len(runes) && (runes[i+1] == '\\' || isQuote(runes[i+1])):
			i++
			b.WriteRune(runes[i])
		case unicode.IsControl(r) && r != '\t':
			at.column = i + 1
			return w, i, problemAt(at, "a control character (%U) stands here", r)
		case r == '\u00a0':
			b.WriteByte(' ')
		case opened == 0 && unicode.Is(unicode.Cf, r):
		case opened == 0 && '\u2010' <= r && r <= '\u2015':
			b.WriteByte('-')
		default:
			b.WriteRune(r)
		}
	}
	if opened != 0 {
		return w, i, problemAt(at, "this quote is never closed")
	}
	w.text = b.String()
	return w, i, nil
}

// items cuts a comma-separated word into its items, each with its own column.
func (w word) items() []word {
	var items []word
	for item := range strings.SplitSeq(w.text, ",") {
		items = append(items, word{item, w.quoted, w.at})
		w.at.column += len([]rune(item)) + 1
	}
	return items
}
