package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
)

const (
	// How long a client may stay silent: before the server is given a chance to speak first; on a flow
	// that will be refused whatever it says, or asked about; and otherwise.
	serverFirstWait = 250 * time.Millisecond
	refusedWait     = 3 * time.Second
	silenceWait     = time.Minute

	maxExcess = 256 // flows that are being told of the limit
)

// ServeFlow takes over a connection that the guest made to an endpoint.
func (p *Proxy) ServeFlow(conn net.Conn, to protocols.Endpoint) {
	if f := p.newFlow(conn); f != nil {
		f.to = to
		p.serveFlow(f)
	}
}

// ServeForwarded takes over a connection to a local port that stands for a database. Anyone on the machine
// can reach such a port, so it serves only those who log in with a placeholder.
func (p *Proxy) ServeForwarded(conn net.Conn, to protocols.Endpoint) {
	if f := p.newFlow(conn); f != nil {
		f.to, f.forwarded = to, true
		p.serveFlow(f)
	}
}

func (p *Proxy) newFlow(conn net.Conn) *flow {
	if p.flows.Load() >= maxFlows {
		p.closeIdleFlows()
	}
	n := p.flows.Add(1)
	f := &flow{peekConn: peekConn{Conn: withRawSyscalls(conn)}, excess: n > maxFlows, release: sync.OnceFunc(func() { p.flows.Add(-1) })}
	if n > maxFlows+maxExcess {
		f.Close()
		return nil
	}
	return f
}

// A flowHandler finds out what a flow carries, and passes it to the HTTP server, a stream decoder or a tunnel.
type flowHandler struct {
	*flow
	proxy   *Proxy
	policy  *activePolicy
	ctx     context.Context
	stream  *stream
	verdict firewall.Flow
	// refusal is why bytes other than HTTP may not pass, or nil if they may.
	refusal   *judge.Refusal
	approvals approvals
	server    *peekConn // dialled early, in case it speaks first
	record    trace.Record
}

// serveFlow judges a flow by its destination, and hands the HTTP in it to the pipeline.
func (p *Proxy) serveFlow(f *flow) {
	ctx, s, done := p.openStream(p.ctx)
	defer done()
	raw := f.Conn
	release := context.AfterFunc(ctx, func() { raw.Close() })
	defer release()

	h := &flowHandler{flow: f, proxy: p, ctx: ctx, stream: s}
	h.record = trace.Record{Time: time.Now(), Kind: trace.Firewall, Host: f.to.Host, Port: f.to.Port}
	bug := runRecovering(func() error {
		h.serve(release)
		return nil
	})
	if bug != nil {
		h.closeServer()
		f.Close()
		p.trace.write(h.policy.Policy, &h.record, bug)
	}
}

// serve runs a flow until it ends, or turns out to be HTTP. release is for serveSession.
func (h *flowHandler) serve(release func() bool) {
	p, f := h.proxy, h.flow
	h.judge()
	isHTTP, err := h.identify()
	if isHTTP && !f.forwarded {
		h.closeServer()
		p.handToServer(f)
		return
	}
	defer f.Close()
	defer h.closeServer()
	if h.policy != p.current.Load() {
		h.judge()
	}
	if err == nil && h.isInspected() {
		if protocol := h.findStreamProtocol(); protocol != "" {
			h.serveSession(protocol, release)
			return
		}
	}
	switch {
	case err == nil && h.refusal == nil:
		err = h.tunnel()
	case err == nil, h.verdict.Closed:
		err = h.refusal
	case errors.Is(err, errSilent) && h.server == nil:
		return // a connection that was opened ahead of need, and never used
	}
	h.recordVerdict(&h.record)
	p.trace.write(h.policy.Policy, &h.record, err)
}

// isInspected reports whether bytes other than HTTP go to a stream decoder, since no rule lets them pass unread.
func (h *flowHandler) isInspected() bool { return h.refusal != nil || h.verdict.Opaque.Observed }

// recordVerdict puts the verdict on the flow in a record.
func (h *flowHandler) recordVerdict(r *trace.Record) {
	h.policy.recordDecision(r, h.verdict.Opaque, h.to, nil)
	h.approvals.recordIn(r)
	if h.verdict.Uninspected {
		r.Body = trace.Unseen
	}
}

func (h *flowHandler) judge() {
	h.policy = h.proxy.current.Load()
	h.refusal = nil
	h.verdict = h.policy.Firewall.Flow(h.to)
	misnamed := h.checkServerName()
	switch {
	case h.excess:
		h.refusal = tooManyFlows()
		h.verdict.Uninspected = false
	case h.verdict.Opaque.Verdict == firewall.Deny:
		h.refusal = judge.RefusalOf(h.verdict.Opaque)
	case misnamed != nil:
		h.refusal = misnamed
	case h.forwarded:
		h.refusal = refuse(byCredential, "this port takes only the database's own protocol")
		h.verdict.Uninspected = false
	case !h.verdict.Uninspected && h.policy.Credentials.HasCredentialFor(h.to):
		h.refusal = refuse(byCredential,
			"a host with a credential takes only the protocols that verbot reads, unless a tcp rule says otherwise")
	}
}

func tooManyFlows() *judge.Refusal {
	return refuse(byLimit, fmt.Sprintf("the workspace has %d open connections, which is the limit", maxFlows))
}

// identify takes TLS off the flow if need be, and reports whether what it carries is HTTP.
func (h *flowHandler) identify() (isHTTP bool, err error) {
	if h.verdict.Uninspected {
		return false, nil
	}
	kind, err := h.sniff()
	if err != nil || kind != kindTLS {
		return kind == kindHTTP, err
	}
	h.closeServer()
	if terminated, err := h.terminateTLS(); !terminated {
		return false, err
	}
	if h.alpn == "h2" || h.alpn == "http/1.1" {
		return true, nil
	}
	kind, err = h.sniff()
	return kind == kindHTTP, err
}

var errSilent = errors.New("the client sent nothing")

// sniff reads enough of the flow to tell its protocol.
func (h *flowHandler) sniff() (flowKind, error) {
	defer h.setReadTimeout(0)
	switch {
	case h.refusal == nil && h.verdict.Opaque.Verdict == firewall.Allow, h.serverFirstProtocol() != "":
		h.setReadTimeout(serverFirstWait)
	case h.refusal == nil || h.verdict.Closed || h.excess:
		h.setReadTimeout(refusedWait)
	default:
		h.setReadTimeout(silenceWait)
	}
	for {
		err := h.peekMore()
		timedOut := errors.Is(err, os.ErrDeadlineExceeded)
		silent := timedOut && len(h.peeked) == 0
		if silent && h.isInspected() && h.serverFirstProtocol() != "" {
			return kindOther, nil
		}
		if silent && h.refusal == nil {
			if !h.awaitClient() {
				return kindOther, nil
			}
			h.setReadTimeout(serverFirstWait)
			err = nil
		}
		switch k := kindOf(h.peeked); {
		case k != kindUnsure:
			return k, nil
		case err == nil:
		case len(h.peeked) == 0 && !timedOut:
			return kindOther, errSilent
		default:
			return kindOther, nil
		}
	}
}

// awaitClient dials the server, since in some protocols it speaks first. It reports whether the client
// did after all, in which case what it says is still inspected.
func (h *flowHandler) awaitClient() bool {
	h.setReadTimeout(0)
	if h.dial() != nil {
		// The client may yet turn out to speak HTTP, and can then be told what went wrong.
		h.setReadTimeout(refusedWait)
		return h.peekMore() == nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := h.server.peekMore(); !errors.Is(err, os.ErrDeadlineExceeded) {
			h.setReadTimeout(-1)
		}
	}()
	err := h.peekMore()
	_ = h.server.SetReadDeadline(time.Unix(1, 0)) // if this fails, so has the read
	<-done
	_ = h.server.SetReadDeadline(time.Time{})
	return err == nil && len(h.server.peeked) == 0
}

// setReadTimeout bounds reads from the guest. Zero lifts the bound.
func (h *flowHandler) setReadTimeout(d time.Duration) {
	var at time.Time
	if d != 0 {
		at = time.Now().Add(d)
	}
	_ = h.SetReadDeadline(at) // it fails only on a closed connection, as the next read will
}

func (h *flowHandler) closeServer() {
	if h.server != nil {
		h.server.Close()
		h.server = nil
	}
}

// closeIdleFlows closes the HTTP/1 connections that are between requests, which a client expects at any time.
func (p *Proxy) closeIdleFlows() {
	p.server.SetKeepAlivesEnabled(false)
	p.server.SetKeepAlivesEnabled(true)
}
