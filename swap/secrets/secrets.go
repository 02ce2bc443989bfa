// Package secrets recognises files that hold real secrets. It says where they are, never what they are.
package secrets

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"verbot/internal/host/text"
	"verbot/swap"
)

type patterns struct{ assignment, login, comment *regexp.Regexp }

var compiled = sync.OnceValue(func() patterns {
	return patterns{
		assignment: regexp.MustCompile(`(?i)([\w.-]*(?:secret|token|passw(?:or)?d|api_?key|access_?key|private_?key|_key|_pass|_auth|` +
			`authorization))["']?\s*[=:>]\s*["']?(?:(?:bearer|basic) )?([^\s"'<]*)`),
		login:   regexp.MustCompile(`[a-z+]+://([^\s/:@"']*)(?::([^\s/@"']*))?@`),
		comment: regexp.MustCompile(`(?s)<!--.*?-->`),
	}
})

// In describes the first secret in a small regular file, or returns "".
func In(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 256<<10)) // what could be read is looked at
	content, _ := text.Decode(data)                   // a binary file has no lines to name
	if strings.Contains(content, "<!--") {
		content = compiled().comment.ReplaceAllStringFunc(content, func(comment string) string {
			return strings.Repeat("\n", strings.Count(comment, "\n")) // later lines keep their numbers
		})
	}
	number := 0
	for line := range strings.Lines(content) {
		number++
		if what := inLine(strings.TrimSpace(line)); what != "" {
			return fmt.Sprintf("%s, line %d", what, number)
		}
	}
	return ""
}

func inLine(line string) string {
	if strings.Contains(line, "PRIVATE KEY-----") {
		return "a private key"
	}
	if strings.Contains(line, "@") {
		for _, m := range compiled().login.FindAllStringSubmatch(line, -1) {
			if isValue(m[2], 1) || len(m[1]) >= 20 && isValue(m[1], 20) {
				return "a password or token in a URL"
			}
		}
	}
	lower := strings.ToLower(line)
	if !strings.HasPrefix(line, "#") && containsAny(lower, "secret", "token", "pass", "key", "auth") {
		for _, m := range compiled().assignment.FindAllStringSubmatch(line, -1) {
			if isValue(m[2], 6) {
				return text.Truncate(m[1], 40)
			}
		}
		if strings.Contains(line, " password ") || strings.HasPrefix(line, "password ") {
			return "a password"
		}
	}
	for range swap.Tokens([]byte(line)) {
		return "a token"
	}
	return ""
}

// isValue tells a secret from a reference to one, or from a blank to fill in.
func isValue(s string, shortest int) bool {
	return len(s) >= shortest && !strings.ContainsAny(s[:1], "$<{%`") &&
		!containsAny(strings.ToLower(s), "changeme", "your-", "your_", "xxxx", "vbt_", "op://")
}

func containsAny(s string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(s, part) {
			return true
		}
	}
	return false
}

// Likely reports whether a file's name is one under which people keep secrets.
func Likely(name string) bool {
	name = strings.ToLower(name)
	if containsAny(name, "example", "sample", "template", ".dist") || strings.HasSuffix(name, ".pub") {
		return false
	}
	switch name {
	case ".envrc", ".npmrc", "npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".git-credentials", ".mcp.json", "pip.conf", "auth.json",
		"token", "credentials", "credentials.json", "credentials.toml", "secrets.json", "secrets.yaml", "secrets.yml",
		"settings.local.json":
		return true
	}
	return strings.HasPrefix(name, ".env.") || strings.HasPrefix(name, "id_") && !strings.Contains(name, ".") ||
		strings.HasSuffix(name, ".env") || strings.HasSuffix(name, ".tfvars") || strings.HasSuffix(name, ".token")
}
