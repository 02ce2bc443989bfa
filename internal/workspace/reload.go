package workspace

import (
	"maps"
	"reflect"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/ui/uiport"
	"verbot/proxy"
)

// A candidate is a policy that has been made ready beside the one in force. Nothing that serves requests knows of it yet.
type candidate struct {
	policy   *policy.Policy
	forProxy *proxy.Policy
	screener screener
	state    state
}

// prepare does all that can fail in applying a policy. If it does fail, the workspace is as it was.
func (h *host) prepare(p *policy.Policy) (_ *candidate, err error) {
	var undo []func()
	defer func() {
		if err != nil {
			for _, step := range undo {
				step()
			}
		}
	}()
	routes, trust := maps.Clone(p.Routes), maps.Clone(p.Trust)
	for _, service := range h.services {
		if err := service.Prepare(p.Config, routes, trust); err != nil {
			return nil, err
		}
	}
	next := &candidate{policy: p, forProxy: proxyPolicy(p)}
	next.forProxy.Routes, next.forProxy.Trust = routes, trust
	next.forProxy.Reserved = func(port uint16) bool { return port == h.monitorPort || uiport.Claimed(h.Dirs, port) }
	if h.Observe {
		next.forProxy.Firewall = p.Firewall.Observing()
	}
	var discard func()
	next.screener, discard, err = h.screening.prepare(h, p, next.forProxy)
	if err != nil {
		return nil, err
	}
	undo = append(undo, discard)
	next.forProxy.Parent, err = parentOf(p, h.vault)
	if err != nil {
		return nil, err
	}
	if !h.hasTrace() {
		if err := h.openTrace(p); err != nil {
			return nil, err
		}
		undo = append(undo, h.dropTrace)
	}
	undo = append(undo, h.vault.Checkpoint())
	next.forProxy.Credentials = h.vault.Load(p.Credentials)
	next.state = state{h.Project.Root, h.vault.Placeholders(), p.Path, h.TracePath}
	if !reflect.DeepEqual(next.state, h.state) {
		if err := home.Save(h.statePath(), next.state); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// commit puts a candidate in force, and cannot fail. handOver gives it to the proxy, which is the one step that requests see:
// each is judged, screened, given credentials and sent to its server by one policy, the old or the new.
func (h *host) commit(next *candidate, handOver func(*proxy.Policy)) {
	p := next.policy
	h.state, h.screening.screener = next.state, next.screener
	_ = h.openTrace(p) // it is open by now, and only takes its new size
	h.current.Store(&applied{p, next.forProxy.Credentials})
	h.services.switchTo(p.Config, func() { handOver(next.forProxy) })
	for _, warning := range p.Warnings {
		h.say("warning: %v", warning)
	}
}

func (h *host) hasTrace() bool {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	return h.trace != nil
}

// dropTrace closes a trace that was opened for a policy which is not applied.
func (h *host) dropTrace() {
	h.traceMu.Lock()
	defer h.traceMu.Unlock()
	if h.trace != nil {
		_ = h.trace.Close() // nothing has been written to it
		h.trace = nil
	}
}

func (h *host) reload(p *policy.Policy) {
	old := h.current.Load()
	next, err := h.prepare(p)
	if err != nil {
		h.reject(err)
		return
	}
	h.commit(next, h.proxy.SetPolicy)
	h.reloads.Add(1)
	if err := h.front.reloaded(old, h.current.Load()); err != nil {
		h.say("warning: %v", err)
	}
	if p.Hash != old.Hash {
		h.record(&trace.Record{Kind: trace.Policy, Policy: p.Hash, Message: "reloaded, in place of " + old.Hash})
		h.say("policy reloaded")
	}
}

func (h *host) reject(err error) {
	h.rejections.Add(1)
	h.event(trace.Policy, "rejected, and the old policy kept: "+err.Error())
	const keeping = "verbot: keeping the old policy, since the new one cannot be used:\n"
	h.front.tell(report{Kind: notice, Text: keeping + text.Lines(err.Error(), "\n")})
}
