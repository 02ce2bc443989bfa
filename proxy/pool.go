package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"verbot/firewall"
)

// A wire is the versions of HTTP that a request can be sent in.
type wire uint8

const (
	negotiated wire = iota
	http1Only       // for a guest that speaks it
	plainHTTP2      // for gRPC without TLS
)

type poolKey struct {
	wire      wire
	admission string
	// identity is the client certificate. A connection that has presented one speaks for its holder ever after.
	identity string
}

// dialKey is the context key of the firewall.Dial that a request's connection is made for.
type dialKey struct{}

// pool returns the transport whose connections a request may share.
func (u *upstream) pool(w wire, what firewall.Dial, certificate *tls.Certificate) *http.Transport {
	key := poolKey{wire: w, admission: u.Firewall.Pool(what)}
	if certificate != nil {
		key.identity = string(certificate.Certificate[0])
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pools[key] != nil {
		return u.pools[key]
	}
	alpn := []string{"h2", "http/1.1"}
	if w == http1Only {
		alpn = alpn[1:]
	}
	dial := func(encrypted bool) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, _ string) (net.Conn, error) {
			return u.dial(ctx, ctx.Value(dialKey{}).(firewall.Dial), encrypted, alpn, certificate)
		}
	}
	t := &http.Transport{
		DialContext:            dial(false),
		DialTLSContext:         dial(true),
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    256,
		ExpectContinueTimeout:  250 * time.Millisecond, // for a server that ignores Expect
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
	}
	t.Protocols.SetHTTP1(w != plainHTTP2)
	t.Protocols.SetHTTP2(w == negotiated)
	t.Protocols.SetUnencryptedHTTP2(w == plainHTTP2)
	u.pools[key] = t
	return t
}

// retire closes the idle connections. Those in use close when they have been idle for a while.
func (u *upstream) retire() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, t := range u.pools {
		t.CloseIdleConnections()
	}
}
