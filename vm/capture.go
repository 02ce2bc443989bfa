package vm

import (
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"verbot/internal/host/wire"
)

const maxDNSStreams = 64

// capture receives the guest's redirected traffic. It serves DNS itself, and passes other connections on with the name that the
// guest looked up.
type capture struct {
	resolver   resolver
	hostPorts  atomic.Pointer[[]PortRange]
	handle     func(net.Conn, string, uint16)
	dnsStreams chan struct{}
	sockets    []io.Closer
}

func (c *capture) configure(spec Spec) {
	c.handle = spec.Handle
	c.dnsStreams = make(chan struct{}, maxDNSStreams)
	c.resolver.lookup = spec.Lookup
	c.hostPorts.Store(&spec.HostPorts)
}

// start serves the sockets to which traffic is redirected in namespaces. They were bound inside and handed
// out, so the host accepts on them itself, and nothing is copied in between.
func (c *capture) start(files []*os.File) (err error) {
	c.resolver.ipv6 = len(files) > 2
	c.sockets, err = serveRedirected(files, c.serve, c.resolver.respond)
	return err
}

// serveRedirected takes over, for each address family, a socket for TCP and one for DNS.
func serveRedirected(files []*os.File, serve func(net.Conn, netip.AddrPort), respond func([]byte) []byte) (sockets []io.Closer, err error) {
	defer wire.Close(files...)
	for pair := range slices.Chunk(files, 2) {
		listener, err := net.FileListener(pair[0])
		if err != nil {
			return sockets, err
		}
		sockets = append(sockets, listener)
		packets, err := net.FilePacketConn(pair[1])
		if err != nil {
			return sockets, err
		}
		sockets = append(sockets, packets)
		go servePackets(packets, respond)
		go wire.Accept(listener, func(conn net.Conn) {
			to, _ := originalDestination(conn.(*net.TCPConn)) // without one, the address is invalid and serve closes the connection
			serve(conn, to)
		})
	}
	return sockets, nil
}

// serve takes over a connection. In a virtual machine, its destination is whatever the guest says.
func (c *capture) serve(conn net.Conn, to netip.AddrPort) {
	switch {
	case !to.IsValid(), to.Addr().IsLoopback() && !c.isHostPort(to.Port()): // the guest has found the capture port itself
		conn.Close()
	case to.Port() != dnsPort || to.Addr().IsLoopback():
		c.handle(conn, c.resolver.names.host(to.Addr()), to.Port())
	default:
		select {
		case c.dnsStreams <- struct{}{}:
			c.resolver.serveStream(conn)
			<-c.dnsStreams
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
