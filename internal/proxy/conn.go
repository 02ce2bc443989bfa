package proxy

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"verbot/internal/protocols"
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
	if c.peeked = append(c.peeked, buf[:n]...); n > 0 {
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
	// excess marks a flow past the limit, which is only told so.
	excess  bool
	release func()

	reason atomic.Pointer[string]
}

type flowKey struct{}

func (f *flow) Close() error {
	f.release()
	return f.Conn.Close()
}

const forbidden = "HTTP/1.1 403 Forbidden"

// Write puts a refusal into its status line, which is all that Python, pip and Maven show of a 403.
// net/http has no way to set a reason phrase.
func (f *flow) Write(p []byte) (int, error) {
	if f.reason.Load() == nil || !bytes.HasPrefix(p, []byte(forbidden+"\r\n")) {
		return f.Conn.Write(p)
	}
	if _, err := f.Conn.Write(append([]byte(forbidden+" - "+*f.reason.Swap(nil)), p[len(forbidden):]...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// arrivals is the listener through which flows that carry HTTP reach the server.
type arrivals struct {
	flows  chan *flow
	closed chan struct{}
	once   sync.Once
}

func newArrivals() *arrivals { return &arrivals{flows: make(chan *flow), closed: make(chan struct{})} }

func (a *arrivals) push(f *flow) {
	select {
	case a.flows <- f:
	case <-a.closed:
		f.Close()
	}
}

func (a *arrivals) Accept() (net.Conn, error) {
	select {
	case f := <-a.flows:
		return f, nil
	case <-a.closed:
		return nil, net.ErrClosed
	}
}

func (a *arrivals) Close() error {
	a.once.Do(func() { close(a.closed) })
	return nil
}

func (a *arrivals) Addr() net.Addr { return &net.TCPAddr{} }
