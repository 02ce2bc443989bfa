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

// capture takes the guest's traffic: it answers DNS, and hands on the rest with the name that was looked up.
type capture struct {
	resolver   resolver
	hostPorts  atomic.Pointer[[]PortRange]
	handle     func(net.Conn, string, uint16)
	dnsStreams chan struct{}
	sockets    []io.Closer
}

func (c *capture) route(spec Spec) {
	c.handle, c.dnsStreams = spec.Handle, make(chan struct{}, maxDNSStreams)
	c.resolver.lookup = spec.Lookup
	c.hostPorts.Store(&spec.HostPorts)
}

// start serves the sockets to which traffic is redirected in namespaces. They were bound inside and handed
// out, so the host accepts on them itself, and nothing is copied in between.
func (c *capture) start(files []*os.File) (err error) {
	c.resolver.ipv6 = len(files) > 2
	c.sockets, err = serveRedirected(files, c.serve, c.resolver.answer)
	return err
}

// serveRedirected takes over, for each address family, a socket for TCP and one for DNS.
func serveRedirected(files []*os.File, serve func(net.Conn, netip.AddrPort), answer func([]byte) []byte) (sockets []io.Closer, err error) {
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
		go servePackets(packets, answer)
		go wire.Accept(listener, func(conn net.Conn) {
			to, _ := originalDestination(conn.(*net.TCPConn)) // what has none is not valid, and is closed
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
