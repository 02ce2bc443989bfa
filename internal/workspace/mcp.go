package workspace

import (
	"verbot/internal/policy"
	"verbot/proxy"
)

// mcpServers is what a workspace knows of MCP servers, from one policy to the next.
type mcpServers struct{}

func (m *mcpServers) apply(*host, *policy.Policy, *proxy.Policy) error { return nil }

func (m *mcpServers) close() {}
