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
func (r *responseRelay) upgrade(resp *http.Response, names headerCase, scrubber *swap.Scrubber) error {
	protocol := strings.ToLower(resp.Header.Get("Upgrade"))
	server, ok := resp.Body.(io.ReadWriteCloser)
	if !ok || protocol == "" || protocol != r.req.Upgrade() {
		return errors.New("the server switched to a protocol that was not asked for")
	}
	if (scrubber != nil || r.tripwire.isArmed() || r.auth.messageDecoder != nil) && resp.Header["Sec-Websocket-Extensions"] != nil {
		return errUnreadable
	}
	conn, buffered, err := http.NewResponseController(r.w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	r.recorder.setResponded(resp.StatusCode)
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	names.restore(resp.Header)
	_ = resp.Header.Write(head) // a buffer takes all
	if _, err := conn.Write(append(head.Bytes(), "\r\n"...)); err != nil {
		return err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	guest := &peekConn{conn, early}

	if protocol == "websocket" {
		return r.relayWebSocket(guest, server, scrubber)
	}
	var frames *framing
	if strings.HasPrefix(protocol, "spdy/") {
		frames = spdyFraming()
	}
	if scrubber != nil {
		scrubber.KeepLength() // its frames are not written anew
	}
	return splice(r.ctx, guest, server,
		func() error { return r.copyToServer(server, guest) },
		func() error { return r.copyScrubbed(server, scrubber, frames, r.writerTo(guest)) })
}

func (r *responseRelay) relayWebSocket(guest, server io.ReadWriteCloser, scrubber *swap.Scrubber) error {
	var fromGuest, fromServer io.Reader = guest, server
	if r.tripwire.isArmed() {
		fromGuest = r.tripwire.checkFrames(guest)
	}
	if scrubber != nil {
		fromServer = r.scrubFrames(server, scrubber)
	}
	if r.auth.messageDecoder != nil {
		c := &judgedWebSocket{scope: r.scope, req: r.req, auth: r.auth, recorder: r.recorder, guest: guest, server: server}
		return splice(r.ctx, guest, server,
			func() error { return c.relayFromGuest(fromGuest) },
			func() error { return c.relayFromServer(fromServer) })
	}
	return splice(r.ctx, guest, server,
		func() error { return r.copyToServer(server, fromGuest) },
		func() error { return eachPiece(fromServer, r.writerTo(guest)) })
}

// copyToServer copies what the guest sends after the upgrade, and counts it as body.
func (r *responseRelay) copyToServer(server io.Writer, guest io.Reader) error {
	var sent int64
	defer func() { r.body.sent.Add(sent) }()
	return r.proxy.copyToServer(r.ctx, server, guest, &sent)
}

// writerTo returns a function that passes pieces to the guest, and counts them as body.
func (r *responseRelay) writerTo(guest io.Writer) func(piece []byte, last bool) error {
	return func(piece []byte, _ bool) error {
		n, err := guest.Write(piece)
		r.recorder.record.BytesIn += int64(n)
		return err
	}
}

func (r *responseRelay) scrubFrames(server io.Reader, scrubber *swap.Scrubber) io.Reader {
	control := r.auth.newScrubber()
	control.KeepLength() // a control frame has at most 125 bytes
	return newFrameFilter(server, func(payload []byte, isControl, last bool) ([]byte, error) {
		if isControl {
			return control.Feed(payload, true), nil
		}
		return scrubber.Feed(payload, last), nil
	})
}
