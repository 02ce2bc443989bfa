package swap

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// Masked is what stands in a trace for a secret.
const Masked = mask

// maskedName is how the names of fields, parameters and headers end that hold a secret.
const maskedName = `(?:pass(?:word|wd|phrase)?|pwd|secret(?:string|binary)?|token|(?:api|access|private|secret|auth|subscription|` +
	`customer)[-_]?key(?:[-_]?data)?|credentials?|auth(?:orization|entication)?|cookie|signature|assertion|bearer|verifier|` +
	`session(?:[-_]?id)?)`

// A maskedForm matches from one of its starts on, and has a group for the secret. Looking for the starts first
// is many times quicker than a search by the expression.
type maskedForm struct {
	starts []string // in lower case
	*regexp.Regexp
}

var maskedForms = sync.OnceValue(func() []maskedForm {
	form := func(starts, expression string) maskedForm {
		return maskedForm{strings.Fields(starts), regexp.MustCompile(`^(?:` + expression + `)`)}
	}
	// A value in JSON, in JSON within JSON, in XML, in a form, and in a part of one.
	const value = `(?:"\s*:\s*"((?:[^"\\]|\\.)+)|\\"\s*:\s*\\"([^"\\]+)|>([^<\s][^<]*)|=([^&\s"'\\<]+)|"\r\n\r\n([^\r]+))`
	return []maskedForm{
		form("pass pwd secret token api access private auth subscription customer credential cookie signature assertion bearer "+
			"verifier session",
			`(?i)`+maskedName+value),
		form("key= sig= code=", `\w+=([^&\s"'\\<]+)`),
		form("-----begin", `(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$))`),
		form("eyj vbt", `(eyJ[\w.-]{16,}|vbt(?:-mcp)?_[\w-]{8,})`),
		form("bearer basic", `(?:Bearer|Basic) ([\w.~+/=-]{12,})`),
		form("://", `://[^/\s:@"]*:([^/\s@"]+)@`),
	}
})

// secrets yields where those of the form start and end. lower is the text with its ASCII in lower case.
func (f maskedForm) secrets(text, lower string) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for _, start := range f.starts {
			for at := 0; ; {
				next := strings.Index(lower[at:], start)
				if next < 0 {
					break
				}
				at += next
				groups := f.FindStringSubmatchIndex(text[at:])
				if groups == nil {
					at += len(start)
					continue
				}
				from := 2 + slices.IndexFunc(groups[2:], func(i int) bool { return i >= 0 }) // the one group that has matched
				if !yield(at+groups[from], at+groups[from+1]) {
					return
				}
				at += groups[1]
			}
		}
	}
}

// Mask is Redact for whole headers and bodies. It also hides placeholders and what looks like one, keys,
// and the values of fields whose names say that they are secret.
func (s *Set) Mask(text string) string {
	text = s.vault.Scrub(text)
	for token := range Tokens([]byte(text)) {
		text = strings.ReplaceAll(text, token, publicPrefix(token)+mask)
	}
	var spans [][2]int
	lower := string(appendLower(make([]byte, 0, len(text)), text))
	for _, form := range maskedForms() {
		for from, to := range form.secrets(text, lower) {
			spans = append(spans, [2]int{from, to})
		}
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var out strings.Builder
	done := 0
	for _, span := range spans {
		if span[0] >= done {
			out.WriteString(text[done:span[0]] + mask)
		}
		done = max(done, span[1])
	}
	return out.String() + text[done:]
}

var maskedHeader = protocols.LazyRegexp(`(?i)(?:` + maskedName + `|-key)2?$`)

// MaskHeader is Mask for a header's value.
func (s *Set) MaskHeader(name, value string) string {
	if isKeyHeader(name, nil) || maskedHeader().MatchString(name) {
		return mask
	}
	return s.Mask(value)
}
