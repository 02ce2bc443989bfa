package proxy

import (
	"crypto/subtle"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"verbot/protocols"
)

// ServeExplicit takes over a connection from a client that knows of the proxy, and speaks HTTP or SOCKS5
// to it. The client must give the password, which may not be empty, under any user name.
func (p *Proxy) ServeExplicit(conn net.Conn, password string) {
	f := p.newFlow(conn)
	if f == nil {
		return
	}
	if password == "" || f.SetDeadline(time.Now().Add(silenceWait)) != nil || f.peekMore() != nil {
		f.Close()
		return
	}
	isSOCKS, ok := f.peeked[0] == socksVersion, true
	if isSOCKS {
		f.to, ok = acceptSOCKS(f, password)
	}
	switch {
	case !ok || f.SetDeadline(time.Time{}) != nil:
		f.Close()
	case isSOCKS:
		p.serveFlow(f)
	default:
		f.password = password
		p.handToServer(f)
	}
}

func isPassword(given, password string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
}

// admitExplicit checks the password and serves CONNECT. It reports whether the request is for the pipeline.
func (p *Proxy) admitExplicit(w http.ResponseWriter, r *http.Request, f *flow) bool {
	login := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	if _, given, _ := login.BasicAuth(); !isPassword(given, f.password) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="verbot"`)
		http.Error(w, "verbot: the proxy needs the password from its env file", http.StatusProxyAuthRequired)
		return false
	}
	if r.Method != http.MethodConnect {
		if r.URL.Scheme == "" && p.config.Own != nil {
			p.config.Own.ServeHTTP(w, r)
			return false
		}
		if r.URL.Scheme != "http" && r.URL.Scheme != "https" {
			http.Error(w, "verbot: this is a proxy; it takes CONNECT, or a request with a whole http URL", http.StatusBadRequest)
			return false
		}
		return true
	}
	to, err := protocols.ParseEndpoint(r.RequestURI, 443)
	if err != nil {
		http.Error(w, "verbot: "+err.Error(), http.StatusBadRequest)
		return false
	}
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "verbot: CONNECT needs HTTP/1.1", http.StatusHTTPVersionNotSupported)
		return false
	}
	// Even a flow that will be refused is accepted, since clients hide the body of a failed CONNECT.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	inner := &flow{peekConn: peekConn{f.Conn, slices.Concat(early, f.peeked)}, to: to, excess: f.excess, release: f.release}
	_, _ = io.WriteString(inner, "HTTP/1.1 200 Connection established\r\n\r\n") // if this fails, so does the next read
	go p.serveFlow(inner)
	return false
}

// SOCKS5 (RFC 1928) with a password (RFC 1929).
const (
	socksVersion      = 5
	socksPassword     = 2
	socksNoMethod     = 0xff
	socksLoginVersion = 1
	socksConnect      = 1
	socksIPv4         = 1
	socksName         = 3
	socksIPv6         = 4
	socksUnsupported  = 7
)

// A socksPeer reads and writes until the first error, and then only zeros.
type socksPeer struct {
	conn io.ReadWriter
	err  error
}

func (s *socksPeer) read(n byte) []byte {
	b := make([]byte, n)
	if s.err == nil {
		_, s.err = io.ReadFull(s.conn, b)
	}
	return b
}

// readCounted reads a length of one byte, and that many more.
func (s *socksPeer) readCounted() []byte { return s.read(s.read(1)[0]) }

// reply sends a reply with a code for yes or for no, and reports whether to go on.
func (s *socksPeer) reply(ok bool, version, yes, no byte, rest ...byte) bool {
	if !ok {
		yes = no
	}
	if s.err == nil {
		_, s.err = s.conn.Write(append([]byte{version, yes}, rest...))
	}
	return ok && s.err == nil
}

func acceptSOCKS(conn io.ReadWriter, password string) (to protocols.Endpoint, ok bool) {
	defer recoverPanic(new(error)) // ok is then false
	s := socksPeer{conn: conn}
	s.read(1) // the version
	if !s.reply(slices.Contains(s.readCounted(), socksPassword), socksVersion, socksPassword, socksNoMethod) {
		return to, false
	}
	s.read(1)       // the login's version
	s.readCounted() // the user's name
	if !s.reply(isPassword(string(s.readCounted()), password), socksLoginVersion, 0, 1) {
		return to, false
	}
	request, host := s.read(4), ""
	switch request[3] {
	case socksName:
		host = string(s.readCounted())
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(s.read(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(s.read(16))).String()
	}
	host, err := protocols.ParseHost(host)
	to = protocols.Endpoint{Host: host, Port: binary.BigEndian.Uint16(s.read(2))}
	valid := err == nil && request[1] == socksConnect && to.Port != 0
	unbound := []byte{0, socksIPv4, 0, 0, 0, 0, 0, 0} // a reserved byte, and 0.0.0.0:0 for the address that was bound
	return to, s.reply(valid, socksVersion, 0, socksUnsupported, unbound...)
}
