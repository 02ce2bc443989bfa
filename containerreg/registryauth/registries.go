package registryauth

import (
	"cmp"
	"net/http"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/swap"
)

const maxRemembered = 1024 // of tokens, and of token services

// registries is what a vault has learnt from container registries.
type registries struct {
	mu sync.Mutex
	// basic has the registries that take the login itself, and realms the registry behind each token service.
	basic  map[protocols.Endpoint]bool
	realms map[realm]protocols.Endpoint
	tokens []*registryToken // the oldest first
}

type realm struct {
	at            protocols.Endpoint
	path, service string
}

func (k *registries) rememberBasic(to protocols.Endpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.basic == nil {
		k.basic = map[protocols.Endpoint]bool{}
	}
	k.basic[to] = true
}

func (k *registries) takesBasic(to protocols.Endpoint) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.basic[to]
}

func (k *registries) rememberRealm(r realm, registry protocols.Endpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.realms == nil {
		k.realms = map[realm]protocols.Endpoint{}
	}
	if len(k.realms) < maxRemembered {
		k.realms[r] = registry
	}
}

// hasNamedTokenService reports whether a credential's own registry has named a token service at an endpoint.
func (k *registries) hasNamedTokenService(at protocols.Endpoint, c *swap.Issued) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for named, registry := range k.realms {
		if named.at == at.Canonical() && isOwnRegistry(c, registry) {
			return true
		}
	}
	return false
}

// isTokenService reports whether a registry has named a request's path, or the request has the form of one for a token.
func (k *registries) isTokenService(r *protocols.Request) bool {
	if IsTokenRequest(r) {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for named := range k.realms {
		if named.at == r.To.Canonical() && named.path == r.Path {
			return r.Method == http.MethodGet || r.Method == http.MethodPost
		}
	}
	return false
}

// registriesFor returns the registries that a token may be for: the one that has named the service, or else the
// credential's other hosts, or else the service's own.
func (k *registries) registriesFor(r *protocols.Request, c *swap.Issued) (all []protocols.Endpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if registry, named := k.realms[realm{r.To.Canonical(), r.Path, swap.Param(r, "service")}]; named {
		return []protocols.Endpoint{registry}
	}
	for _, h := range c.Hosts {
		if !h.Wildcard && !h.Matches(r.To) && !strings.HasPrefix(r.Path, "/v2/") {
			all = append(all, protocols.Endpoint{Host: h.At.Host, Port: cmp.Or(h.At.Port, 443)})
		}
	}
	if all == nil {
		return []protocols.Endpoint{r.To}
	}
	return all
}
