package setup

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/swap/secrets"
)

// word returns s as one word of a policy.
func word(s string) string {
	if policy.ConsistsOf(s, "-_.:/@") {
		return s
	}
	return policy.Quote(s)
}

func unique(name string, taken func(string) bool) string {
	candidate := name
	for n := 2; taken(candidate); n++ {
		candidate = fmt.Sprintf("%s-%d", name, n)
	}
	return candidate
}

// credential returns a name that no other credential has.
func (s *survey) credential(name string) string {
	name = strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(name), "-"), "-")
	name = unique(name, func(name string) bool { return slices.Contains(s.credentials, name) })
	s.credentials = append(s.credentials, name)
	return name
}

// A place is a web address with no login, query or fragment. Its host is one word, and no pattern.
type place struct {
	protocols.Endpoint
	scheme, path string
	// trimmed says that the address had a login or a query.
	trimmed bool
}

func placeOf(address string) (place, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	// With an @ further on, the host may be the start of a login that has a slash in it.
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || !policy.ConsistsOf(u.Host, "-_.:[]") ||
		strings.Contains(strings.ReplaceAll(u.Path, "/@", "")+u.RawQuery+u.Fragment, "@") {
		return place{}, false
	}
	to, err := protocols.EndpointOf(u)
	return place{to, u.Scheme, u.EscapedPath(), u.User != nil || u.RawQuery != ""}, err == nil
}

// name returns the host, with its port unless that is the usual one.
func (p place) name() string { return strings.TrimSuffix(p.String(), ":443") }

// allow returns a read-only rule about this host and port alone.
func (p place) allow(protocol string) string {
	return fmt.Sprintf("allow %s %s read-only", protocol, p.RuleHost())
}

// hasPlainPath reports whether the path can be copied: it is no pattern, and does not look like a key.
func (p place) hasPlainPath() bool {
	return p.path == "" || policy.ConsistsOf(p.path, "-_./@~") && len(p.path) <= 200 && !secrets.LooksRandom(p.path) &&
		secrets.Mask(p.path) == p.path
}

// variableIn returns NAME if a value is ${NAME}.
func variableIn(value string) string {
	if m := regexp.MustCompile(`^\$\{(?:env:)?([A-Za-z_]\w*)\??\}$`).FindStringSubmatch(value); m != nil {
		return m[1]
	}
	return ""
}

// label names one of the user's files.
func (s *survey) label(path string) string {
	if rest, ok := strings.CutPrefix(path, s.home+"/"); ok {
		path = "~/" + rest
	}
	return text.Printable(path)
}
