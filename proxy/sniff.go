package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/net/http/httpguts"

	"verbot/firewall/judge"
	"verbot/protocols"
)

// A flowKind is the protocol that a flow starts with.
type flowKind uint8

const (
	kindOther flowKind = iota
	kindUnsure
	kindHTTP
	kindTLS
)

func kindOf(start []byte) flowKind {
	const tlsHandshake, longestMethod = 0x16, 64
	if len(start) > 0 && start[0] == tlsHandshake {
		return kindTLS
	}
	line, _, whole := bytes.Cut(start, []byte("\n"))
	method, target, _ := bytes.Cut(line, []byte(" "))
	switch {
	case len(method) > longestMethod || bytes.ContainsFunc(method, func(r rune) bool { return !httpguts.IsTokenRune(r) }):
		return kindOther
	case bytes.Contains(target, []byte(" HTTP/")):
		return kindHTTP
	case whole:
		return kindOther
	case len(target) > 1024 || len(target) > 0 && target[0] == '/':
		return kindHTTP
	}
	return kindUnsure
}

var errPassTLS = errors.New("not HTTP")

// terminateTLS takes TLS off the flow. It leaves alone, and reports false for, a client that offers only
// other protocols than HTTP where those may pass.
func (h *flowHandler) terminateTLS() (bool, error) {
	h.setReadTimeout(silenceWait)
	defer h.setReadTimeout(0)
	raw := &peekConn{h.Conn, h.peeked}
	hello := &helloConn{Conn: raw, recording: true}
	conn := tls.Server(hello, &tls.Config{GetConfigForClient: func(client *tls.ClientHelloInfo) (*tls.Config, error) {
		host := h.to.Host
		if local, ok := h.LocalAddr().(*net.TCPAddr); ok && h.forwarded {
			host = local.IP.String()
		}
		if client.ServerName != "" {
			var err error
			host, err = protocols.ParseHost(client.ServerName)
			if err != nil {
				return nil, err
			}
			h.serverName = host
		}
		h.judge()
		offered := slices.DeleteFunc([]string{"h2", "http/1.1", "http/1.0"}, func(p string) bool {
			return !slices.Contains(client.SupportedProtos, p)
		})
		if len(offered) == 0 && len(client.SupportedProtos) > 0 && h.refusal == nil {
			hello.mute = true
			return nil, errPassTLS
		}
		for _, decoder := range h.policy.Decoders.Stream {
			if name := decoder.Opening().ALPN; name != "" && slices.Contains(client.SupportedProtos, name) {
				offered = []string{name}
			}
		}
		hello.recording, hello.seen = false, nil
		leaf, err := h.proxy.config.CA.leaf(host)
		if err != nil {
			return nil, err
		}
		return &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: offered, SessionTicketsDisabled: true}, nil
	}})
	err := conn.Handshake()
	switch {
	case errors.Is(err, errPassTLS):
		h.peeked = append(hello.seen, raw.peeked...)
		return false, nil
	case err != nil:
		return false, fmt.Errorf("the client's TLS handshake failed; it may not trust the workspace's CA: %w", err)
	}
	h.peekConn = peekConn{Conn: conn}
	h.encrypted = true
	h.alpn = conn.ConnectionState().NegotiatedProtocol
	return true, nil
}

// checkServerName refuses a flow that TLS addresses to another host than the guest connected to.
func (f *flow) checkServerName() *judge.Refusal {
	named := protocols.Endpoint{Host: f.serverName, Port: f.to.Port}
	if f.serverName != "" && !f.forwarded && named.Canonical() != f.to.Canonical() {
		return refuse(byAmbiguity, fmt.Sprintf("the TLS server name is %s, but the connection was made to %s", f.serverName, f.to.Host))
	}
	return nil
}

// A helloConn keeps a client's hello, so that the handshake can still be left to the real server.
type helloConn struct {
	net.Conn
	recording, mute bool
	seen            []byte
}

func (c *helloConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.recording {
		c.seen = append(c.seen, p[:n]...)
	}
	return n, err
}

func (c *helloConn) Write(p []byte) (int, error) {
	if c.mute {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
