package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap"
)

// A guestRequest is a request as the guest has sent it. It never holds a real secret.
type guestRequest struct {
	// Request is what decoders and rules see. It shares its Header with raw.
	protocols.Request
	raw        *http.Request
	flow       *flow
	headerCase headerCase
	encrypted  bool
	// pathKey is what the guest has put in a credential's path slot, where Path now has "{}".
	pathKey string
}

// parse fills in the rest from raw and flow. It judges nothing.
func (r *guestRequest) parse(credentials *swap.Set) {
	r.Request = protocols.Request{
		To: r.flow.to, Method: r.raw.Method, Host: r.raw.Host, Header: r.raw.Header, Partial: r.raw.ContentLength != 0,
	}
	r.Path, r.Query = protocols.SplitTarget(r.raw.RequestURI)
	r.encrypted = r.flow.encrypted
	if r.flow.password != "" { // the explicit proxy, where each request names its destination
		r.encrypted = r.raw.URL.Scheme == "https"
		r.To, _ = protocols.ParseEndpoint(r.Host, defaultPort(r.encrypted)) // normalise reports the error
	}
	r.Path, r.pathKey = credentials.StablePath(r.To, r.Path)
}

func (r *guestRequest) hasResponseBody(resp *http.Response) bool {
	return r.Method != http.MethodHead && resp.ContentLength != 0 &&
		resp.StatusCode != http.StatusNoContent && resp.StatusCode != http.StatusNotModified
}

func defaultPort(encrypted bool) uint16 {
	if encrypted {
		return 443
	}
	return 80
}

func (r *guestRequest) scheme() string {
	if r.encrypted {
		return "https"
	}
	return "http"
}

// normalise refuses a request that servers could read in different ways. Above all, the name that was looked up,
// the TLS server name and Host must be one host.
func (r *guestRequest) normalise() error {
	if r.flow.excess {
		return tooManyFlows()
	}
	size := len(r.raw.RequestURI)
	for name, values := range r.Header {
		for _, v := range values {
			size += len(name) + len(v) + len(": \r\n")
		}
	}
	if size > maxHeaderBytes {
		return refuse(byLimit, fmt.Sprintf("the request's header has %d KiB, and the limit is %d KiB", size>>10+1, maxHeaderBytes>>10))
	}
	if refusal := r.flow.checkServerName(); refusal != nil {
		return refusal
	}
	if r.Host != "" || r.To.Host == "" { // HTTP/1.0 needs no Host
		named, err := protocols.ParseEndpoint(r.Host, r.To.Port)
		if err != nil {
			return refuse(byAmbiguity, "the Host header is not valid: "+err.Error())
		}
		if named.Canonical() != r.To.Canonical() {
			return refuse(byAmbiguity, fmt.Sprintf("the Host header is %s, but the connection was made to %s", named, r.To))
		}
		r.To = named
	}
	switch {
	case strings.EqualFold(r.Method, http.MethodConnect):
		return refuse(byAmbiguity, "a tunnel inside a connection would hide where it leads")
	case !strings.HasPrefix(r.Path, "/") && r.Path != "*", strings.Contains(r.raw.RequestURI, " "):
		return refuse(byAmbiguity, "the request's target is not a path")
	case strings.HasPrefix(r.Path, "//") && r.raw.URL.EscapedPath() != r.Path:
		return refuse(byAmbiguity, "a path that starts with two slashes can be passed on only if it is percent-encoded in full")
	case r.raw.ProtoMajor == 2 && r.Header["Host"] != nil && r.Header.Get("Host") != r.Host:
		return refuse(byAmbiguity, "the Host header and :authority differ")
	}
	// A header that Connection names will not reach the server, so nothing may be judged by it.
	for _, name := range listItems(r.Header["Connection"]) {
		name = http.CanonicalHeaderKey(name)
		if !slices.Contains(hopByHop, name) {
			delete(r.Header, name)
		}
	}
	return nil
}
