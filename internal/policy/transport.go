package policy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"verbot/internal/agent/oauth"
	"verbot/protocols"
)

// endpointOf returns where a web address leads. It refuses one that holds a login.
func endpointOf(address string) (protocols.Endpoint, bool) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return protocols.Endpoint{}, false
	}
	to, err := protocols.EndpointOf(u)
	return to, err == nil
}

// leadsToLoopback reports whether a request for a URL stays on this machine, once routes have been followed.
func (p *Policy) leadsToLoopback(address string) bool {
	to, ok := endpointOf(address)
	target, _ := p.Routes.Follow(to)
	return ok && oauth.IsLoopback(target.Host)
}

// adjustTransport makes verbot's own requests follow the policy's routes, CAs and parent proxy.
func (p *Policy) adjustTransport(t *http.Transport) {
	if roots, err := x509.SystemCertPool(); err == nil && p.UpstreamCAs != nil {
		for _, ca := range p.UpstreamCAs {
			roots.AddCert(ca)
		}
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		to, _ := protocols.ParseEndpoint(address, 0) // what is no endpoint has no route
		if target, routed := p.Routes.Follow(to); routed {
			address = target.String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	t.Proxy = func(r *http.Request) (*url.URL, error) { return p.parentFor(r.URL) }
}

// parentFor returns the parent proxy for one of verbot's own requests, or nil. Routes, loopback and NO_PROXY go direct.
func (p *Policy) parentFor(u *url.URL) (*url.URL, error) {
	to, _ := protocols.EndpointOf(u) // what is no endpoint has no route
	parent := p.ParentProxy.Reveal()
	if _, routed := p.Routes.Follow(to); routed || parent == "off" {
		return nil, nil
	}
	config := httpproxy.FromEnvironment()
	if parent != "" {
		config.HTTPSProxy = parent // plain HTTP is for such as a container's credentials, which are never far
	}
	return config.ProxyFunc()(u)
}

// Transport returns a transport for verbot's own rare requests, which follows the policy's routes, CAs and parent proxy.
func (p *Policy) Transport() http.RoundTripper { return ownTransport{p} }

type ownTransport struct{ policy *Policy }

// RoundTrip uses a new connection, since a token that works once cannot be sent again after a stale one.
// It reads the settings only now, as they may stand below the credential.
func (o ownTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	t := &http.Transport{DisableKeepAlives: true, ForceAttemptHTTP2: true}
	o.policy.adjustTransport(t)
	return t.RoundTrip(r)
}

// ownClient is for verbot's own frequent questions. It follows no redirect, which could take a key elsewhere.
func (p *Policy) ownClient() *http.Client {
	transport := &http.Transport{ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	p.adjustTransport(transport)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
