package secrets

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/swap"
)

const mask = "REMOVED-BY-VERBOT"

type shapes struct{ word, run, uuid, signed, introduced, given, user *regexp.Regexp }

var compiledShapes = sync.OnceValue(func() shapes {
	return shapes{
		word:   regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`),
		run:    regexp.MustCompile(`[A-Za-z0-9+]{16,}`),
		uuid:   regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`),
		signed: regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}`),
		given:  regexp.MustCompile(`(?:^|[\s(?&;"'])([\w-]+)=["']?([^\s"'&;)]+)|(?:^|\s)(--[\w-]+) +["']?([^\s"'&;)-][^\s"'&;)]*)`),
		user:   regexp.MustCompile(`\s(?:-u|--user) *["']?[^\s:$]+:[^\s$*\d]|https?://[^\s/@$]+@`),
		introduced: regexp.MustCompile(`(?i)(?:bearer|--?[\w-]*(?:token|key|secret|password)) +["']?([\w.+/=~-]{12,})|[?&](?:key|sig|` +
			`signature|auth|code)=([\w.%+/=~-]+)`),
	}
})

// Mask returns prose or code with what is plainly a secret replaced: a well-known service's token, a password in
// a URL, and a value that is called a secret and looks like one.
func Mask(content string) string {
	found := slices.Collect(swap.Tokens([]byte(content)))
	found = append(found, compiledShapes().signed.FindAllString(content, -1)...)
	for _, m := range compiled().assignment.FindAllStringSubmatch(content, -1) {
		if value := strings.TrimRight(m[2], "`,;.)"); isLiteral(value) {
			found = append(found, value)
		}
	}
	for _, m := range compiledShapes().introduced.FindAllStringSubmatch(content, -1) {
		if isLiteral(m[1] + m[2]) {
			found = append(found, m[1]+m[2])
		}
	}
	for _, secret := range found {
		content = strings.ReplaceAll(content, secret, mask)
	}
	login := compiled().login
	return login.ReplaceAllStringFunc(content, func(s string) string {
		if m := login.FindStringSubmatch(s); isValue(m[2], 1) || LooksRandom(m[1]) {
			scheme, _, _ := strings.Cut(s, "://")
			return scheme + "://" + mask + "@"
		}
		return s
	})
}

// isLiteral tells a secret from the code or the words that may follow "token =".
func isLiteral(s string) bool {
	return isValue(s, 8) && !strings.ContainsAny(s, "([{") &&
		(LooksRandom(s) || strings.ContainsAny(s, "0123456789") && !strings.Contains(s, "."))
}

// InCommand reports whether a command line or a URL gives a value, of whatever look, under the name of a secret.
func InCommand(s string) bool {
	return compiledShapes().user.MatchString(s) ||
		slices.ContainsFunc(compiledShapes().given.FindAllStringSubmatch(s, -1), func(m []string) bool {
			return Named(m[1]+m[3]) && isValue(m[2]+m[4], 3) && !slices.Contains([]string{"true", "false"}, m[2]+m[4])
		})
}

// LooksRandom reports whether s has a part that no person would have made up.
func LooksRandom(s string) bool {
	return compiledShapes().uuid.MatchString(s) || slices.ContainsFunc(compiledShapes().run.FindAllString(s, -1), func(run string) bool {
		return strings.ContainsAny(run, "0123456789") || len(compiledShapes().word.FindAllString(run, -1)) > len(run)/4
	})
}

// Named reports whether a variable, a header, a flag or a setting has the name of a secret.
func Named(name string) bool {
	words := compiledShapes().word.FindAllString(name, -1)
	if len(words) == 0 {
		return false
	}
	last := strings.ToLower(words[len(words)-1])
	return slices.Contains([]string{"pat", "pass", "pw", "pin", "auth", "dsn", "headers", "session", "sig", "jwt", "bearer"}, last) ||
		slices.ContainsFunc([]string{
			"key", "token", "secret", "password", "passwd", "passphrase", "pwd", "authorization", "credential", "credentials", "cookie",
			"signature",
		},
			func(end string) bool { return strings.HasSuffix(last, end) }) ||
		containsAny(strings.ToLower(name), "secret_", "password_")
}
