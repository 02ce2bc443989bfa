package swap

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
)

// A pattern is a value in one of the forms in which it may travel.
type pattern struct {
	text       []byte
	credential string
	// placeholder is what replaces it, in the same form. sameLength is that for a placeholder cut or padded to the
	// value's length, for messages whose length has been announced.
	placeholder, sameLength replacement
	// publicLength is how many bytes at the start of text give nothing away.
	publicLength int
	// weak marks a pattern that ordinary text may hold by chance, or share with it: a short secret, or a
	// part of one. It counts only from the hosts that the secret is sent to.
	weak bool
	// duplicate is the next pattern with the same text: two credentials may have one secret.
	duplicate *pattern
}

// A replacement takes a pattern's place. In Base64, the digit on each side of the pattern holds a few bits of
// the value, which are flipped to those of the placeholder.
type replacement struct {
	text        []byte
	lead, trail byte
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// escapes are the ways in which text is written inside other text.
var escapes = []func(string) string{
	func(s string) string { return s },
	url.QueryEscape,
	url.PathEscape,
	func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "%2F", "/") }, // Python's quote
	// A URL within a URL, as in a redirect to a login page.
	func(s string) string { return url.QueryEscape(url.QueryEscape(s)) },
	func(s string) string { return url.QueryEscape(url.PathEscape(s)) },
	func(s string) string { return html.EscapeString(url.PathEscape(s)) },
	jsonEscape,
	func(s string) string { return strings.ReplaceAll(jsonEscape(s), "/", `\/`) }, // PHP's JSON
	escapeAs("+/=", "%%%02x"),
	escapeAs("=", `\u%04x`), // Gson
	escapeAs("+", `\u%04X`), // .NET
	escapeAs("+", "&#%d;"),  // html/template
}

func escapeAs(characters, format string) func(string) string {
	var pairs []string
	for _, c := range characters {
		pairs = append(pairs, string(c), fmt.Sprintf(format, c))
	}
	return strings.NewReplacer(pairs...).Replace
}

func jsonEscape(s string) string {
	quoted, _ := json.Marshal(s) // a string always marshals
	return string(quoted[1 : len(quoted)-1])
}

func lowerHexOf(s string) string { return hex.EncodeToString([]byte(s)) }

func upperHexOf(s string) string { return strings.ToUpper(lowerHexOf(s)) }

var urlSafe = strings.NewReplacer("+", "-", "/", "_").Replace

// patternsOf returns a pattern for each form of a value: plain, escaped, in hex, and in Base64 at each alignment.
func patternsOf(value, placeholder, credential string) []pattern {
	return patternsWithEscapes(escapes, value, placeholder, credential)
}

func patternsWithEscapes(escapes []func(string) string, value, placeholder, credential string) []pattern {
	var patterns []pattern
	seen := map[string]bool{}
	add := func(encode func(string) string, text string, placeholder, sameLength replacement) {
		text = encode(text)
		if seen[text] || len(text) < MinSecretLength {
			return
		}
		seen[text] = true
		placeholder.text = []byte(encode(string(placeholder.text)))
		sameLength.text = []byte(padOrCut(encode(string(sameLength.text)), len(text), 'x'))
		n := pattern{text: []byte(text), credential: credential, placeholder: placeholder, sameLength: sameLength}
		for n.publicLength < min(len(text), len(placeholder.text)) && text[n.publicLength] == placeholder.text[n.publicLength] {
			n.publicLength++
		}
		patterns = append(patterns, n)
	}
	sameLength := padOrCut(placeholder, len(value), ' ')
	for _, encode := range append([]func(string) string{lowerHexOf, upperHexOf}, escapes...) {
		add(encode, value, replacement{text: []byte(placeholder)}, replacement{text: []byte(sameLength)})
	}
	// Padded to the value's length modulo three, a placeholder leaves the Base64 after it as it is.
	aligned := placeholder + strings.Repeat(" ", ((len(value)-len(placeholder))%3+3)%3)
	for offset := range 3 {
		core := base64Core(value, offset)
		against := func(other string) replacement {
			r := base64Core(other, offset)
			return replacement{r.text, r.lead ^ core.lead, r.trail ^ core.trail}
		}
		for _, encode := range append([]func(string) string{escapes[0], urlSafe}, escapes[1:]...) {
			add(encode, string(core.text), against(aligned), against(sameLength))
		}
	}
	return patterns
}

const (
	// WeakSecretLength is the length below which a secret, such as "test", would match too much ordinary text.
	WeakSecretLength = 10
	partSize         = 16
)

// secretPatterns adds a pattern for each part of each form, which still catches most of a secret that has been
// cut short, wrapped into lines, or escaped in a way that is not listed.
func secretPatterns(value, placeholder, credential string) []pattern {
	patterns := patternsOf(value, placeholder, credential)
	if len(value) < WeakSecretLength {
		for i := range patterns {
			patterns[i].weak = credential != ""
		}
		return patterns
	}
	if IsJWT(value) { // only its signature is its own
		signature := value[strings.LastIndexByte(value, '.')+1:]
		if len(signature) < 2*partSize {
			return patterns
		}
		return append(patterns, partPatterns(patternsOf(signature, placeholder[len(placeholder)-min(len(placeholder), len(signature)):],
			credential))...)
	}
	return append(patterns, partPatterns(patterns)...)
}

func partPatterns(whole []pattern) []pattern {
	var all []pattern
	for _, n := range whole {
		for from := n.publicLength; from+partSize <= len(n.text); {
			to := from + partSize
			if len(n.text)-to < partSize {
				to = len(n.text)
			}
			r := replacement{text: n.sameLength.text[from:to]}
			all = append(all, pattern{text: n.text[from:to], credential: n.credential, placeholder: r, sameLength: r, weak: true})
			from = to
		}
	}
	return all
}

// base64Core returns the digits that a value alone determines when it starts offset bytes into a group of
// three, and its bits of the digits on each side.
func base64Core(value string, offset int) replacement {
	text := base64.RawStdEncoding.AppendEncode(nil, append(make([]byte, offset), value...))
	var core replacement
	if offset > 0 {
		core.lead, text = byte(strings.IndexByte(base64Digits, text[offset])), text[offset+1:]
	}
	if last := len(text) - 1; (offset+len(value))%3 != 0 {
		core.trail, text = byte(strings.IndexByte(base64Digits, text[last])), text[:last]
	}
	core.text = text
	return core
}

// flipBits returns a Base64 digit with some bits flipped, and any other byte as it is.
func flipBits(digit, bits byte) byte {
	alphabet := base64Digits
	if digit == '-' || digit == '_' {
		alphabet = urlSafe(alphabet)
	}
	if i := strings.IndexByte(alphabet, digit); i >= 0 {
		return alphabet[byte(i)^bits]
	}
	return digit
}

func padOrCut(s string, length int, pad byte) string {
	return s[:min(len(s), length)] + strings.Repeat(string(pad), max(length-len(s), 0))
}
