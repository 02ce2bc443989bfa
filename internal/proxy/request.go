package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"verbot/internal/protocols"
	"verbot/internal/swap"
)

// describe takes the request apart, without judging it.
func (x *exchange) describe() {
	x.req = protocols.Request{To: x.flow.to, Method: x.in.Method, Host: x.in.Host, Header: x.in.Header, Partial: x.in.ContentLength != 0}
	x.req.Path, x.req.Query = SplitTarget(x.in.RequestURI)
	if x.encrypted = x.flow.encrypted; x.flow.password != "" {
		x.encrypted = x.in.URL.Scheme == "https"
		x.req.To, _ = protocols.ParseEndpoint(x.in.Host, defaultPort(x.encrypted)) // normalise reports it
	}
}

// SplitTarget returns the path and the query of a request target or a URL, byte for byte.
func SplitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && !strings.HasPrefix(path, "/") {
		_, path, _ = strings.Cut(rest, "/")
		path = "/" + path
	}
	return path, query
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
	for _, name := range tokens(x.in.Header["Connection"]) {
		if name = http.CanonicalHeaderKey(name); !slices.Contains(hopByHop, name) {
			delete(x.in.Header, name)
		}
	}
	return nil
}

// outbound returns the request to send, as yet without secrets.
func (x *exchange) outbound() *http.Request {
	target := &url.URL{Scheme: x.scheme(), Host: x.req.To.String(), Opaque: x.req.Path, RawQuery: x.req.Query, ForceQuery: x.in.URL.ForceQuery}
	if strings.HasPrefix(x.req.Path, "//") { // as Opaque, it would be taken for a host
		target.Opaque, target.Path, target.RawPath = "", x.in.URL.Path, x.req.Path
	}
	out := &http.Request{Method: x.req.Method, URL: target, Host: x.in.Host, Header: x.in.Header.Clone()}
	removeHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(x.in.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header["User-Agent"] = nil // or net/http would add its own
	}
	if x.req.Upgrade() != "" {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, x.in.Header["Upgrade"]
	}
	if x.tripwire != nil || x.converser != nil || x.upstream.Credentials.Names(x.req.To) || x.upstream.Credentials.Scrubber(x.req.To) != nil {
		askForReadable(out.Header)
	}
	if strings.Contains(strings.Join(out.Header["Range"], ","), ",") && x.upstream.Credentials.Names(x.req.To) {
		delete(out.Header, "Range") // several ranges could cut a secret into parts; any server may ignore them
	}
	x.upstream.viaParent(out, &x.req)
	if x.filter != nil {
		x.filter.Request(out.Header)
		askForReadable(out.Header)
	}
	x.body.attach(out)
	return out
}

// viaParent gives a request without TLS the form in which an HTTP proxy takes it, if it goes through one.
func (u *upstream) viaParent(out *http.Request, r *protocols.Request) {
	if parent := u.parent(r.To, false); out.URL.Scheme == "http" && parent != nil && parent.Scheme != "socks5" {
		out.URL.Opaque = "//" + strings.TrimSuffix(out.URL.Host, ":80") + r.Path
		parent.authorize(out.Header)
	}
}

// hopByHop are the headers that belong to one connection (RFC 9110, section 7.6.1).
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade", "Http2-Settings",
}

func removeHopByHop(h http.Header) {
	for _, name := range tokens(h["Connection"]) {
		h.Del(name)
	}
	for _, name := range hopByHop {
		delete(h, name)
	}
}

// send forwards the request. If the server refuses a secret that has since been replaced at its source,
// it tries once more, where the whole body is at hand.
func (x *exchange) send(out *http.Request) (*http.Response, error) {
	if x.plan != nil && x.plan.AsksForTokens() {
		return x.exchangeTokens(out)
	}
	resp, err := x.roundTrip(out)
	for x.consent.requireAddress(err) {
		if err = x.ask(); err == nil {
			resp, err = x.roundTrip(x.rewind(out))
		}
	}
	if err != nil || x.plan == nil {
		return resp, err
	}
	again := x.plan.Answered(x.ctx, resp)
	if note := x.plan.Note(); note != "" {
		x.record.Message = x.upstream.redact(note)
		x.proxy.config.Warn(x.record.Message)
	}
	if !again || !x.body.complete {
		return resp, nil
	}
	resp.Body.Close()
	out = x.outbound()
	if err = x.swap(out); err != nil {
		return nil, err
	}
	if resp, err = x.roundTrip(out); err == nil {
		x.plan.Answered(x.ctx, resp)
	}
	return resp, err
}

// rewind readies a request that was never dialled for another try.
func (x *exchange) rewind(out *http.Request) *http.Request {
	if out.GetBody != nil {
		out.Body, _ = out.GetBody() // ours cannot fail
	}
	return out
}

func (x *exchange) roundTrip(out *http.Request) (*http.Response, error) {
	if err := x.proxy.gate(x.ctx); err != nil {
		return nil, err
	}
	w := negotiated
	if x.in.ProtoMajor == 1 { // as it would be without verbot, and cheaper
		w = http1Only
	} else if !x.encrypted {
		w = plainHTTP2
	} else if isGRPC(x.in.Header) {
		w = tlsGRPC
	}
	what, d := x.dial(), &delivery{write: changes(x.judgement.Actions)}
	ctx := httptrace.WithClientTrace(context.WithValue(context.WithValue(x.ctx, deliveryKey{}, d), dialKey{}, what), &httptrace.ClientTrace{
		WroteHeaders: d.wroteHeaders,
		GotConn: func(info httptrace.GotConnInfo) {
			if d.gotConn(info.Conn, w); x.req.Upgrade() != "" {
				awaitAcks(info.Conn, 0) // a terminal or a forwarded port may not read for long
			}
			used := dialOf(info.Conn)
			used.Actions, used.Approved = what.Actions, what.Approved
			x.proxy.allow(x.stream, x.upstream, used)
		},
	})
	var certificate *tls.Certificate
	if x.plan != nil {
		certificate = x.plan.Certificate()
	}
	resp, err := x.upstream.pool(w, what, certificate).RoundTrip(out.WithContext(ctx))
	if errors.Is(err, swap.ErrChunk) {
		return nil, refuse(byCredential, err.Error())
	}
	return resp, err
}
