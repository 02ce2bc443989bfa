// Package outbound says how this machine reaches servers, and makes the transports for verbot's own requests, such as a token's refresh.
// A guest's requests never go through them.
package outbound

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"verbot/protocols"
	"verbot/swap"
)

// A Network is what a policy says about reaching servers.
type Network struct {
	Routes protocols.Routes
	// UpstreamCAs are trusted beside the system's.
	UpstreamCAs []*x509.Certificate
	// ParentProxy is a URL, "off", or empty to follow the environment.
	ParentProxy swap.Secret

	// Trust and DedicatedProxies are for the endpoints, in canonical form, that have a CA or a parent proxy of their own.
	// They apply to a guest's requests only.
	Trust            map[protocols.Endpoint]protocols.ServerTrust
	DedicatedProxies map[protocols.Endpoint]swap.Secret
}

// AdjustTransport makes verbot's own requests follow the policy's routes, CAs and parent proxy.
func (n *Network) AdjustTransport(t *http.Transport) {
	if roots, err := x509.SystemCertPool(); err == nil && n.UpstreamCAs != nil {
		for _, ca := range n.UpstreamCAs {
			roots.AddCert(ca)
		}
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		to, _ := protocols.ParseEndpoint(address, 0) // what is no endpoint has no route
		if target, routed := n.Routes.Follow(to); routed {
			address = target.String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	t.Proxy = func(r *http.Request) (*url.URL, error) { return n.parentFor(r.URL) }
}

// parentFor returns the parent proxy for one of verbot's own requests, or nil. Routes, loopback and NO_PROXY go direct.
func (n *Network) parentFor(u *url.URL) (*url.URL, error) {
	to, _ := protocols.EndpointOf(u) // what is no endpoint has no route
	parent := n.ParentProxy.Reveal()
	if _, routed := n.Routes.Follow(to); routed || parent == "off" {
		return nil, nil
	}
	config := httpproxy.FromEnvironment()
	if parent != "" {
		config.HTTPSProxy = parent // plain HTTP is only used for local services, such as a container's credentials
	}
	return config.ProxyFunc()(u)
}

// Transport returns a transport for verbot's own rare requests, which follows the policy's routes, CAs and parent proxy.
func (n *Network) Transport() http.RoundTripper { return singleUseTransport{n} }

type singleUseTransport struct{ network *Network }

// RoundTrip uses a new connection, since a single-use token cannot be sent again after a stale connection fails. It reads the
// network settings only now, since the policy may set them after the credential's line.
func (o singleUseTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	t := &http.Transport{DisableKeepAlives: true, ForceAttemptHTTP2: true}
	o.network.AdjustTransport(t)
	return t.RoundTrip(r)
}

// Client returns a client for verbot's own frequent requests. It follows no redirect, which could send a key to another host.
func (n *Network) Client() *http.Client {
	transport := &http.Transport{ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	n.AdjustTransport(transport)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
