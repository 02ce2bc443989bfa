package policy

import (
	"verbot/internal/agent/oauth"
	"verbot/swap"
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
		Local: p.leadsToLoopback(server.URL), Store: store, Transport: p.Transport()}
}
