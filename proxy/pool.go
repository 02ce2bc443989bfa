package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
	"weak"

	"verbot/firewall"
)

// httpVersions are the versions of HTTP that a request can be sent in.
type httpVersions uint8

const (
	negotiated httpVersions = iota
	http1Only               // for a guest that speaks it
	plainHTTP2              // for gRPC without TLS
	tlsGRPC                 // negotiated, and seldom pinged
)

type poolKey struct {
	versions  httpVersions
	admission string
	// identity is the client certificate. A connection that has presented one speaks for its holder ever after.
	identity string
}

// dialKey is the context key of the firewall.Dial that a request's connection is made for.
type dialKey struct{}

// A pool is a transport that knows when it is safe to close its idle connections. net/http counts as idle one
// that it has just dialled for a request, and one whose empty response it has yet to hand over.
type pool struct {
	transport *http.Transport
	sending   sync.RWMutex
}

func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	p.sending.RLock()
	defer p.sending.RUnlock()
	return p.transport.RoundTrip(r)
}

// pool returns the pool whose connections a request may share.
func (u *activePolicy) pool(w httpVersions, what firewall.Dial, certificate *tls.Certificate) *pool {
	key := poolKey{versions: w, admission: u.Firewall.Pool(what)}
	if certificate != nil {
		key.identity = string(certificate.Certificate[0])
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.slept() { // the servers have long forgotten these connections
		u.closeIdle()
		clear(u.pools)
	}
	if u.pools[key] != nil {
		return u.pools[key]
	}
	alpn := []string{"h2", "http/1.1"}
	if w == http1Only {
		alpn = alpn[1:]
	}
	// net/http leaves a closed connection's ping timer running, which must not keep a whole policy in memory.
	owner := weak.Make(u)
	dial := func(encrypted bool) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, _ string) (net.Conn, error) {
			u := owner.Value()
			if u == nil {
				return nil, context.Canceled // a request holds its policy, so this one is over
			}
			conn, err := u.dial(ctx, ctx.Value(dialKey{}).(firewall.Dial), encrypted, alpn, certificate)
			if err != nil {
				return nil, err
			}
			setAckTimeout(conn, ackTimeout)
			if w == http1Only {
				conn = &http1Conn{Conn: conn}
			}
			return conn, nil
		}
	}
	t := &http.Transport{
		DialContext:            dial(false),
		DialTLSContext:         dial(true),
		Proxy:                  vetoResend,
		HTTP2:                  http2Pings(w == tlsGRPC || w == plainHTTP2),
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    256,
		ExpectContinueTimeout:  250 * time.Millisecond, // for a server that ignores Expect
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxHeaderRead,
	}
	t.Protocols.SetHTTP1(w != plainHTTP2)
	t.Protocols.SetHTTP2(w == negotiated || w == tlsGRPC)
	t.Protocols.SetUnencryptedHTTP2(w == plainHTTP2)
	u.pools[key] = &pool{transport: t}
	return u.pools[key]
}

// retire has the connections closed as they fall idle.
func (u *activePolicy) retire() {
	u.retired.Store(true)
	u.closeIdleIfRetired()
}

// closeIdleIfRetired follows each request.
func (u *activePolicy) closeIdleIfRetired() {
	if u.retired.Load() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.closeIdle()
	}
}

func (u *activePolicy) closeIdle() {
	for _, p := range u.pools {
		p.closeIdle()
		time.AfterFunc(time.Second, p.closeIdle) // net/http may still be putting a connection back
	}
}

func (p *pool) closeIdle() {
	if p.sending.TryLock() { // or else the last of its requests sweeps
		defer p.sending.Unlock()
		p.transport.CloseIdleConnections()
	}
}
