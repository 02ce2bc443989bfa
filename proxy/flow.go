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
		p.shedIdle()
	}
	n := p.flows.Add(1)
	f := &flow{peekConn: peekConn{Conn: brisk(conn)}, excess: n > maxFlows, release: sync.OnceFunc(func() { p.flows.Add(-1) })}
	if n > maxFlows+maxExcess {
		f.Close()
		return nil
	}
	return f
}

// A triage is a flow of which it is not yet known whether it carries HTTP.
type triage struct {
	*flow
	proxy    *Proxy
	upstream *upstream
	ctx      context.Context
	stream   *stream
	check    firewall.Flow
	// refusal is why bytes other than HTTP may not pass, or nil if they may.
	refusal *judge.Refusal
	consent consent
	server  *peekConn // dialled early, in case it speaks first
	record  trace.Record
}

// serveFlow is the first layer: it judges a flow by its destination, and hands the HTTP in it to the pipeline.
func (p *Proxy) serveFlow(f *flow) {
	ctx, s, done := p.open(p.ctx)
	defer done()
	raw := f.Conn
	release := context.AfterFunc(ctx, func() { raw.Close() })
	defer release()

	t := &triage{flow: f, proxy: p, ctx: ctx, stream: s}
	t.record = trace.Record{Time: time.Now(), Kind: trace.Firewall, Host: f.to.Host, Port: f.to.Port}
	if bug := guard(func() error { t.serve(release); return nil }); bug != nil {
		t.hangUpServer()
		f.Close()
		p.finish(t.upstream.Policy, &t.record, bug)
	}
}

// serve runs a flow until it ends, or turns out to be HTTP. release is for serveSession.
func (t *triage) serve(release func() bool) {
	p, f := t.proxy, t.flow
	t.judge()
	isHTTP, err := t.identify()
	if isHTTP && !f.forwarded {
		t.hangUpServer()
		p.handToServer(f)
		return
	}
	defer f.Close()
	defer t.hangUpServer()
	if t.upstream != p.current.Load() {
		t.judge()
	}
	if err == nil && t.isInspected() {
		if protocol := t.findStreamProtocol(); protocol != "" {
			t.serveSession(protocol, release)
			return
		}
	}
	switch {
	case err == nil && t.refusal == nil:
		err = t.tunnel()
	case err == nil, t.check.Closed:
		err = t.refusal
	case errors.Is(err, errSilent) && t.server == nil:
		return // a connection that was opened ahead of need, and never used
	}
	t.describe(&t.record)
	p.finish(t.upstream.Policy, &t.record, err)
}

// isInspected reports whether bytes other than HTTP go to a stream decoder, since no rule lets them pass unread.
func (t *triage) isInspected() bool { return t.refusal != nil || t.check.Opaque.Observed }

// describe puts the verdict on the flow in a record.
func (t *triage) describe(r *trace.Record) {
	t.upstream.noteDecision(r, t.check.Opaque, t.to, nil)
	t.consent.note(r)
	if t.check.Uninspected {
		r.Body = trace.Unseen
	}
}

func (t *triage) judge() {
	t.upstream, t.refusal = t.proxy.current.Load(), nil
	t.check = t.upstream.Firewall.Flow(t.to)
	switch misnamed := t.checkServerName(); {
	case t.excess:
		t.refusal, t.check.Uninspected = tooManyFlows(), false
	case t.check.Opaque.Verdict == firewall.Deny:
		t.refusal = judge.RefusalOf(t.check.Opaque)
	case misnamed != nil:
		t.refusal = misnamed
	case t.forwarded:
		t.refusal, t.check.Uninspected = refuse(byCredential, "this port takes only the database's own protocol"), false
	case !t.check.Uninspected && t.upstream.Credentials.HasCredentialFor(t.to):
		t.refusal = refuse(byCredential,
			"a host with a credential takes only the protocols that verbot reads, unless a tcp rule says otherwise")
	}
}

func tooManyFlows() *judge.Refusal {
	return refuse(byLimit, fmt.Sprintf("the workspace has %d open connections, which is the limit", maxFlows))
}

// identify takes TLS off the flow if need be, and reports whether what it carries is HTTP.
func (t *triage) identify() (isHTTP bool, err error) {
	if t.check.Uninspected {
		return false, nil
	}
	kind, err := t.sniff()
	if err != nil || kind != kindTLS {
		return kind == kindHTTP, err
	}
	t.hangUpServer()
	if terminated, err := t.terminate(); !terminated {
		return false, err
	}
	if t.alpn == "h2" || t.alpn == "http/1.1" {
		return true, nil
	}
	kind, err = t.sniff()
	return kind == kindHTTP, err
}

var errSilent = errors.New("the client sent nothing")

// sniff reads enough of the flow to tell its protocol.
func (t *triage) sniff() (kind, error) {
	defer t.deadline(0)
	switch {
	case t.refusal == nil && t.check.Opaque.Verdict == firewall.Allow, t.serverFirstProtocol() != "":
		t.deadline(serverFirstWait)
	case t.refusal == nil || t.check.Closed || t.excess:
		t.deadline(refusedWait)
	default:
		t.deadline(silenceWait)
	}
	for {
		err := t.peekMore()
		timedOut := errors.Is(err, os.ErrDeadlineExceeded)
		silent := timedOut && len(t.peeked) == 0
		if silent && t.isInspected() && t.serverFirstProtocol() != "" {
			return kindOther, nil
		}
		if silent && t.refusal == nil {
			if !t.awaitClient() {
				return kindOther, nil
			}
			t.deadline(serverFirstWait)
			err = nil
		}
		switch k := kindOf(t.peeked); {
		case k != kindUnsure:
			return k, nil
		case err == nil:
		case len(t.peeked) == 0 && !timedOut:
			return kindOther, errSilent
		default:
			return kindOther, nil
		}
	}
}

// awaitClient dials the server, since in some protocols it speaks first. It reports whether the client
// did after all, in which case what it says is still inspected.
func (t *triage) awaitClient() bool {
	t.deadline(0)
	if t.dial() != nil {
		// The client may yet turn out to speak HTTP, and can then be told what went wrong.
		t.deadline(refusedWait)
		return t.peekMore() == nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := t.server.peekMore(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.deadline(-1)
		}
	}()
	err := t.peekMore()
	_ = t.server.SetReadDeadline(time.Unix(1, 0)) // if this fails, so has the read
	<-done
	_ = t.server.SetReadDeadline(time.Time{})
	return err == nil && len(t.server.peeked) == 0
}

// deadline bounds reads from the guest. Zero lifts the bound.
func (t *triage) deadline(d time.Duration) {
	var at time.Time
	if d != 0 {
		at = time.Now().Add(d)
	}
	_ = t.SetReadDeadline(at) // it fails only on a closed connection, as the next read will
}

func (t *triage) hangUpServer() {
	if t.server != nil {
		t.server.Close()
		t.server = nil
	}
}
