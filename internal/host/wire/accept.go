package wire

import (
	"errors"
	"net"
	"time"
)

// Accept serves each connection in a goroutine of its own, until the listener is closed.
func Accept(l net.Listener, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of descriptors, until some flow ends
		default:
			go serve(conn)
		}
	}
}
