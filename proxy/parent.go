package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	socks "golang.org/x/net/proxy"

	"verbot/protocols"
	"verbot/swap"
)

const parentLookupTimeout = 2 * time.Second

// A Parent is a proxy that the host itself has to go through.
type Parent struct {
	// Scheme is http, https or socks5.
	Scheme   string
	At       protocols.Endpoint
	User     string
	Password swap.Secret
	// Dedicated marks the proxy of one server, as a kubeconfig names it.
	Dedicated bool
}

// parent returns the proxy for an endpoint, or nil. Routes and the host's own ports are dialled directly, unless the
// proxy is dedicated: behind that, even a loopback address is another machine.
func (p *Policy) parent(to protocols.Endpoint, encrypted bool) *Parent {
	if p.Parent == nil {
		return nil
	}
	parent := p.Parent(to, encrypted)
	if parent == nil || parent.Dedicated {
		return parent
	}
	addr, _ := to.Addr()
	if _, routed := p.Routes.Follow(to); routed || addr.IsLoopback() {
		return nil
	}
	return parent
}

// parentTLSConfig returns the settings by which the certificate of an endpoint's parent is checked. kubectl checks a
// cluster's proxy as it checks the cluster.
func (u *activePolicy) parentTLSConfig(p *Parent, to protocols.Endpoint) *tls.Config {
	config := u.tlsConfig(p.At)
	if p.Dedicated {
		trust := u.Trust[to.Canonical()]
		config.InsecureSkipVerify, config.RootCAs = trust.Insecure, config.RootCAs.Clone()
		for _, ca := range trust.CAs {
			config.RootCAs.AddCert(ca)
		}
	}
	return config
}

func (p *Parent) authorize(h http.Header) {
	if p.User != "" {
		h.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(p.User+":"+p.Password.Reveal())))
	}
}

var errParent = errors.New("the parent proxy failed")

// throughParent connects to an endpoint by way of a parent. Without tunnel, an HTTP parent is left waiting
// for requests with absolute URLs, since many allow CONNECT to port 443 only.
func (u *activePolicy) throughParent(ctx context.Context, p *Parent, to protocols.Endpoint, tunnel bool) (conn net.Conn, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: %w", errParent, err)
		}
	}()
	at := p.At
	if p.Dedicated {
		at, _ = u.Routes.Follow(at)
	}
	addrs, err := u.resolve(ctx, at)
	if err == nil {
		conn, _, err = u.network.dialFirstReachable(ctx, addrs)
	}
	if err == nil && p.Scheme == "https" {
		conn, err = handshake(ctx, conn, u.parentTLSConfig(p, to))
	}
	if err != nil || !tunnel && p.Scheme != "socks5" {
		return conn, err
	}
	raw := conn
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	if p.Scheme == "socks5" {
		err = p.socksConnect(conn, to)
	} else {
		conn, err = p.connect(conn, to)
	}
	if err != nil {
		raw.Close()
	}
	return conn, err
}

func (p *Parent) connect(conn net.Conn, to protocols.Endpoint) (net.Conn, error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	p.authorize(req.Header)
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	r := bufio.NewReader(conn)
	resp, err := http.ReadResponse(r, req) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered CONNECT with %d", resp.StatusCode)
	}
	early, _ := r.Peek(r.Buffered())
	return &peekConn{conn, early}, nil
}

func (p *Parent) socksConnect(conn net.Conn, to protocols.Endpoint) error {
	var auth *socks.Auth
	if p.User != "" {
		auth = &socks.Auth{User: p.User, Password: p.Password.Reveal()}
	}
	dialer, err := socks.SOCKS5("tcp", p.At.String(), auth, dialledDialer{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", to.String())
	}
	return err
}

// dialledDialer is a dialer that has already dialled.
type dialledDialer struct{ conn net.Conn }

func (c dialledDialer) Dial(string, string) (net.Conn, error) { return c.conn, nil }

// viaParent gives a request without TLS the form in which an HTTP proxy takes it, if it goes through one.
func (u *activePolicy) viaParent(out *http.Request, r *protocols.Request) {
	parent := u.parent(r.To, false)
	if out.URL.Scheme == "http" && parent != nil && parent.Scheme != "socks5" {
		out.URL.Opaque = "//" + strings.TrimSuffix(out.URL.Host, ":80") + r.Path
		parent.authorize(out.Header)
	}
}
