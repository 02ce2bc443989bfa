package policy

import "verbot/swap"

var mcpKind = credentialKind{swap.Token, []string{"url"}, (*parser).tokenCredential, []string{"url"}}

// An MCPServer is one that a credential names.
type MCPServer struct {
	// Name is the credential's, and URL is where the guest reaches the server.
	Name, URL string
	// Login says that its tokens come from verbot login. Scopes and ClientID are as the policy gives them, if it does.
	Login    bool
	Scopes   []string
	ClientID string
}
