package workspace

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/internal/host/wire"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/workspace/ask"
	"verbot/protocols/spec"
	"verbot/proxy"
	"verbot/swap"
	"verbot/vm"
)

// A host is the host's side of a running workspace, with or without a guest.
type host struct {
	*Workspace
	loader    policy.Loader
	front     front
	state     state
	vault     *swap.Vault
	ca        *proxy.CA
	proxy     *proxy.Proxy
	services  services
	screening screening
	seals     seals
	desk      *ask.Desk
	notifier  ask.Notifier

	// These are a bare proxy's, where it has them. No rule opens monitorPort, and own is proxy.Config's.
	identity    identity
	monitorPort uint16
	own         http.Handler

	current                        atomic.Pointer[applied]
	questions, reloads, rejections atomic.Int64

	traceMu     sync.Mutex
	trace       *trace.Writer
	traceFailed bool

	pauseMu sync.Mutex
	// pauseOver is nil unless the workspace is paused.
	pauseOver chan struct{}
	// withdraw takes back the question that has come with the pause, if one has.
	withdraw func()
}

// A front is what differs between a guest and a bare proxy.
type front interface {
	// tell shows the user a report.
	tell(report)
	// reloaded applies the parts of a new policy that are not the proxy's.
	reloaded(old, next *applied) error
	// freeze stops or continues the guest.
	freeze(frozen bool) error
	// unanswered is told, again and again, that a trip has outlasted ask-timeout.
	unanswered()
	// traced is shown each record of the proxy's.
	traced(*trace.Record)
	// halt ends the run, if there is one.
	halt(cause error)
	// join serves a run, and closes its connection.
	join(conn *serverConn, o order, files []*os.File)
}

// An applied is a policy with its credentials read.
type applied struct {
	*policy.Policy
	credentials *swap.Set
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

const observing = "WARNING: --observe is on. The rules are NOT enforced: what they would refuse is sent, with real credentials, " +
	"and traced as observed"

// start starts the proxy. The caller holds the workspace's lock.
func (h *host) start(p *policy.Policy) (err error) {
	tuneRuntime()
	h.state, _, err = home.Load[state](h.statePath())
	if err != nil {
		return err
	}
	if hostpath.Escapes(h.Trace(), h.loader.Project) {
		return fmt.Errorf("the trace %s passes a link that a guest could have made; name another file", h.Trace())
	}
	h.ca, err = h.identity.newCA(h.Name)
	if err != nil {
		return err
	}
	h.vault = swap.NewVault(h.state.Placeholders, h.sourceFailed)
	if h.identity != nil {
		h.vault.Seed(h.identity.derive("placeholders"))
	}
	h.current.Store(&applied{Policy: p}) // a source that fails is traced under this policy
	if err := h.openTrace(p); err != nil {
		return err
	}
	h.services = startServices(p.Protocols, spec.Workspace{
		Guard: h.vault.Guard,
		Warn:  func(message string) { h.say("warning: %s", h.vault.Scrub(message)) },
		Trace: func(message string) { h.event(trace.Policy, h.vault.Scrub(message)) },
	})
	first, err := h.prepare(p)
	if err != nil {
		return err
	}
	h.openDesk()
	warn := func(s string) { h.say("warning: %s", s) }
	config := proxy.Config{CA: h.ca, Trace: h.keep, Tripped: h.tripped, Ask: h.ask, Own: h.own, Warn: warn}
	h.commit(first, func(forProxy *proxy.Policy) { h.proxy = proxy.New(config, forProxy) })
	if h.Observe {
		h.say(observing)
	}
	return nil
}

// serve answers the control socket and follows the policy's files, until the context ends.
func (h *host) serve(ctx context.Context) error {
	listener, err := h.listen()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go wire.Accept(listener, func(conn net.Conn) { h.serveOrder(wire.New[order, report](conn.(*net.UnixConn))) })
	go h.loader.Watch(ctx, h.current.Load().Policy, h.reload, h.reject)
	return nil
}

func (h *host) serveOrder(conn *serverConn) {
	o, files, err := conn.Receive()
	if o.Op == opRun {
		h.front.join(conn, o, files)
		return
	}
	defer conn.Close()
	if err != nil {
		return
	}
	var answer string
	switch o.Op {
	case opPause:
		answer, err = h.pause(nil)
	case opResume:
		answer, err = h.resume()
	case opAnswer:
		answer, err = h.desk.Answer(o.Reply)
	case opRevoke:
		answer, err = h.desk.Revoke(o.Reply.ID)
	case opDesk:
		h.reportDesk(conn)
		return
	default:
		answer = h.status()
	}
	r := report{Kind: notice, Text: answer}
	if err != nil {
		r = failure(err)
	}
	_ = conn.Send(r) // the client may have gone
}

func (h *host) sourceFailed(err *swap.SourceError) {
	h.event(trace.Credential, err.Error()) // not the cause: what a command prints may be secret
	h.say("warning: %v (%s)", err, h.vault.Scrub(err.Err.Error()))
}

func (h *host) say(format string, args ...any) {
	h.front.tell(report{Kind: notice, Text: "verbot: " + text.Printable(fmt.Sprintf(format, args...))})
}

func failure(err error) report {
	r := report{Kind: failed, Text: text.Lines(err.Error(), "\n"), Code: ExitFailure}
	if missing, ok := errors.AsType[missingImage](err); ok {
		r.Kind, r.Recipe = needsImage, missing.Recipe
	} else if notStarted, ok := errors.AsType[*vm.StartError](err); ok {
		r.Code = notStarted.Code
	} else if errors.Is(err, ask.ErrUnknown) {
		r.Kind = unknownID
	}
	return r
}

func (h *host) close() {
	if h.proxy != nil {
		h.proxy.Close()
	}
	h.services.close()
	h.screening.close()
	h.closeTrace()
}
