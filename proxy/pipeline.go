package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

// An exchange is one request on its way through the pipeline.
type exchange struct {
	proxy    *Proxy
	upstream *upstream // the policy that the request started with
	flow     *flow
	ctx      context.Context
	stream   *stream
	w        http.ResponseWriter
	in       *http.Request

	requestCase, responseCase headerCase

	req        protocols.Request
	encrypted  bool
	tripwire   *swap.Tripwire // nil if the guest holds no placeholder
	body       upload
	judgement  judge.Result
	filter     *protocols.Filter
	mask       protocols.Mask             // nil unless secrets have to be taken out of the response
	converser  protocols.WebSocketDecoder // set if each message after its upgrade is judged
	plan       *swap.Plan                 // nil if no credential names the host
	consent    consent
	record     trace.Record
	heard      []byte // the start of the response's body, for a full trace
	wantsWhole bool   // the server is to be sent no Range
	answered   bool   // the guest has been sent a status
}

// run is the pipeline. Its order is the security model: nothing is resolved or dialled before the verdict
// and the user's answer, and no secret is touched before them or goes anywhere but on the outbound copy.
func (x *exchange) run() error {
	// A screen may put questions to the server, and so it follows the user's answer.
	if err := inTurn(x.normalise, x.checkPlaceholders, x.decide, x.checkCredentials, x.planMask, x.ask, x.screen, x.screenSpans,
		x.recordIntent); err != nil {
		return err
	}
	out := x.outbound()
	if err := x.swap(out); err != nil {
		return err
	}
	resp, err := x.sendForMask(out)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if x.plan != nil {
		if err := x.plan.RewriteResponse(resp); err != nil {
			return err
		}
	}
	x.applyMask(resp)
	if err := x.noteDelegations(resp); err != nil {
		return err
	}
	if err := x.applyFilter(resp); err != nil {
		return err
	}
	return x.relay(resp)
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	f := r.Context().Value(flowKey{}).(*flow)
	requestCase, served := f.requestCase(r)
	defer served()
	if f.password != "" && !p.admitExplicit(w, r, f) {
		return
	}
	ctx, s, done := p.open(r.Context())
	defer done()
	paused := p.gate(ctx)
	x := &exchange{proxy: p, upstream: p.current.Load(), flow: f, ctx: ctx, stream: s, w: w, in: r, requestCase: requestCase}
	x.record = trace.Record{Time: time.Now(), Kind: trace.Request}
	x.body.init(x)
	defer x.body.close()
	defer x.upstream.sweep()

	err := guard(func() error {
		x.describe()
		return paused
	}, x.run)
	if err != nil && !isRefusal(err) {
		err = cmp.Or(context.Cause(ctx), err) // why it was cut, rather than what that led to
		if x.answered && x.record.Status != http.StatusSwitchingProtocols {
			err = fmt.Errorf("the answer was cut short after %d bytes: %w", x.record.BytesIn, err)
		}
	}
	cutShort := err != nil && x.answered
	var answer answer
	if err != nil && !x.answered {
		answer = x.answer(err)
		x.record.Status = answer.status
	}
	x.traceRequest(err)
	switch {
	case cutShort:
		panic(http.ErrAbortHandler) // so that the guest cannot take it for a clean end
	case err != nil:
		x.fail(answer)
	}
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// decide refuses what the rules deny, and notes what they ask about.
func (x *exchange) decide() error {
	x.judgement = x.upstream.Decide(&x.req)
	if err := x.inspect(); err != nil {
		return err
	}
	x.record.Actions = x.judgement.Actions
	if x.judgement.Verdict == firewall.Deny {
		return judge.RefusalOf(x.judgement.Decision)
	}
	x.upstream.noteVerdict(&x.record, x.judgement.Decision, x.refused())
	x.stream.request, x.stream.proven = &x.req, x.judgement.Proven
	if !x.req.Message && x.req.Upgrade() != "" {
		x.converser = x.upstream.converserOf(&x.req)
		x.stream.unread = x.converser == nil
	}
	x.consent.require(x.upstream.Policy, x.judgement.Decision, firewall.Dial{To: x.req.To, Actions: x.judgement.Views})
	x.proxy.allow(x.stream, x.upstream, x.dial())
	return context.Cause(x.ctx)
}

// dial returns what the request may connect for.
func (x *exchange) dial() firewall.Dial {
	return firewall.Dial{To: x.req.To, Actions: x.judgement.Views, Approved: x.consent.rules}
}

// checkCredentials finds the placeholders to swap, and refuses any other credential. It reads no secret.
func (x *exchange) checkCredentials() (err error) {
	x.plan, err = x.upstream.Credentials.Plan(&x.req, swap.RequestInfo{
		Encrypted: x.encrypted, Digest: x.body.digest, Allows: x.upstream.mayAllow, Actions: x.judgement.Actions,
		ByDecoder: x.judgement.Rule != nil && x.upstream.Decoders.HTTP[x.judgement.Rule.Protocol] != nil,
		PathKey:   x.pathKey(), Encoded: x.body.encoded(),
	})
	if err != nil && !isRefusal(err) && !errors.Is(err, errSpool) {
		return refuse(byCredential, err.Error())
	}
	return err
}

// swap puts the real credentials on the outbound request.
func (x *exchange) swap(out *http.Request) error {
	if x.plan == nil {
		return nil
	}
	body := out.Body
	if err := x.plan.Apply(x.ctx, out); err != nil {
		return err
	}
	if out.Body != body {
		guardBody(out)
	}
	x.record.Credentials = x.plan.Credentials()
	return nil
}
