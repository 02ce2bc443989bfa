package policy

import (
	"verbot/internal/source"
	"verbot/swap"
)

// loginSource returns the source of the tokens that verbot login has stored for a server.
func (p *parser) loginSource(server MCPServer) swap.Source { return source.Keyring(server.Name) }
