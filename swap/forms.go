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

// A needle is a value in one of the forms in which it may travel.
type needle struct {
	text       []byte
	credential string
	// standIn is what replaces it, in the same form. fitted is that for a stand-in cut or padded to the
	// value's length, for messages whose length has been announced.
	standIn, fitted replacement
	// public is how many bytes at the start of text give nothing away.
	public int
	// weak marks a needle that ordinary text may hold by chance, or share with it: a short secret, or a
	// part of one. It counts only from the hosts that the secret is sent to.
	weak bool
	// twin is the next needle with the same text: two credentials may have one secret.
	twin *needle
}

// A replacement takes a needle's place. In Base64, the digit on each side of the needle holds a few bits of
// the value, which are flipped to those of the stand-in.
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

// forms returns a needle for each form of a value: plain, escaped, in hex, and in Base64 at each alignment.
func forms(value, standIn, credential string) []needle {
	return formsBy(escapes, value, standIn, credential)
}

func formsBy(escapes []func(string) string, value, standIn, credential string) []needle {
	var needles []needle
	seen := map[string]bool{}
	add := func(encode func(string) string, text string, standIn, fitted replacement) {
		text = encode(text)
		if seen[text] || len(text) < MinSecretLength {
			return
		}
		seen[text] = true
		standIn.text = []byte(encode(string(standIn.text)))
		fitted.text = []byte(fit(encode(string(fitted.text)), len(text), 'x'))
		n := needle{text: []byte(text), credential: credential, standIn: standIn, fitted: fitted}
		for n.public < min(len(text), len(standIn.text)) && text[n.public] == standIn.text[n.public] {
			n.public++
		}
		needles = append(needles, n)
	}
	fitted := fit(standIn, len(value), ' ')
	for _, encode := range append([]func(string) string{lowerHexOf, upperHexOf}, escapes...) {
		add(encode, value, replacement{text: []byte(standIn)}, replacement{text: []byte(fitted)})
	}
	// Padded to the value's length modulo three, a stand-in leaves the Base64 after it as it is.
	aligned := standIn + strings.Repeat(" ", ((len(value)-len(standIn))%3+3)%3)
	for offset := range 3 {
		core := base64Core(value, offset)
		against := func(other string) replacement {
			r := base64Core(other, offset)
			return replacement{r.text, r.lead ^ core.lead, r.trail ^ core.trail}
		}
		for _, encode := range append([]func(string) string{escapes[0], urlSafe}, escapes[1:]...) {
			add(encode, string(core.text), against(aligned), against(fitted))
		}
	}
	return needles
}

const (
	// WeakSecretLength is the length below which a secret, such as "test", would match too much ordinary text.
	WeakSecretLength = 10
	partSize         = 16
)

// secretForms adds a needle for each part of each form, which still catches most of a secret that has been
// cut short, wrapped into lines, or escaped in a way that is not listed.
func secretForms(value, standIn, credential string) []needle {
	needles := forms(value, standIn, credential)
	if len(value) < WeakSecretLength {
		for i := range needles {
			needles[i].weak = credential != ""
		}
		return needles
	}
	if IsJWT(value) { // only its signature is its own
		signature := value[strings.LastIndexByte(value, '.')+1:]
		if len(signature) < 2*partSize {
			return needles
		}
		return append(needles, parts(forms(signature, standIn[len(standIn)-min(len(standIn), len(signature)):], credential))...)
	}
	return append(needles, parts(needles)...)
}

func parts(whole []needle) []needle {
	var all []needle
	for _, n := range whole {
		for from := n.public; from+partSize <= len(n.text); {
			to := from + partSize
			if len(n.text)-to < partSize {
				to = len(n.text)
			}
			r := replacement{text: n.fitted.text[from:to]}
			all = append(all, needle{text: n.text[from:to], credential: n.credential, standIn: r, fitted: r, weak: true})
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

// flip returns a Base64 digit with some bits flipped, and any other byte as it is.
func flip(digit, bits byte) byte {
	alphabet := base64Digits
	if digit == '-' || digit == '_' {
		alphabet = urlSafe(alphabet)
	}
	if i := strings.IndexByte(alphabet, digit); i >= 0 {
		return alphabet[byte(i)^bits]
	}
	return digit
}

func fit(s string, length int, pad byte) string {
	return s[:min(len(s), length)] + strings.Repeat(string(pad), max(length-len(s), 0))
}
