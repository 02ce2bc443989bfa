package workspace

import (
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/protocols/spec"
)

// services are the long-running parts of protocols, such as MCP servers. They outlive a reload.
type services []spec.Service

func (h *host) startServices(p *policy.Policy) (all services) {
	w := spec.Workspace{
		Guard: h.vault.AlwaysScrub,
		Warn:  func(message string) { h.user.warnf("%s", h.vault.Scrub(message)) },
		Trace: func(message string) { h.tracer.event(trace.Policy, h.vault.Scrub(message)) },
	}
	for _, protocol := range p.Protocols {
		if protocol.Start != nil {
			all = append(all, protocol.Start(w))
		}
	}
	return all
}

// switchTo has every service serve a policy beside the old one while handOver gives it to the proxy.
func (all services) switchTo(cfg *spec.Config, handOver func()) {
	if len(all) == 0 {
		handOver()
		return
	}
	all[0].Switch(cfg, func() { all[1:].switchTo(cfg, handOver) })
}

func (all services) close() {
	for _, s := range all {
		s.Close()
	}
}
