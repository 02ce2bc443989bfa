package swap

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// A Leak is a token in a request that verbot did not issue: the guest has a real secret from somewhere.
type Leak struct {
	Where string
	// Preview has the token's public prefix, its length and a short hash, and nothing else of it.
	Preview string
}

const maxLeaks = 8 // for one request

// Leaks returns the bearer-like tokens in a request that are not placeholders.
func (s *Set) Leaks(r *protocols.Request) []Leak {
	var leaks []Leak
	var seen []string
	report := func(where, token string) {
		n, _ := s.placeholders.find([]byte(token), 0)
		if n == nil && len(leaks) < maxLeaks && !slices.Contains(seen, token) {
			seen, leaks = append(seen, token), append(leaks, Leak{where, previewToken(token)})
		}
	}
	for _, name := range keyHeaders {
		for _, value := range r.Header[name] {
			scheme, token := CutScheme(value)
			if user, password, ok := CutBasic(scheme, token); ok {
				token = password
				if looksLikeToken(user) {
					token = user
				}
			}
			if len(token) >= 8 {
				report("header "+name, token)
			}
		}
	}
	for name, value := range Params(r) {
		if len(value) >= 8 && isKeyParam(name, value) && (name != "client_secret" || !s.isTokenEndpoint(r)) {
			report("parameter "+shownName(name), value)
		}
	}
	search := func(where string, b []byte) {
		for token := range Tokens(b) {
			report(where, token)
		}
		n, _ := s.vault.secretFinder().find(b, 0)
		if n != nil && !n.weak && n.credential != "" && len(leaks) == 0 {
			leaks = append(leaks, Leak{where, "the real value of credential " + n.credential})
		}
	}
	search("URL", []byte(r.Path+"?"+r.Query))
	for _, values := range r.Header {
		for _, value := range values {
			search("header", []byte(value))
		}
	}
	search("body", r.Body)
	return leaks
}

// isTokenEndpoint reports whether a request is to that of an OAuth credential. The client_secret that an installed
// program sends there is the same in every copy.
func (s *Set) isTokenEndpoint(r *protocols.Request) bool {
	return slices.ContainsFunc(s.issuedFor(r.To), func(c *Issued) bool {
		return c.Kind == OAuth && c.signIn().host().Matches(r.To) && r.Path == c.signIn().TokenURL.EscapedPath()
	})
}

func previewToken(token string) string {
	prefix := ""
	if hasIssuer(token) {
		prefix = publicPrefix(token)
	}
	// Two bytes tell tokens apart, and are too few to test a guessed password against.
	sum := sha256.Sum256([]byte(token))
	return fmt.Sprintf("%s... (%d characters, #%x)", prefix, len(token), sum[:2])
}

var issuerFinder = sync.OnceValue(func() *finder {
	patterns := make([]pattern, len(issuerPrefixes))
	for i, prefix := range issuerPrefixes {
		patterns[i].text = []byte(prefix)
	}
	return newFinder(patterns)
})

// Tokens yields what looks like the token of a well-known service in b.
func Tokens(b []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		inWord := func(i int) bool { return i >= 0 && i < len(b) && strings.IndexByte(Alphanumeric+"_-", b[i]) >= 0 }
		for n, at := issuerFinder().find(b, 0); n != nil; n, at = issuerFinder().find(b, at) {
			start := at
			for at += len(n.text); inWord(at); {
				at++
			}
			token := string(b[start:at])
			if !inWord(start-1) && hasIssuer(token) && !yield(token) {
				return
			}
		}
	}
}

// hasIssuer reports whether s is a known prefix and then random characters, unlike npm_config_registry.
func hasIssuer(s string) bool {
	i := slices.IndexFunc(issuerPrefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
	if i < 0 {
		return false
	}
	rest := s[len(issuerPrefixes[i]):]
	if len(rest) >= 20 && isRandom(rest) { // however many hyphens it has
		return true
	}
	for run := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '_' || r == '-' }) {
		if len(run) >= 16 {
			return true
		}
	}
	return false
}

// looksLikeToken tells a token from a user name, or from a filler such as "x-oauth-basic".
func looksLikeToken(s string) bool {
	return hasIssuer(s) || IsJWT(s) || len(s) >= 32 && strings.Trim(s, Alphanumeric+"_-+/=") == "" && strings.ContainsAny(s, digits)
}

// Redact returns text that is safe for a trace: it has no secret that the vault holds, and nothing that looks
// like a well-known service's token.
func (s *Set) Redact(text string) string {
	text = s.vault.Scrub(text)
	for token := range Tokens([]byte(text)) {
		if n, _ := s.placeholders.find([]byte(token), 0); n == nil {
			text = strings.ReplaceAll(text, token, publicPrefix(token)+mask)
		}
	}
	return text
}
