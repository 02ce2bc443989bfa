package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/protocols"
)

const (
	dialTimeout = 30 * time.Second
	// attemptGap is how long one address may keep the next from being tried (RFC 8305).
	attemptGap = 300 * time.Millisecond
)

// A network is the host's way out. Tests replace it.
type network struct {
	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	isOwn  func(netip.Addr) bool
}

func systemNetwork() network {
	return network{
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			return (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", addr.String())
		},
		isOwn: func(addr netip.Addr) bool {
			return addr.IsGlobalUnicast() && !addr.IsPrivate() && onInterface(addr) // the firewall knows the others already
		},
	}
}

func onInterface(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // where they cannot be listed, there is nothing to add
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == addr
	})
}

// An activePolicy is a policy in use, and the connections that were made under it. Its dial is the only place
// that opens a connection for the guest.
type activePolicy struct {
	*Policy
	network *network
	roots   func() *x509.CertPool

	mu    sync.Mutex
	pools map[poolKey]*pool
	slept func() bool

	retired atomic.Bool
}

func newActivePolicy(policy *Policy, n *network) *activePolicy {
	roots := sync.OnceValue(func() *x509.CertPool {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		for _, ca := range policy.UpstreamCAs {
			roots.AddCert(ca)
		}
		return roots
	})
	return &activePolicy{Policy: policy, network: n, roots: roots, pools: map[poolKey]*pool{}, slept: sleepDetector()}
}

// dial connects to an endpoint that has been allowed, with verified TLS if encrypted is set.
func (u *activePolicy) dial(
	ctx context.Context, what firewall.Dial, encrypted bool, alpn []string, certificate *tls.Certificate,
) (_ net.Conn, err error) {
	defer recoverPanic(&err) // a transport calls it on a goroutine of its own
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := u.connect(ctx, what, encrypted || what.Actions == nil)
	if err != nil || !encrypted {
		return conn, err
	}
	config := u.tlsConfig(what.To)
	config.NextProtos = alpn
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	conn, err = handshake(ctx, conn, config)
	if err != nil && mayLackCiphers(err) {
		return nil, explainHandshake(ctx, err, what.To, config, func() (net.Conn, error) { return u.connect(ctx, what, true) })
	}
	return conn, err
}

// tlsConfig returns the settings by which an endpoint's certificate is checked.
func (u *activePolicy) tlsConfig(to protocols.Endpoint) *tls.Config {
	trust := u.Trust[to.Canonical()]
	config := &tls.Config{ServerName: cmp.Or(trust.ServerName, to.Host), InsecureSkipVerify: trust.Insecure}
	if u.LegacyTLS != nil && u.LegacyTLS(to) {
		allowLegacyTLS(config)
	}
	if trust.CAs == nil {
		config.RootCAs = u.roots()
		return config
	}
	config.RootCAs = x509.NewCertPool()
	for _, ca := range slices.Concat(trust.CAs, u.UpstreamCAs) {
		config.RootCAs.AddCert(ca)
	}
	return config
}

var errHandshake = errors.New("the TLS handshake with the server failed")

func handshake(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	return secure, nil
}

// connect resolves, checks each address, and dials only those that pass. The addresses that were checked
// are the ones dialled, so a name cannot change its addresses in between.
func (u *activePolicy) connect(ctx context.Context, what firewall.Dial, tunnel bool) (net.Conn, error) {
	parent := u.parent(what.To, tunnel)
	var target protocols.Endpoint
	target, what.Routed = u.Routes.Follow(what.To)
	lookupCtx := ctx
	if parent != nil {
		var cancel context.CancelFunc
		lookupCtx, cancel = context.WithTimeout(ctx, parentLookupTimeout)
		defer cancel()
	}
	addrs, err := u.resolve(lookupCtx, target)
	if err != nil && parent == nil { // behind a parent, the host may have no resolver for the outside
		return nil, err
	}
	admitted, err := u.admitAll(what, addrs, parent != nil)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	what.Addr, what.Own = netip.AddrPort{}, false
	if parent != nil {
		conn, err = u.throughParent(ctx, parent, what.To, tunnel)
	} else {
		conn, what.Addr, err = u.network.dialFirstReachable(ctx, admitted)
	}
	if err != nil {
		return nil, err
	}
	return &dialledConn{withRawSyscalls(conn), what}, nil
}

// admitAll returns the addresses that may be dialled. Behind a parent, which could pick any of them, all have to pass.
func (u *activePolicy) admitAll(what firewall.Dial, addrs []netip.AddrPort, behindParent bool) ([]netip.AddrPort, error) {
	var admitted []netip.AddrPort
	var refused *judge.Refusal
	for _, addr := range addrs {
		if u.reserved(addr) {
			return nil, refuse(judge.AddressCheck, "it leads to verbot's own page, which no rule opens")
		}
		what.Addr, what.Own = addr, u.network.isOwn(addr.Addr())
		if d := u.Firewall.Admit(what); d.Verdict == firewall.Allow {
			admitted = append(admitted, addr)
		} else if refused == nil || refused.Verdict != firewall.Ask { // the user may yet open that one
			refused = judge.RefusalOf(d)
		}
	}
	if refused != nil && (admitted == nil || behindParent) {
		return nil, refused
	}
	return admitted, nil
}

// reserved also knows the unspecified addresses, since dialling one reaches loopback.
func (p *Policy) reserved(at netip.AddrPort) bool {
	addr := at.Addr().WithZone("")
	return p.Reserved != nil && p.Reserved(at.Port()) && (addr.IsLoopback() || addr.IsUnspecified() || onInterface(addr))
}

func (u *activePolicy) resolve(ctx context.Context, at protocols.Endpoint) (ports []netip.AddrPort, err error) {
	var addrs []netip.Addr
	if addr, err := netip.ParseAddr(at.Host); err == nil {
		addrs = []netip.Addr{addr}
	}
	if addr, ok := at.Addr(); ok && at.Canonical().Host == "127.0.0.1" {
		addrs = []netip.Addr{addr, netip.IPv6Loopback()} // servers on "localhost" listen on either
	}
	if addrs == nil {
		addrs, err = u.network.lookup(ctx, at.Host)
	}
	for _, addr := range addrs {
		ports = append(ports, netip.AddrPortFrom(addr.Unmap(), at.Port))
	}
	return ports, err
}

// dialFirstReachable dials addresses in order, each while the earlier ones are still trying, and keeps the first to connect.
func (n *network) dialFirstReachable(ctx context.Context, addrs []netip.AddrPort) (net.Conn, netip.AddrPort, error) {
	type attempt struct {
		conn net.Conn
		addr netip.AddrPort
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, over := make(chan attempt), make(chan struct{})
	defer close(over)
	var failures []error
	for started := 0; len(failures) < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go func(addr netip.AddrPort) {
				conn, err := n.dial(ctx, addr)
				select {
				case results <- attempt{conn, addr, err}:
				case <-over:
					if err == nil {
						conn.Close()
					}
				}
			}(addrs[started])
			started++
			next = time.After(attemptGap)
		}
		select {
		case <-next:
		case a := <-results:
			if a.err == nil {
				return a.conn, a.addr, nil
			}
			failures = append(failures, a.err)
		}
	}
	if failures == nil {
		return nil, netip.AddrPort{}, errors.New("the name has no address")
	}
	return nil, netip.AddrPort{}, failures[0]
}

// A dialledConn is a connection that remembers how it was admitted.
type dialledConn struct {
	net.Conn
	dial firewall.Dial
}

// Write is slow to fail. A server that turns down an upload responds and hangs up, and net/http reports
// whichever of the two it notices first.
func (c *dialledConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		time.Sleep(100 * time.Millisecond)
	}
	return n, err
}

func (c *dialledConn) CloseWrite() error { return closeWrite(c.Conn) }

func dialOf(conn net.Conn) firewall.Dial {
	switch c := conn.(type) {
	case *http1Conn:
		return dialOf(c.Conn)
	case *tls.Conn:
		return dialOf(c.NetConn())
	}
	return conn.(*dialledConn).dial
}
