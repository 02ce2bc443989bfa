package workspace

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/proxy"
	"verbot/swap"
)

// A host connects the parts that every running workspace has on the host, with or without a guest.
type host struct {
	*Workspace
	loader   policy.Loader
	frontend frontend
	user     reporter
	current  atomic.Pointer[activePolicy]
	tracer   *tracer

	// start sets these.
	ca       *proxy.CA
	vault    *swap.Vault
	proxy    *proxy.Proxy
	approver *approver
	pauser   *pauser
	reloader *reloader
}

// A frontend is what differs between a workspace with a guest (supervisor) and one without (bareProxy).
type frontend interface {
	guestControl
	// sendReport shows the user a report.
	sendReport(report)
	// policyReloaded applies the parts of a new policy that are not the proxy's.
	policyReloaded(old, next *activePolicy) error
	// countTraffic is called with each of the proxy's trace records.
	countTraffic(*trace.Record)
	// serveRun serves a verbot run, and closes its connection.
	serveRun(conn *serverConn, req request, files []*os.File)
}

// startOptions are what only a bare proxy sets.
type startOptions struct {
	identity    identity
	monitorPort uint16
	// setupHandler serves the requests that are addressed to the proxy itself.
	setupHandler http.Handler
}

// An activePolicy is the policy in force, with its credentials loaded.
type activePolicy struct {
	*policy.Policy
	credentials *swap.Set
}

func newHost(w *Workspace, f frontend) *host {
	h := &host{Workspace: w, loader: w.Loader(), frontend: f, user: f.sendReport}
	h.tracer = &tracer{path: w.Trace(), workspace: w.Name, current: &h.current, user: h.user}
	return h
}

// loadPolicy returns the policy to start with.
func (h *host) loadPolicy() (*policy.Policy, error) {
	p, err := h.loader.Load()
	if err != nil {
		return nil, err
	}
	if err := h.loader.Verify(p); err != nil {
		return nil, err
	}
	return p, h.loader.PinNew(p)
}

const observeWarning = "WARNING: --observe is on. The rules are NOT enforced: what they would refuse is sent, with real credentials, " +
	"and traced as observed"

// start builds the parts, and starts the proxy with a policy. The caller holds the workspace's lock.
func (h *host) start(p *policy.Policy, options startOptions) error {
	tuneRuntime()
	state, _, err := home.Load[savedState](h.statePath())
	if err != nil {
		return err
	}
	if hostpath.Escapes(h.Trace(), h.loader.Project) {
		return fmt.Errorf("the trace %s passes a link that a guest could have made; name another file", h.Trace())
	}
	h.ca, err = options.identity.newCA(h.Name)
	if err != nil {
		return err
	}
	h.vault = swap.NewVault(state.Placeholders, h.sourceFailed)
	if options.identity != nil {
		h.vault.Seed(options.identity.derive("placeholders"))
	}
	h.current.Store(&activePolicy{Policy: p}) // a source that fails is traced under this policy
	h.tracer.scrub = h.vault.Scrub
	if err := h.tracer.open(p); err != nil {
		return err
	}

	h.reloader = &reloader{
		workspace: h.Workspace, current: &h.current, vault: h.vault, tracer: h.tracer, user: h.user,
		onReload: h.frontend.policyReloaded, monitorPort: options.monitorPort,
		state: state, services: h.startServices(p), screening: newScreening(h.Workspace, &h.current, h.user),
	}
	first, err := h.reloader.prepare(p)
	if err != nil {
		return err
	}
	h.approver = newApprover(h.Name, &h.current, h.tracer, h.user)
	h.pauser = &pauser{
		workspace: h.Name, current: &h.current, guest: h.frontend, approvals: h.approver.queue, tracer: h.tracer, user: h.user,
	}
	config := proxy.Config{
		CA: h.ca, Tripped: h.pauser.tripped, Ask: h.approver.ask, Own: options.setupHandler,
		Warn: func(message string) { h.user.warnf("%s", message) },
		Trace: func(r *trace.Record) error {
			h.frontend.countTraffic(r)
			return h.tracer.write(r)
		},
	}
	h.reloader.commit(first, func(forProxy *proxy.Policy) { h.proxy = proxy.New(config, forProxy) })
	h.reloader.proxy = h.proxy
	h.pauser.proxy = h.proxy
	if h.Observe {
		h.user.noticef(observeWarning)
	}
	return nil
}

// serve starts to serve the control socket and to watch the policy's files. Both stop when the context ends.
func (h *host) serve(ctx context.Context) error {
	listener, err := h.listen()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	control := &controlServer{pauser: h.pauser, approvals: h.approver.queue, serveRun: h.frontend.serveRun}
	go control.serve(listener)
	go h.loader.Watch(ctx, h.current.Load().Policy, h.reloader.reload, h.reloader.reject)
	return nil
}

func (h *host) sourceFailed(err *swap.SourceError) {
	h.tracer.event(trace.Credential, err.Error()) // without the cause: what a command prints may be secret
	h.user.warnf("%v (%s)", err, h.vault.Scrub(err.Err.Error()))
}

// close may be called after a start that failed halfway.
func (h *host) close() {
	if h.proxy != nil {
		h.proxy.Close()
	}
	if h.reloader != nil {
		h.reloader.close()
	}
	h.tracer.finish()
}
