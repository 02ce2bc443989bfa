package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"verbot/internal/swap"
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
	_ = resp.Header.Write(head) // a buffer takes all
	if _, err := conn.Write(append(head.Bytes(), "\r\n"...)); err != nil {
		return err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	guest := &peekConn{conn, early}

	if x.converser != nil {
		c, fromGuest, fromServer := &conversation{exchange: x, guest: guest, server: server}, io.Reader(guest), io.Reader(server)
		if x.tripwire != nil {
			fromGuest = x.checkFrames(guest)
		}
		if scrubber != nil {
			fromServer = x.scrubFrames(server, scrubber)
		}
		return splice(x.ctx, guest, server, func() error { return c.up(fromGuest) }, func() error { return c.down(fromServer) })
	}
	var sent int64
	defer func() { x.body.sent.Add(sent) }()
	toGuest := func(piece []byte, _ bool) error {
		n, err := guest.Write(piece)
		x.record.BytesIn += int64(n)
		return err
	}
	up := func() error { return x.proxy.send(x.ctx, server, guest, &sent) }
	var frames *framing
	if strings.HasPrefix(protocol, "spdy/") {
		frames = spdyFraming()
	}
	down := func() error { return x.pump(server, scrubber, frames, toGuest) }
	switch {
	case protocol != "websocket" && scrubber != nil:
		scrubber.KeepLength() // its frames are not written anew
	case scrubber != nil:
		down = func() error { return eachPiece(x.scrubFrames(server, scrubber), toGuest) }
	}
	if protocol == "websocket" && x.tripwire != nil {
		up = func() error { return x.proxy.send(x.ctx, server, x.checkFrames(guest), &sent) }
	}
	return splice(x.ctx, guest, server, up, down)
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
