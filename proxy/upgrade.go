package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"verbot/swap"
)

// upgrade relays a connection that has switched protocols.
func (x *exchange) upgrade(resp *http.Response, scrubber *swap.Scrubber) error {
	protocol := strings.ToLower(resp.Header.Get("Upgrade"))
	server, ok := resp.Body.(io.ReadWriteCloser)
	if !ok || protocol == "" || protocol != x.req.Upgrade() {
		return errors.New("the server switched to a protocol that was not asked for")
	}
	if (scrubber != nil || x.tripwire != nil || x.converser != nil) && resp.Header["Sec-Websocket-Extensions"] != nil {
		return errUnreadable
	}
	conn, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	x.answered, x.record.Status = true, resp.StatusCode
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	x.responseCase.restore(resp.Header)
	_ = resp.Header.Write(head) // a buffer takes all
	if _, err := conn.Write(append(head.Bytes(), "\r\n"...)); err != nil {
		return err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	guest := &peekConn{conn, early}

	if protocol == "websocket" {
		return x.relayWebSocket(guest, server, scrubber)
	}
	var frames *framing
	if strings.HasPrefix(protocol, "spdy/") {
		frames = spdyFraming()
	}
	if scrubber != nil {
		scrubber.KeepLength() // its frames are not written anew
	}
	return splice(x.ctx, guest, server,
		func() error { return x.sendUp(server, guest) },
		func() error { return x.pump(server, scrubber, frames, x.writerTo(guest)) })
}

func (x *exchange) relayWebSocket(guest, server io.ReadWriteCloser, scrubber *swap.Scrubber) error {
	var fromGuest, fromServer io.Reader = guest, server
	if x.tripwire != nil {
		fromGuest = x.checkFrames(guest)
	}
	if scrubber != nil {
		fromServer = x.scrubFrames(server, scrubber)
	}
	if x.converser != nil {
		c := &conversation{exchange: x, guest: guest, server: server}
		return splice(x.ctx, guest, server,
			func() error { return c.up(fromGuest) },
			func() error { return c.down(fromServer) })
	}
	return splice(x.ctx, guest, server,
		func() error { return x.sendUp(server, fromGuest) },
		func() error { return eachPiece(fromServer, x.writerTo(guest)) })
}

// sendUp copies what the guest sends after the upgrade, and counts it as body.
func (x *exchange) sendUp(server io.Writer, guest io.Reader) error {
	var sent int64
	defer func() { x.body.sent.Add(sent) }()
	return x.proxy.send(x.ctx, server, guest, &sent)
}

// writerTo returns a function that passes pieces to the guest, and counts them as body.
func (x *exchange) writerTo(guest io.Writer) func(piece []byte, last bool) error {
	return func(piece []byte, _ bool) error {
		n, err := guest.Write(piece)
		x.record.BytesIn += int64(n)
		return err
	}
}

func (x *exchange) scrubFrames(server io.Reader, scrubber *swap.Scrubber) io.Reader {
	control := x.scrubber()
	control.KeepLength() // a control frame has at most 125 bytes
	return newFrameFilter(server, func(payload []byte, isControl, last bool) ([]byte, error) {
		if isControl {
			return control.Feed(payload, true), nil
		}
		return scrubber.Feed(payload, last), nil
	})
}

func (x *exchange) checkFrames(guest io.Reader) io.Reader {
	data, control, warned := x.upstream.Credentials.Tripwire(x.req.To), x.upstream.Credentials.Tripwire(x.req.To), false
	return newFrameFilter(guest, func(payload []byte, isControl, last bool) ([]byte, error) {
		if isControl {
			return x.checkBody(control, payload, true, &warned)
		}
		return x.checkBody(data, payload, last, &warned)
	})
}
