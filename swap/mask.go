package swap

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/sigv4"
)

// Masked is what stands in a trace for a secret.
const Masked = mask

// maskedName is how the names of fields, parameters and headers end that hold a secret.
const maskedName = `(?:pass(?:word|wd|phrase)?|pwd|secret(?:string|binary)?|token|(?:api|access|private|secret|auth|subscription|customer)[-_]?key(?:[-_]?data)?|` +
	`credentials?|auth(?:orization|entication)?|cookie|signature|assertion|bearer|verifier|session(?:[-_]?id)?)`

// maskedForms have a group for what is kept before the secret.
var maskedForms = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)`),
		regexp.MustCompile(`()(?:eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|vbt(?:-mcp)?_[\w-]{8,})`),
		regexp.MustCompile(`(?i)(` + maskedName + `"\s*:\s*")(?:[^"\\]|\\.)+`),
		regexp.MustCompile(`(?i)(` + maskedName + `\\"\s*:\s*\\")[^"\\]+`), // JSON within JSON
		regexp.MustCompile(`(?i)(<\w*` + maskedName + `>)[^<]+`),
		regexp.MustCompile(`(?i)(` + maskedName + `=|(?:^|[?&])(?:key|sig|code)=)[^&\s"'\\<]+`),
		regexp.MustCompile(`(?i)(` + maskedName + `"\r\n\r\n)[^\r]+`), // a part of a form
		regexp.MustCompile(`(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}`),
		regexp.MustCompile(`(://[^/\s:@"]*:)[^/\s@"]+(@)`),
	}
})

// Mask is Redact for whole headers and bodies. It also hides placeholders and what looks like one, keys,
// and the values of fields whose names say that they are secret.
func (s *Set) Mask(text string) string {
	text = s.vault.Scrub(text)
	for token := range Tokens([]byte(text)) {
		text = strings.ReplaceAll(text, token, publicPrefix(token)+mask)
	}
	for _, form := range maskedForms() {
		text = form.ReplaceAllString(text, "${1}"+mask+"${2}")
	}
	return text
}

var maskedHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(?:` + maskedName + `|-key)2?$`) })

// MaskHeader is Mask for a header's value.
func (s *Set) MaskHeader(name, value string) string {
	if slices.Contains(keyHeaders, name) || maskedHeader().MatchString(name) {
		return mask
	}
	return s.Mask(value)
}

// Scope returns "REGION/SERVICE" of a request's AWS signature, or "" if it has none.
func Scope(r *protocols.Request) (string, error) {
	isSignature := func(value string) bool { return strings.HasPrefix(value, "AWS") }
	if !slices.ContainsFunc(r.Header["Authorization"], isSignature) && r.Query == "" {
		return "", nil
	}
	signature, err := sigv4.Parse(r.Header, r.Query)
	if err != nil || signature == nil {
		return "", err
	}
	return signature.Region + "/" + signature.Service, nil
}
