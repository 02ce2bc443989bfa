package spec

import (
	"verbot/protocols"
	"verbot/swap"
)

// A Workspace is what a Service may use of the running workspace.
type Workspace struct {
	// Guard keeps a secret out of responses, traces and the guest's environment.
	Guard func(swap.Secret)
	// Warn tells the user. Trace adds a record about the policy to the trace.
	Warn, Trace func(message string)
}

// A Service runs on the host for one protocol, from one policy to the next.
type Service interface {
	// Prepare does all that can fail in applying a policy, and nothing that requests can see.
	// It may add the proxy's routes to its own servers, and how to verify them.
	Prepare(cfg *Config, routes protocols.Routes, trust map[protocols.Endpoint]protocols.ServerTrust) error
	// Switch serves a prepared policy beside the old one while handOver gives it to the proxy, and then drops the old one.
	Switch(cfg *Config, handOver func())
	Close()
}
