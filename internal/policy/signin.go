package policy

import (
	"net/http"
	"net/url"

	"verbot/internal/hostcmd"
	"verbot/internal/oauth"
	"verbot/internal/protocols"
	"verbot/internal/swap"
)

// loginSource returns the source of the tokens that verbot login has stored for a server.
func (p *parser) loginSource(server MCPServer) swap.Source {
	return storedLogin{p.policy.LoginTo(server, oauth.NewStore(p.Dirs.State)), p.policy}
}

type storedLogin struct {
	oauth.Server
	policy *Policy
}

// String differs from one policy to the next. The vault would otherwise keep the first source through
// every reload, and refresh by its routes and CAs.
func (l storedLogin) String() string { return l.Server.String() + "#" + l.policy.Hash }

// LoginTo returns the way to sign in to one of the policy's servers.
func (p *Policy) LoginTo(server MCPServer, store oauth.Store) oauth.Server {
	return oauth.Server{Name: server.Name, URL: server.URL, Scopes: server.Scopes, ClientID: server.ClientID,
		Local: p.isLocal(server.URL), Store: store, Transport: p.Transport()}
}

// isLocal reports whether a URL leads to this machine, by itself or by a route.
func (p *Policy) isLocal(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	to, _ := protocols.ParseEndpoint(u.Host, 443) // what is no endpoint has no route
	for _, key := range []protocols.Endpoint{to.Canonical(), {Host: to.Canonical().Host}} {
		if target, ok := p.Routes[key]; ok && oauth.IsLoopback(target.Host) {
			return true
		}
	}
	return oauth.IsLoopback(u.Hostname())
}

// Transport returns a transport for verbot's own rare requests, which follows the policy's routes, CAs and parent proxy.
func (p *Policy) Transport() http.RoundTripper { return ownTransport{p} }

type ownTransport struct{ policy *Policy }

// RoundTrip uses a new connection, since a token that works once cannot be sent again after a stale one.
// It reads the settings only now, as they may stand below the credential.
func (o ownTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	t := &http.Transport{DisableKeepAlives: true, ForceAttemptHTTP2: true}
	if o.policy.adjustTransport(t); oauth.IsLoopback(r.URL.Hostname()) {
		t.Proxy = nil
	}
	return t.RoundTrip(r)
}

// Host returns what runs programs on the host, out of reach of the folders that this policy's guest can write to.
func (p *Policy) Host() *hostcmd.Runner { return p.host }
