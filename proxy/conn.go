package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"verbot/protocols"
)

// A peekConn is a connection that can be looked into without consuming it.
type peekConn struct {
	net.Conn
	peeked []byte
}

// peekMore adds at least one byte to peeked.
func (c *peekConn) peekMore() error {
	buf := make([]byte, 2048)
	n, err := c.Conn.Read(buf)
	c.peeked = append(c.peeked, buf[:n]...)
	if n > 0 {
		return nil
	}
	return err
}

func (c *peekConn) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}

func (c *peekConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c io.Closer) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

// A flow is a connection from the guest, and what is known of where it is going.
type flow struct {
	peekConn
	to protocols.Endpoint
	// encrypted says that TLS has been taken off. alpn and serverName are from that handshake.
	encrypted        bool
	alpn, serverName string
	// password is set on a connection to the explicit proxy, whose requests each name their destination.
	password string
	// forwarded marks a flow to a local port that stands for its destination.
	forwarded bool
	// isHTTP marks a flow that has been handed to the HTTP server.
	isHTTP bool
	// excess marks a flow past the limit, which is only told so.
	excess  bool
	release func()

	// rejections is set once the HTTP server has the flow.
	rejections *rejectionWatcher
	// reason is for the status line of the next 403.
	reason atomic.Pointer[string]
	// capture is set while a request's header may be arriving.
	capture atomic.Pointer[headerCapture]
}

type flowKey struct{}

func (f *flow) Read(p []byte) (int, error) {
	n, err := f.peekConn.Read(p)
	f.capture.Load().add(p[:n])
	return n, err
}

func (f *flow) Close() error {
	f.release()
	return f.Conn.Close()
}

const (
	forbidden = "HTTP/1.1 403 Forbidden"
	// bare431 is what net/http writes, in one piece, for a header that it stops reading. No handler sees that request.
	bare431 = "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n" +
		"431 Request Header Fields Too Large"
)

// Write changes two responses in ways for which net/http has no setting. It puts a refusal into its status line,
// which is all that Python, pip and Maven show of a 403, and it has a 431 name the limit.
func (f *flow) Write(p []byte) (int, error) {
	f.rejections.watch(p)
	var changed []byte
	switch {
	case f.reason.Load() != nil && bytes.HasPrefix(p, []byte(forbidden+"\r\n")):
		changed = append([]byte(forbidden+" - "+*f.reason.Swap(nil)), p[len(forbidden):]...)
	case string(p) == bare431 && f.isHTTP:
		changed = headerTooLarge()
	default:
		return f.Conn.Write(p)
	}
	if _, err := f.Conn.Write(changed); err != nil {
		return 0, err
	}
	return len(p), nil
}

func headerTooLarge() []byte {
	why := fmt.Sprintf("verbot: refused by %s: %s", byLimit, headerPastReadLimit().Reason)
	const form = "HTTP/1.1 431 Request Header Fields Too Large - %[1]s\r\n%s: %s\r\nContent-Type: text/plain; charset=utf-8\r\n" +
		"Content-Length: %d\r\nConnection: close\r\n\r\n%[1]s\n"
	return fmt.Appendf(nil, form, why, ruleHeader, byLimit, len(why)+1)
}

// flowListener is the listener through which flows that carry HTTP reach the server.
type flowListener struct {
	flows  chan *flow
	closed chan struct{}
	once   sync.Once
}

func newFlowListener() *flowListener {
	return &flowListener{flows: make(chan *flow), closed: make(chan struct{})}
}

func (a *flowListener) push(f *flow) {
	f.isHTTP = true
	f.capture.Store(new(headerCapture))
	select {
	case a.flows <- f:
	case <-a.closed:
		f.Close()
	}
}

func (a *flowListener) Accept() (net.Conn, error) {
	select {
	case f := <-a.flows:
		return f, nil
	case <-a.closed:
		return nil, net.ErrClosed
	}
}

func (a *flowListener) Close() error {
	a.once.Do(func() { close(a.closed) })
	return nil
}

func (a *flowListener) Addr() net.Addr { return &net.TCPAddr{} }
