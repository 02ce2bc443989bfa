package proxy

import (
	"context"
	"io"

	"verbot/firewall"
	"verbot/protocols"
)

func (h *flowHandler) dial() error {
	if h.server != nil {
		return nil
	}
	what := firewall.Dial{To: h.to}
	h.approvals.require(h.policy.Policy, h.verdict.Opaque, what)
	for {
		what.Approved = h.approvals.rules
		h.proxy.setAllowed(h.stream, h.policy, what)
		connect := protocols.Action{Protocol: firewall.TCP, Verb: "connect", Resource: h.to.String()}
		if err := h.approvals.obtain(h.ctx, h.proxy,
			&Question{To: h.to, Actions: []protocols.Action{connect}, Fingerprint: "flow"}); err != nil {
			return err
		}
		conn, err := h.policy.dial(h.ctx, what, h.encrypted, nil, nil)
		if err == nil {
			h.proxy.setAllowed(h.stream, h.policy, dialOf(conn))
			h.server = &peekConn{Conn: conn}
		}
		if !h.approvals.requireAddress(err) {
			return err
		}
	}
}

// tunnel passes the flow on without reading it.
func (h *flowHandler) tunnel() error {
	if err := runSteps(h.dial, h.recordIntent); err != nil {
		return err
	}
	return splice(h.ctx, h.flow, h.server,
		func() error { return h.proxy.copyToServer(h.ctx, h.server, h.flow, &h.record.BytesOut) },
		func() (err error) {
			h.record.BytesIn, err = io.Copy(h.flow, h.server)
			return err
		})
}

// copyToServer copies what the guest sends, but not during a pause.
func (p *Proxy) copyToServer(ctx context.Context, server io.Writer, guest io.Reader, count *int64) error {
	return eachPiece(guest, func(piece []byte, _ bool) error {
		if err := p.waitIfPaused(ctx); err != nil || len(piece) == 0 {
			return err
		}
		n, err := server.Write(piece)
		*count += int64(n)
		return err
	})
}

// splice runs the two directions of a connection. One that ends is half-closed; one that fails, or the
// context's end, stops both.
func splice(ctx context.Context, guest, server io.Closer, up, down func() error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() {
		guest.Close()
		server.Close()
	})
	run := func(direction func() error, to io.Closer) {
		if err := runRecovering(direction); err != nil {
			stop(err)
		} else {
			_ = closeWrite(to) // it fails only if the peer has gone, which the other direction will find
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(up, server)
	}()
	run(down, guest)
	<-done
	return context.Cause(ctx)
}

// recordIntent puts a flow that is not read in the trace before it is forwarded, since it may do anything.
func (h *flowHandler) recordIntent() error {
	intent := intentOf(&h.record)
	h.recordVerdict(intent)
	return h.proxy.trace.writeIntent(h.policy.Policy, intent)
}
