package discovery

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap/secrets"
)

// Word returns s as one word of a policy.
func (f *Finder) Word(s string) string {
	if protocols.IsAlphanumericOr(s, "-_.:/@") {
		return s
	}
	return f.Quote(s)
}

func unique(name string, taken func(string) bool) string {
	candidate := name
	for n := 2; taken(candidate); n++ {
		candidate = fmt.Sprintf("%s-%d", name, n)
	}
	return candidate
}

// CredentialName returns a name that no other credential has.
func (f *Finder) CredentialName(name string) string {
	name = strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(name), "-"), "-")
	name = unique(name, func(name string) bool { return slices.Contains(f.credentials, name) })
	f.credentials = append(f.credentials, name)
	return name
}

// An Address is a URL with no login, query or fragment. Its host is one word, and no pattern.
type Address struct {
	protocols.Endpoint
	Scheme, Path string
	// Trimmed says that the address had a login or a query.
	Trimmed bool
}

// ParseAddress reads an http or https URL.
func ParseAddress(address string) (Address, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	// With an @ further on, the host may be the start of a login that has a slash in it.
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || !protocols.IsAlphanumericOr(u.Host, "-_.:[]") ||
		strings.Contains(strings.ReplaceAll(u.Path, "/@", "")+u.RawQuery+u.Fragment, "@") {
		return Address{}, false
	}
	to, err := protocols.EndpointOf(u)
	return Address{to, u.Scheme, u.EscapedPath(), u.User != nil || u.RawQuery != ""}, err == nil
}

// Name returns the host, with its port unless that is the usual one.
func (p Address) Name() string { return strings.TrimSuffix(p.String(), ":443") }

// AllowRule returns a read-only rule about this host and port alone.
func (p Address) AllowRule(protocol string) string {
	return fmt.Sprintf("allow %s %s read-only", protocol, p.RuleHost())
}

// HasPlainPath reports whether the path can be copied: it is no pattern, and does not look like a key.
func (p Address) HasPlainPath() bool {
	return p.Path == "" || protocols.IsAlphanumericOr(p.Path, "-_./@~") && len(p.Path) <= 200 && !secrets.LooksRandom(p.Path) &&
		secrets.Mask(p.Path) == p.Path
}

// VariableIn returns NAME if a value is ${NAME}.
func VariableIn(value string) string {
	if m := regexp.MustCompile(`^\$\{(?:env:)?([A-Za-z_]\w*)\??\}$`).FindStringSubmatch(value); m != nil {
		return m[1]
	}
	return ""
}

// DisplayPath returns the path of one of the user's files, for a message.
func (f *Finder) DisplayPath(path string) string {
	if rest, ok := strings.CutPrefix(path, f.Home+"/"); ok {
		path = "~/" + rest
	}
	return text.Printable(path)
}
