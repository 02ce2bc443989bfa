package workspace

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"

	"verbot/internal/agent/mcphost"
	"verbot/internal/agent/mcppins"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/proxy"
	"verbot/swap/source"
)

// mcpServers is what a workspace knows of MCP servers, from one policy to the next.
type mcpServers struct {
	sessions mcp.Sessions
	pins     *mcppins.Store
	// programs is nil until a policy has a server that runs on the host.
	programs *mcphost.Host
}

// prepare has a policy's requests routed to its own servers. It starts and ends none.
func (m *mcpServers) prepare(h *host, p *policy.Policy, forProxy *proxy.Policy) (err error) {
	warn := func(s string) { h.say("warning: %s", h.vault.Scrub(s)) }
	if m.pins == nil {
		m.pins = mcppins.Open(h.Dirs, h.Name, func(s string) {
			h.event(trace.Policy, h.vault.Scrub(s))
			warn(s)
		})
	}
	p.RememberMCP(&m.sessions, m.pins)

	programs := programsOf(p)
	if m.programs == nil && programs == nil {
		return nil
	} else if m.programs == nil {
		if m.programs, err = mcphost.Start(h.vault.Guard, warn); err != nil {
			return fmt.Errorf("the MCP servers of the host cannot be served: %w", err)
		}
	}
	forProxy.Routes = maps.Clone(forProxy.Routes)
	for _, program := range programs {
		at := protocols.Endpoint{Host: program.Host, Port: 443}
		forProxy.Routes[at], forProxy.Routes[protocols.Endpoint{Host: at.Host}] = m.programs.At, m.programs.At
		forProxy.Trust[at] = proxy.Trust{CAs: []*x509.Certificate{m.programs.Certificate}, ServerName: program.ServerName()}
	}
	return nil
}

// switchTo serves a policy's programs beside the old ones while handOver gives it to the proxy, and then ends those that have gone.
func (m *mcpServers) switchTo(h *host, p *policy.Policy, handOver func()) {
	if m.programs == nil {
		handOver()
		return
	}
	programs := programsOf(p)
	for _, program := range programs {
		h.guardVariables(program)
	}
	m.programs.Add(programs)
	handOver()
	m.programs.Set(programs)
}

func programsOf(p *policy.Policy) (programs []*mcphost.Program) {
	for _, server := range p.MCPServers {
		if server.Program != nil {
			programs = append(programs, server.Program)
		}
	}
	return programs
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
