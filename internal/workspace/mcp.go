package workspace

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"

	"verbot/internal/mcphost"
	"verbot/internal/mcppins"
	"verbot/internal/policy"
	"verbot/internal/protocols"
	"verbot/internal/protocols/mcp"
	"verbot/internal/proxy"
	"verbot/internal/source"
	"verbot/internal/trace"
)

// mcpServers is what a workspace knows of MCP servers, from one policy to the next.
type mcpServers struct {
	sessions mcp.Sessions
	pins     *mcppins.Store
	// programs is nil until a policy has a server that runs on the host.
	programs *mcphost.Host
}

func (m *mcpServers) apply(h *host, p *policy.Policy, forProxy *proxy.Policy) (err error) {
	warn := func(s string) { h.say("warning: %s", h.vault.Scrub(s)) }
	if m.pins == nil {
		m.pins = mcppins.Open(h.Dirs, h.Name, func(s string) {
			h.event(trace.Policy, h.vault.Scrub(s))
			warn(s)
		})
	}
	p.RememberMCP(&m.sessions, m.pins)

	var programs []*mcphost.Program
	for _, server := range p.MCPServers {
		if server.Program != nil {
			programs = append(programs, server.Program)
		}
	}
	if m.programs == nil && programs == nil {
		return nil
	} else if m.programs == nil {
		if m.programs, err = mcphost.Start(h.vault.Guard, warn); err != nil {
			return fmt.Errorf("the MCP servers of the host cannot be served: %w", err)
		}
	}
	m.programs.Set(programs)
	forProxy.Routes = maps.Clone(forProxy.Routes)
	for _, program := range programs {
		at := protocols.Endpoint{Host: program.Host, Port: 443}
		forProxy.Routes[at], forProxy.Routes[protocols.Endpoint{Host: at.Host}] = m.programs.At, m.programs.At
		forProxy.Trust[at] = proxy.Trust{CAs: []*x509.Certificate{m.programs.Certificate}, ServerName: mcphost.Domain}
		h.guardVariables(program)
	}
	return nil
}

// guardVariables keeps the secrets that are in verbot's environment out of the guest's, before their program has started.
func (h *host) guardVariables(program *mcphost.Program) {
	for _, from := range program.Secrets {
		if variable, ok := from.(source.Env); ok {
			value, _ := variable.Read(context.Background()) // one that is not set is reported at first use
			h.vault.Guard(value.Secret)
		}
	}
}

func (m *mcpServers) close() {
	if m.programs != nil {
		m.programs.Close()
	}
}
