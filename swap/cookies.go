package swap

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/publicsuffix"

	"verbot/protocols"
)

const maxCookies = 1 << 14

// A cookieJar remembers the cookies that each host with a credential has set in this workspace. Any other
// cookie for such a host could be someone else's login, and is dropped.
type cookieJar struct {
	mu          sync.Mutex
	recent, old map[[sha256.Size]byte]bool
}

// A cookieScope is where a cookie may go: to one host, or to those hosts of one credential that are in a domain.
// Unlike a browser, verbot keeps ports apart, since they may be different services.
type cookieScope struct {
	host       string
	port       uint16
	credential string // set if host is a domain
}

func (s cookieScope) key(pair string) [sha256.Size]byte {
	pair = strings.ReplaceAll(strings.TrimSpace(pair), `"`, "")
	return sha256.Sum256(fmt.Appendf(nil, "%s %d %s %s", s.host, s.port, s.credential, pair))
}

// cookieScopes returns those that an endpoint is in, its own first. No domain is a public suffix or lies above one.
func cookieScopes(at protocols.Endpoint, own []*Issued) []cookieScope {
	at = at.Canonical()
	scopes := []cookieScope{{host: at.Host, port: at.Port}}
	site, err := publicsuffix.EffectiveTLDPlusOne(at.Host)
	if _, isAddress := at.Addr(); isAddress || err != nil {
		return scopes
	}
	for domain := at.Host; len(domain) >= len(site); _, domain, _ = strings.Cut(domain, ".") {
		for _, c := range own {
			scopes = append(scopes, cookieScope{domain, at.Port, c.Name})
		}
	}
	return scopes
}

// domainOf returns the last Domain among a cookie's attributes (RFC 6265, section 5.3), or "".
func domainOf(attributes string) (domain string) {
	for attribute := range strings.SplitSeq(strings.ToLower(attributes), ";") {
		if name, value, _ := strings.Cut(attribute, "="); strings.TrimSpace(name) == "domain" {
			domain = strings.TrimPrefix(strings.TrimSpace(value), ".")
		}
	}
	return domain
}

func (j *cookieJar) remember(from protocols.Endpoint, own []*Issued, response http.Header) {
	if response["Set-Cookie"] == nil {
		return
	}
	scopes := cookieScopes(from, own)
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range response["Set-Cookie"] {
		if j.recent == nil || len(j.recent) >= maxCookies {
			j.recent, j.old = map[[sha256.Size]byte]bool{}, j.recent
		}
		pair, attributes, _ := strings.Cut(line, ";")
		domain := domainOf(attributes)
		for _, scope := range scopes {
			if scope.credential == "" || scope.host == domain {
				j.recent[scope.key(pair)] = true
			}
		}
	}
}

func (j *cookieJar) filter(to protocols.Endpoint, own []*Issued, request http.Header) {
	if request["Cookie"] == nil {
		return
	}
	scopes := cookieScopes(to, own)
	var kept []string
	j.mu.Lock()
	for pair := range strings.SplitSeq(strings.Join(request["Cookie"], ";"), ";") {
		isKnown := func(scope cookieScope) bool {
			key := scope.key(pair)
			return j.recent[key] || j.old[key]
		}
		if slices.ContainsFunc(scopes, isKnown) {
			kept = append(kept, strings.TrimSpace(pair))
		}
	}
	j.mu.Unlock()
	delete(request, "Cookie")
	if kept != nil {
		request.Set("Cookie", strings.Join(kept, "; "))
	}
}
