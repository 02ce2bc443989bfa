package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"verbot/protocols"
	"verbot/sigv4"
)

// outbound returns the request to send, as yet without secrets.
func (x *exchange) outbound() *http.Request {
	target := &url.URL{
		Scheme: x.scheme(), Host: x.req.To.String(), Opaque: x.req.Path, RawQuery: x.req.Query, ForceQuery: x.in.URL.ForceQuery,
	}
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
	if offers := x.req.UpgradeOffers(); offers != nil {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", strings.Join(offers, ", "))
	}
	if x.tripwire != nil || x.converser != nil || x.upstream.Credentials.HasCredentialFor(x.req.To) ||
		x.upstream.Credentials.Scrubber(x.req.To) != nil {
		askForReadable(out.Header)
	}
	x.upstream.viaParent(out, &x.req)
	if x.filter != nil {
		x.filter.Request(out.Header)
		askForReadable(out.Header)
	}
	x.prepareMask(out.Header)
	x.body.attach(out)
	return out
}

// viaParent gives a request without TLS the form in which an HTTP proxy takes it, if it goes through one.
func (u *upstream) viaParent(out *http.Request, r *protocols.Request) {
	parent := u.parent(r.To, false)
	if out.URL.Scheme == "http" && parent != nil && parent.Scheme != "socks5" {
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
	for _, name := range listItems(h["Connection"]) {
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
		err = x.ask()
		if err == nil {
			resp, err = x.roundTrip(x.rewind(out))
		}
	}
	if err != nil || x.plan == nil {
		return resp, err
	}
	again := x.plan.HandleResponse(x.ctx, resp)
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
	resp, err = x.roundTrip(out)
	if err == nil {
		x.plan.HandleResponse(x.ctx, resp)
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

func (x *exchange) wire() wire {
	switch {
	case x.in.ProtoMajor == 1: // as it would be without verbot, and cheaper
		return http1Only
	case !x.encrypted:
		return plainHTTP2
	case isGRPC(x.in.Header):
		return tlsGRPC
	}
	return negotiated
}

func (x *exchange) roundTrip(out *http.Request) (*http.Response, error) {
	if err := x.proxy.gate(x.ctx); err != nil {
		return nil, err
	}
	w, what := x.wire(), x.dial()
	d := &delivery{write: changes(x.judgement.Actions)}
	ctx := context.WithValue(x.ctx, deliveryKey{}, d)
	ctx = context.WithValue(ctx, dialKey{}, what)
	var capture responseCapture
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: d.wroteHeaders,
		GotConn: func(info httptrace.GotConnInfo) {
			d.gotConn(info.Conn, w)
			if x.req.Upgrade() != "" {
				awaitAcks(info.Conn, 0) // a terminal or a forwarded port may not read for long
			}
			capture.start(info.Conn)
			used := dialOf(info.Conn)
			used.Actions, used.Approved = what.Actions, what.Approved
			x.proxy.allow(x.stream, x.upstream, used)
		},
	})
	var certificate *tls.Certificate
	if x.plan != nil {
		certificate = x.plan.Certificate()
	}
	out = out.WithContext(ctx)
	if x.requestCase != nil {
		out.Header = maps.Clone(out.Header)
		x.requestCase.restore(out.Header)
	}
	resp, err := x.upstream.pool(w, what, certificate).RoundTrip(out)
	if errors.Is(err, sigv4.ErrChunk) {
		return nil, refuse(byCredential, err.Error())
	} else if err != nil {
		return nil, err
	}
	x.responseCase = capture.finish(resp)
	return resp, nil
}
