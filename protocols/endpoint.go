package protocols

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// An Endpoint is where a flow or a request is going.
type Endpoint struct {
	// Host is a name or an address, in the form that ParseHost returns.
	Host string
	Port uint16
}

// ParseEndpoint reads HOST or HOST:PORT, where an IPv6 address stands in brackets.
func ParseEndpoint(s string, defaultPort uint16) (Endpoint, error) {
	host, port := s, defaultPort
	if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexByte(s, ']') {
		n, err := strconv.ParseUint(s[i+1:], 10, 16)
		if err != nil || n == 0 {
			return Endpoint{}, fmt.Errorf("%q is not a port from 1 to 65535", s[i+1:])
		}
		host, port = s[:i], uint16(n)
	}
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		return Endpoint{}, fmt.Errorf("%q is not HOST:PORT; an IPv6 address needs brackets", s)
	}
	host, err := ParseHost(host)
	return Endpoint{host, port}, err
}

// EndpointOf returns where an http or https URL leads.
func EndpointOf(u *url.URL) (Endpoint, error) {
	return ParseEndpoint(u.Host, map[string]uint16{"http": 80, "https": 443}[u.Scheme])
}

// EndpointOfURL returns where a web address leads. It refuses one that holds a login.
func EndpointOfURL(address string) (Endpoint, bool) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return Endpoint{}, false
	}
	to, err := EndpointOf(u)
	return to, err == nil
}

// ParseHost returns the one spelling of a host name or address: lower-case ASCII, with no final dot and no brackets.
func ParseHost(s string) (string, error) {
	host := s
	if len(s) > 2 && s[0] == '[' && s[len(s)-1] == ']' {
		host = s[1 : len(s)-1]
	}
	if addr, ok := parseAddress(host); ok {
		return addr.String(), nil
	}
	var err error
	if strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		host, err = idna.Lookup.ToASCII(s)
	} else {
		host = strings.ToLower(s)
	}
	host = strings.TrimSuffix(host, ".")
	if err == nil {
		err = checkName(host)
	}
	if err != nil {
		return "", fmt.Errorf("%q is not a host name or address: %w", s, err)
	}
	return host, nil
}

func checkName(name string) error {
	if len(name) > 253 {
		return errors.New("it is longer than 253 characters")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > 63 {
			return errors.New("each part between dots needs 1 to 63 characters")
		}
		for _, c := range last {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
				return fmt.Errorf("it holds %q", c)
			}
		}
	}
	// Resolvers read 2130706433, 127.1 and 0x7f.0.0.1 as addresses, which would dodge a rule about the address.
	hex, ok := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || ok && strings.Trim(hex, "0123456789abcdef") == "" {
		return errors.New("an IPv4 address is four numbers from 0 to 255")
	}
	return nil
}

func parseAddress(host string) (netip.Addr, bool) {
	if host == "" || host[len(host)-1] > '9' && !strings.Contains(host, ":") {
		return netip.Addr{}, false // spares a name the cost of a parse error
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), err == nil && addr.Zone() == ""
}

// Addr returns the address that the host stands for without a look-up. Both localhost and ::1 give
// 127.0.0.1, since the three are one place to a policy.
func (e Endpoint) Addr() (netip.Addr, bool) {
	if e.Host == "localhost" || e.Host == "::1" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	return parseAddress(e.Host)
}

// Canonical returns the form in which two endpoints that are one place compare equal.
func (e Endpoint) Canonical() Endpoint {
	if e.Host != "localhost" && !strings.Contains(e.Host, ":") {
		return e // a name or an IPv4 address has one spelling
	}
	if addr, ok := e.Addr(); ok {
		e.Host = addr.String()
	}
	return e
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// RuleHost returns the HOST:PORT of a rule about this endpoint alone.
func (e Endpoint) RuleHost() string {
	if _, literal := e.Addr(); literal {
		return e.String()
	}
	return "=" + e.String()
}

// Routes has what to dial in place of some canonical endpoints. Port 0 stands for every port of a host.
type Routes map[Endpoint]Endpoint

// Follow returns what to dial for an endpoint, and whether a route chose it. One for the port comes before one for the whole host.
func (r Routes) Follow(to Endpoint) (Endpoint, bool) {
	key := to.Canonical()
	for _, key.Port = range []uint16{to.Port, 0} {
		if target, ok := r[key]; ok {
			return target, true
		}
	}
	return to, false
}

// A ServerTrust is how one server's certificate is verified.
type ServerTrust struct {
	// CAs stand in place of the system's, if there are any.
	CAs []*x509.Certificate
	// ServerName stands in place of the host's name.
	ServerName string
	Insecure   bool
}
