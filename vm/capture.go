package vm

import (
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"verbot/internal/wire"
)

const maxDNSStreams = 64

// capture is the host's side of the sockets to which the guest's traffic is redirected. They were bound
// inside the guest and handed out, so the host accepts on them itself, and nothing is copied in between.
type capture struct {
	resolver  resolver
	hostPorts atomic.Pointer[[]PortRange]
	sockets   []io.Closer
}

// start serves the sockets: for each address family, one for TCP and one for DNS.
func (c *capture) start(files []*os.File, hostPorts []PortRange, handle func(net.Conn, string, uint16)) error {
	defer wire.Close(files...)
	c.resolver.ipv6 = len(files) > 2
	c.hostPorts.Store(&hostPorts)
	dnsStreams := make(chan struct{}, maxDNSStreams)
	for pair := range slices.Chunk(files, 2) {
		listener, err := net.FileListener(pair[0])
		if err != nil {
			return err
		}
		c.sockets = append(c.sockets, listener)
		packets, err := net.FilePacketConn(pair[1])
		if err != nil {
			return err
		}
		c.sockets = append(c.sockets, packets)
		go c.resolver.servePackets(packets)
		go wire.Accept(listener, func(conn net.Conn) { c.serve(conn, dnsStreams, handle) })
	}
	return nil
}

func (c *capture) serve(conn net.Conn, dnsStreams chan struct{}, handle func(net.Conn, string, uint16)) {
	switch to, err := originalDestination(conn.(*net.TCPConn)); {
	case err != nil, to.Addr().IsLoopback() && !c.isHostPort(to.Port()): // the guest has found the capture port itself
		conn.Close()
	case to.Port() != dnsPort || to.Addr().IsLoopback():
		handle(conn, c.resolver.names.host(to.Addr()), to.Port())
	default:
		select {
		case dnsStreams <- struct{}{}:
			c.resolver.serveStream(conn)
			<-dnsStreams
		default:
			conn.Close()
		}
	}
}

func (c *capture) isHostPort(port uint16) bool {
	return slices.ContainsFunc(*c.hostPorts.Load(), func(r PortRange) bool { return r.From <= port && port <= r.To })
}

func (c *capture) close() {
	for _, s := range c.sockets {
		s.Close()
	}
}
