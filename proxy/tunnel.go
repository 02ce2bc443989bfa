package proxy

import (
	"context"
	"io"

	"verbot/firewall"
	"verbot/protocols"
)

func (t *triage) dial() error {
	if t.server != nil {
		return nil
	}
	what := firewall.Dial{To: t.to}
	t.consent.require(t.upstream.Policy, t.check.Opaque, what)
	for {
		what.Approved = t.consent.rules
		t.proxy.allow(t.stream, t.upstream, what)
		connect := protocols.Action{Protocol: firewall.TCP, Verb: "connect", Resource: t.to.String()}
		if err := t.consent.obtain(t.ctx, t.proxy, &Question{To: t.to, Actions: []protocols.Action{connect}, Same: "flow"}); err != nil {
			return err
		}
		conn, err := t.upstream.dial(t.ctx, what, t.encrypted, nil, nil)
		if err == nil {
			t.proxy.allow(t.stream, t.upstream, dialOf(conn))
			t.server = &peekConn{Conn: conn}
		}
		if !t.consent.requireAddress(err) {
			return err
		}
	}
}

// tunnel passes the flow on without reading it.
func (t *triage) tunnel() error {
	if err := inTurn(t.dial, t.recordIntent); err != nil {
		return err
	}
	return splice(t.ctx, t.flow, t.server,
		func() error { return t.proxy.send(t.ctx, t.server, t.flow, &t.record.BytesOut) },
		func() (err error) {
			t.record.BytesIn, err = io.Copy(t.flow, t.server)
			return err
		})
}

// send copies what the guest sends, but not during a pause.
func (p *Proxy) send(ctx context.Context, server io.Writer, guest io.Reader, count *int64) error {
	return eachPiece(guest, func(piece []byte, _ bool) error {
		if err := p.gate(ctx); err != nil || len(piece) == 0 {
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
		if err := guard(direction); err != nil {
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
func (t *triage) recordIntent() error {
	intent := intentOf(&t.record)
	t.describe(intent)
	return t.proxy.keepIntent(t.upstream.Policy, intent)
}
