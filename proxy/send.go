package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"verbot/firewall"
	"verbot/sigv4"
	"verbot/swap"
)

// A sender forwards a request that has been allowed. It is the only part of an exchange to put real secrets on one.
type sender struct {
	*scope
	req      *guestRequest
	tripwire *tripwire
	body     *requestBody
	auth     *authorizer
	masker   *responseMasker
	recorder *recorder

	dropRange    bool       // the request is being sent again, for the whole resource
	responseCase headerCase // of the latest response
}

// send returns the server's response. It asks again for the whole resource if it gets a range that cannot be masked.
func (s *sender) send() (*http.Response, error) {
	for {
		out, err := s.newRequest()
		if err != nil {
			return nil, err
		}
		resp, err := s.sendWithRetries(out)
		if err != nil || s.dropRange || !s.masker.needsWhole(out, resp) {
			return resp, err
		}
		resp.Body.Close()
		s.dropRange = true
	}
}

// newRequest returns the outbound request, with the real credentials.
func (s *sender) newRequest() (*http.Request, error) {
	out := s.copyRequest()
	plan := s.auth.plan
	if plan == nil {
		return out, nil
	}
	body := out.Body
	if err := plan.Apply(s.ctx, out); err != nil {
		return nil, err
	}
	if out.Body != body {
		makeBodyRecover(out)
	}
	s.recorder.record.Credentials = plan.Credentials()
	return out, nil
}

// copyRequest returns the request to send, as yet without secrets.
func (s *sender) copyRequest() *http.Request {
	target := &url.URL{
		Scheme: s.req.scheme(), Host: s.req.To.String(), Opaque: s.req.Path, RawQuery: s.req.Query, ForceQuery: s.req.raw.URL.ForceQuery,
	}
	if strings.HasPrefix(s.req.Path, "//") { // as Opaque, it would be taken for a host
		target.Opaque = ""
		target.Path, target.RawPath = s.req.raw.URL.Path, s.req.Path
	}
	out := &http.Request{Method: s.req.Method, URL: target, Host: s.req.Host, Header: s.req.Header.Clone()}
	removeHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(s.req.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header["User-Agent"] = nil // or net/http would add its own
	}
	if offers := s.req.UpgradeOffers(); offers != nil {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", strings.Join(offers, ", "))
	}
	credentials := s.policy.Credentials
	readsResponse := s.tripwire.isArmed() || s.auth.messageDecoder != nil ||
		credentials.HasCredentialFor(s.req.To) || credentials.Scrubber(s.req.To) != nil
	if readsResponse {
		askForReadable(out.Header)
	}
	s.policy.viaParent(out, &s.req.Request)
	if s.auth.filter != nil {
		s.auth.filter.Request(out.Header)
		askForReadable(out.Header)
	}
	s.masker.prepareRequest(out.Header, s.body.complete && !s.dropRange)
	s.body.attach(out)
	return out
}

func (s *sender) versions() httpVersions {
	switch {
	case s.req.raw.ProtoMajor == 1: // as it would be without verbot, and cheaper
		return http1Only
	case !s.req.encrypted:
		return plainHTTP2
	case isGRPC(s.req.Header):
		return tlsGRPC
	}
	return negotiated
}

// sendWithRetries tries again once the user has approved the server's address. If the server refuses a secret that has
// since been replaced at its source, it tries once more, where the whole body is at hand.
func (s *sender) sendWithRetries(out *http.Request) (*http.Response, error) {
	plan := s.auth.plan
	if plan != nil && plan.IsTokenRequest() {
		return s.exchangeTokens(out)
	}
	resp, err := s.sendOnce(s.ctx, out)
	for s.auth.approvals.requireAddress(err) {
		err = s.auth.askUser()
		if err == nil {
			rewind(out)
			resp, err = s.sendOnce(s.ctx, out)
		}
	}
	if err != nil || plan == nil {
		return resp, err
	}

	retry := plan.HandleResponse(s.ctx, resp)
	if note := plan.Note(); note != "" {
		s.recorder.warn(note)
	}
	if !retry || !s.body.complete {
		return resp, nil
	}
	resp.Body.Close()
	out, err = s.newRequest()
	if err != nil {
		return nil, err
	}
	resp, err = s.sendOnce(s.ctx, out)
	if err == nil {
		plan.HandleResponse(s.ctx, resp)
	}
	return resp, err
}

// rewind readies a request that was never dialled for another try.
func rewind(out *http.Request) {
	if out.GetBody != nil {
		out.Body, _ = out.GetBody() // ours cannot fail
	}
}

// exchangeTokens sends a request to an OAuth token endpoint. swap may respond to it itself, or see it to its end
// after the guest has gone.
func (s *sender) exchangeTokens(out *http.Request) (*http.Response, error) {
	resp, err := s.auth.plan.Exchange(s.ctx, out, func(ctx context.Context, out *http.Request) (*http.Response, error) {
		resp, err := s.sendOnce(ctx, out)
		if err != nil {
			return nil, err
		}
		// It does not wait for the memory quota: a refresh outlasts its request, or the new token would be lost.
		decompressBody(resp, decompress)
		return resp, nil
	})
	if reason, ok := errors.AsType[swap.GrantError](err); ok {
		return nil, refuse(byCredential, string(reason))
	}
	if errors.Is(err, swap.ErrBrowserChallenge) { // an agent may show only the status
		s.proxy.config.Warn(fmt.Sprintf("%s: %v", s.req.To.Host, swap.ErrBrowserChallenge))
	}
	return resp, err
}

// sendOnce keeps the letter case of header names both ways, and lets a reload judge the address that has been dialled.
func (s *sender) sendOnce(ctx context.Context, out *http.Request) (*http.Response, error) {
	dial := s.auth.dial()
	var capture responseCapture
	onConnect := func(conn net.Conn) {
		if s.req.Upgrade() != "" {
			setAckTimeout(conn, 0) // a terminal or a forwarded port may not read for long
		}
		capture.start(conn)
		used := dialOf(conn)
		used.Actions, used.Approved = dial.Actions, dial.Approved
		s.proxy.setAllowed(s.stream, s.policy, used)
	}
	resp, err := s.sendUpstream(ctx, out, sendOptions{
		dial: dial, plan: s.auth.plan, versions: s.versions(), isWrite: mayWrite(s.auth.judgement.Actions),
		headerCase: s.req.headerCase, onConnect: onConnect,
	})
	if errors.Is(err, sigv4.ErrChunk) {
		return nil, refuse(byCredential, err.Error())
	}
	if err != nil {
		return nil, err
	}
	s.responseCase = capture.finish(resp)
	return resp, nil
}

// sendOptions say how a request is sent upstream.
type sendOptions struct {
	// dial is what the policy has allowed. The dialer checks each address against it.
	dial firewall.Dial
	// plan has been applied to the request. It may be nil.
	plan     *swap.Plan
	versions httpVersions
	// isWrite keeps the transport from sending the request twice.
	isWrite    bool
	headerCase headerCase
	// onConnect, if set, is given each connection before the request goes out on it.
	onConnect func(net.Conn)
}

// sendUpstream is the one function that sends an HTTP request to a server, be it the guest's or a decoder's.
func (s *scope) sendUpstream(ctx context.Context, out *http.Request, options sendOptions) (*http.Response, error) {
	if err := s.proxy.waitIfPaused(ctx); err != nil {
		return nil, err
	}
	attempts := &resendGuard{isWrite: options.isWrite}
	versions, onConnect := options.versions, options.onConnect
	ctx = context.WithValue(ctx, resendGuardKey{}, attempts)
	ctx = context.WithValue(ctx, dialKey{}, options.dial)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: attempts.wroteHeaders,
		GotConn: func(info httptrace.GotConnInfo) {
			attempts.gotConn(info.Conn, versions)
			if onConnect != nil {
				onConnect(info.Conn)
			}
		},
	})
	out = out.WithContext(ctx)
	if options.headerCase != nil {
		out.Header = maps.Clone(out.Header)
		options.headerCase.restore(out.Header)
	}
	var certificate *tls.Certificate
	if options.plan != nil {
		certificate = options.plan.Certificate()
	}
	return s.policy.pool(versions, options.dial, certificate).RoundTrip(out)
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
