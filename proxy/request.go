package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// describe takes the request apart, without judging it.
func (x *exchange) describe() {
	x.req = protocols.Request{To: x.flow.to, Method: x.in.Method, Host: x.in.Host, Header: x.in.Header, Partial: x.in.ContentLength != 0}
	x.req.Path, x.req.Query = protocols.SplitTarget(x.in.RequestURI)
	x.encrypted = x.flow.encrypted
	if x.flow.password != "" {
		x.encrypted = x.in.URL.Scheme == "https"
		x.req.To, _ = protocols.ParseEndpoint(x.in.Host, defaultPort(x.encrypted)) // normalise reports it
	}
	x.req.Path, _ = x.upstream.Credentials.StablePath(x.req.To, x.req.Path)
}

// pathKey returns what the guest has put in a credential's path slot, where the request now has "{}".
func (x *exchange) pathKey() string {
	path, _ := protocols.SplitTarget(x.in.RequestURI)
	_, key := x.upstream.Credentials.StablePath(x.req.To, path)
	return key
}

func defaultPort(encrypted bool) uint16 {
	if encrypted {
		return 443
	}
	return 80
}

func (x *exchange) scheme() string {
	if x.encrypted {
		return "https"
	}
	return "http"
}

// normalise is the second layer: the name that was looked up, the TLS server name and Host must be one host.
func (x *exchange) normalise() error {
	if x.flow.excess {
		return tooManyFlows()
	}
	size := len(x.in.RequestURI)
	for name, values := range x.in.Header {
		for _, v := range values {
			size += len(name) + len(v) + len(": \r\n")
		}
	}
	if size > maxHeaderBytes {
		return refuse(byLimit, fmt.Sprintf("the request's header has %d KiB, and the limit is %d KiB", size>>10+1, maxHeaderBytes>>10))
	}
	if r := x.flow.checkServerName(); r != nil {
		return r
	}
	if x.in.Host != "" || x.req.To.Host == "" { // HTTP/1.0 needs no Host
		named, err := protocols.ParseEndpoint(x.in.Host, x.req.To.Port)
		if err != nil {
			return refuse(byAmbiguity, "the Host header is not valid: "+err.Error())
		}
		if named.Canonical() != x.req.To.Canonical() {
			return refuse(byAmbiguity, fmt.Sprintf("the Host header is %s, but the connection was made to %s", named, x.req.To))
		}
		x.req.To = named
	}
	switch {
	case strings.EqualFold(x.req.Method, http.MethodConnect):
		return refuse(byAmbiguity, "a tunnel inside a connection would hide where it leads")
	case !strings.HasPrefix(x.req.Path, "/") && x.req.Path != "*", strings.Contains(x.in.RequestURI, " "):
		return refuse(byAmbiguity, "the request's target is not a path")
	case strings.HasPrefix(x.req.Path, "//") && x.in.URL.EscapedPath() != x.req.Path:
		return refuse(byAmbiguity, "a path that starts with two slashes can be passed on only if it is percent-encoded in full")
	case x.in.ProtoMajor == 2 && x.in.Header["Host"] != nil && x.in.Header.Get("Host") != x.in.Host:
		return refuse(byAmbiguity, "the Host header and :authority differ")
	}
	// A header that Connection names will not reach the server, so nothing may be judged by it.
	for _, name := range listItems(x.in.Header["Connection"]) {
		name = http.CanonicalHeaderKey(name)
		if !slices.Contains(hopByHop, name) {
			delete(x.in.Header, name)
		}
	}
	return nil
}
