package mcp

import (
	"context"
	"crypto/x509"
	"fmt"

	"verbot/protocols"
	"verbot/protocols/mcp/mcphost"
	"verbot/protocols/spec"
	"verbot/swap/source"
)

// A service runs a workspace's servers on the host.
type service struct {
	spec.Workspace
	// programs is nil until a policy has a server that runs on the host.
	programs *mcphost.Host
}

func startService(w spec.Workspace) spec.Service { return &service{Workspace: w} }

// Prepare routes a policy's requests to the servers that it runs on the host. It neither starts nor stops any.
func (s *service) Prepare(cfg *spec.Config, routes protocols.Routes, trust map[protocols.Endpoint]protocols.ServerTrust) (err error) {
	if state := spec.Get[workspaceState](cfg.WorkspaceState); state.sessions == nil {
		state.sessions = new(Sessions)
		state.pins = OpenPinStore(cfg.Dirs, cfg.Workspace, func(change string) {
			s.Trace(change)
			s.Warn(change)
		})
	}
	programs := programsOf(cfg)
	if s.programs == nil && programs != nil {
		s.programs, err = mcphost.Start(s.Guard, s.Warn)
		if err != nil {
			return fmt.Errorf("the MCP servers of the host cannot be served: %w", err)
		}
	}
	for _, program := range programs {
		target := protocols.Endpoint{Host: program.Host, Port: 443}
		routes[target], routes[protocols.Endpoint{Host: target.Host}] = s.programs.Endpoint, s.programs.Endpoint
		trust[target] = protocols.ServerTrust{CAs: []*x509.Certificate{s.programs.Certificate}, ServerName: program.ServerName()}
	}
	return nil
}

func (s *service) Switch(cfg *spec.Config, handOver func()) {
	if s.programs == nil {
		handOver()
		return
	}
	programs := programsOf(cfg)
	for _, program := range programs {
		s.guardVariables(program)
	}
	s.programs.Add(programs)
	handOver()
	s.programs.Set(programs)
}

func (s *service) Close() {
	if s.programs != nil {
		s.programs.Close()
	}
}

// guardVariables keeps the secrets that are in verbot's environment out of the guest's, before their program has started.
func (s *service) guardVariables(program *mcphost.Program) {
	for _, from := range program.Secrets {
		if variable, ok := from.(source.Env); ok {
			value, _ := variable.Read(context.Background()) // one that is not set is reported at first use
			s.Guard(value.Secret)
		}
	}
}

func programsOf(cfg *spec.Config) (programs []*mcphost.Program) {
	for _, server := range ConfiguredServers(cfg) {
		if server.Program != nil {
			programs = append(programs, server.Program)
		}
	}
	return programs
}
