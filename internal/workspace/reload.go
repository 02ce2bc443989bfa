package workspace

import (
	"maps"
	"reflect"
	"sync/atomic"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/ui/uiport"
	"verbot/proxy"
	"verbot/swap"
)

// A reloader puts policies in force: the first, and each change to it.
type reloader struct {
	workspace *Workspace
	current   *atomic.Pointer[activePolicy]
	vault     *swap.Vault
	proxy     *proxy.Proxy
	tracer    *tracer
	user      reporter
	// onReload applies the parts of a new policy that are not the proxy's.
	onReload func(old, next *activePolicy) error
	// monitorPort is a bare proxy's port for metrics, which no rule may open.
	monitorPort uint16

	// These last from one policy to the next.
	state     savedState
	services  services
	screening *screening

	reloads, rejections atomic.Int64
}

// A preparedPolicy is ready to replace the one in force. No request uses it yet.
type preparedPolicy struct {
	policy   *policy.Policy
	forProxy *proxy.Policy
	detector modelDetector
	state    savedState
}

// prepare does all that can fail in applying a policy. If it does fail, the workspace is as it was.
func (r *reloader) prepare(p *policy.Policy) (_ *preparedPolicy, err error) {
	var undo []func()
	defer func() {
		if err != nil {
			for _, step := range undo {
				step()
			}
		}
	}()
	routes := maps.Clone(p.Routes)
	trust := maps.Clone(p.Trust)
	for _, service := range r.services {
		if err := service.Prepare(p.Config, routes, trust); err != nil {
			return nil, err
		}
	}
	next := &preparedPolicy{policy: p, forProxy: proxyPolicy(p)}
	next.forProxy.Routes, next.forProxy.Trust = routes, trust
	next.forProxy.Reserved = func(port uint16) bool { return port == r.monitorPort || uiport.Claimed(r.workspace.Dirs, port) }
	if r.workspace.Observe {
		next.forProxy.Firewall = p.Firewall.Observing()
	}
	var discard func()
	next.detector, discard, err = r.screening.prepare(p, next.forProxy)
	if err != nil {
		return nil, err
	}
	undo = append(undo, discard)
	next.forProxy.Parent, err = selectParent(p, r.vault)
	if err != nil {
		return nil, err
	}
	if !r.tracer.isOpen() {
		if err := r.tracer.open(p); err != nil {
			return nil, err
		}
		undo = append(undo, r.tracer.discard)
	}
	undo = append(undo, r.vault.Checkpoint())
	next.forProxy.Credentials = r.vault.Load(p.Credentials)
	next.state = savedState{
		Project: r.workspace.Project.Root, Placeholders: r.vault.Placeholders(), Policy: p.Path, Trace: r.workspace.TracePath,
	}
	if !reflect.DeepEqual(next.state, r.state) {
		if err := home.Save(r.workspace.statePath(), next.state); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// commit puts a prepared policy in force, and cannot fail. handOver gives it to the proxy in one step, so each request is judged,
// screened, given credentials and sent under one policy, the old or the new.
func (r *reloader) commit(next *preparedPolicy, handOver func(*proxy.Policy)) {
	p := next.policy
	r.state, r.screening.current = next.state, next.detector
	_ = r.tracer.open(p) // it is open by now, and only takes its new size
	r.current.Store(&activePolicy{p, next.forProxy.Credentials})
	r.services.switchTo(p.Config, func() { handOver(next.forProxy) })
	for _, warning := range p.Warnings {
		r.user.warnf("%v", warning)
	}
}

func (r *reloader) reload(p *policy.Policy) {
	old := r.current.Load()
	next, err := r.prepare(p)
	if err != nil {
		r.reject(err)
		return
	}
	r.commit(next, r.proxy.SetPolicy)
	r.reloads.Add(1)
	if err := r.onReload(old, r.current.Load()); err != nil {
		r.user.warnf("%v", err)
	}
	if p.Hash != old.Hash {
		r.tracer.record(&trace.Record{Kind: trace.Policy, Message: "reloaded, in place of " + old.Hash})
		r.user.noticef("policy reloaded")
	}
}

func (r *reloader) reject(err error) {
	r.rejections.Add(1)
	r.tracer.event(trace.Policy, "rejected, and the old policy kept: "+err.Error())
	const keeping = "verbot: keeping the old policy, since the new one cannot be used:\n"
	r.user(report{Kind: reportNotice, Text: keeping + text.Lines(err.Error(), "\n")})
}

func (r *reloader) close() {
	r.services.close()
	r.screening.cancel()
}
