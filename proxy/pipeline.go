package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
)

// An exchange is one request on its way through the pipeline. Each part does one job, and knows only parts that stand before it here.
type exchange struct {
	scope
	req        guestRequest
	recorder   recorder
	tripwire   tripwire
	body       requestBody
	auth       authorizer
	injections injectionScreen
	masker     responseMasker
	sender     sender
	filter     responseFilter
	relay      responseRelay
}

// A scope is the policy and the lifetime that all parts of an exchange share.
type scope struct {
	proxy  *Proxy
	policy *activePolicy // the one that the request started with
	ctx    context.Context
	stream *stream
}

// abort ends the request for a reason, wherever it is in the pipeline, and returns that reason.
func (s *scope) abort(reason error) error {
	s.stream.cancel(reason)
	return reason
}

// run is the pipeline. Its order is the security model: nothing is resolved or dialled before the verdict
// and the user's answer, and no secret is touched before them or goes anywhere but on the outbound copy.
func (x *exchange) run() error {
	err := runSteps(
		x.req.normalise,
		x.tripwire.checkHead,
		x.readBody,
		x.auth.decide,
		x.auth.checkCredentials,
		x.masker.plan,
		x.auth.askUser,
		x.auth.screen, // which may query the server, and so follows the user's answer
		x.injections.check,
		x.recordIntent,
	)
	if err != nil {
		return err
	}

	resp, err := x.sender.send()
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	if x.auth.plan != nil {
		if err := x.auth.plan.RewriteResponse(resp); err != nil {
			return err
		}
	}
	if maskBody := x.masker.apply(resp); maskBody != nil {
		x.filter.changeStream(resp, maskBody)
	}
	if err := x.filter.collectDelegations(resp); err != nil {
		return err
	}
	if err := x.filter.apply(resp); err != nil {
		return err
	}
	return x.relay.forward(resp, x.sender.responseCase)
}

// readBody reads as much of the body as the later steps need, past the tripwire.
func (x *exchange) readBody() error {
	if x.req.raw.ContentLength == 0 {
		return nil
	}
	need := max(x.policy.bodyNeed(&x.req.Request), x.masker.bodyNeed())
	if need != protocols.NoBody && x.policy.Firewall.Flow(x.req.To).Closed {
		need = protocols.NoBody
	}
	switch {
	case need == protocols.WholeBody:
		return x.body.readWhole()
	case need == protocols.BodyStart, x.policy.Decide(&x.req.Request).Verdict != firewall.Deny:
		return x.body.readHead()
	}
	return x.body.readHeadOfRefused()
}

// newExchange connects the parts. They are all one allocation.
func newExchange(s scope, w http.ResponseWriter, request guestRequest) *exchange {
	x := &exchange{scope: s, req: request}
	shared, req, rec, body, auth := &x.scope, &x.req, &x.recorder, &x.body, &x.auth
	x.recorder = recorder{scope: shared, req: req, record: trace.Record{Time: time.Now(), Kind: trace.Request}}
	x.tripwire = tripwire{scope: shared, req: req, recorder: rec}
	x.body = requestBody{scope: shared, req: req, w: w, checks: bodyChecks{scope: shared, req: req, tripwire: &x.tripwire}}
	x.auth = authorizer{scope: shared, req: req, body: body, recorder: rec}
	x.injections = injectionScreen{scope: shared, req: req, body: body, auth: auth, recorder: rec}
	x.masker = responseMasker{scope: shared, req: req, auth: auth}
	x.sender = sender{scope: shared, req: req, tripwire: &x.tripwire, body: body, auth: auth, masker: &x.masker, recorder: rec}
	x.filter = responseFilter{scope: shared, req: req, auth: auth, recorder: rec}
	x.relay = responseRelay{scope: shared, w: w, req: req, tripwire: &x.tripwire, body: body, auth: auth, recorder: rec}
	return x
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	f := r.Context().Value(flowKey{}).(*flow)
	names, served := f.requestCase(r)
	defer served()
	if f.password != "" && !p.admitExplicit(w, r, f) {
		return
	}
	ctx, stream, done := p.openStream(r.Context())
	defer done()
	pauseErr := p.waitIfPaused(ctx) // first, since the policy may change during a pause

	s := scope{proxy: p, policy: p.current.Load(), ctx: ctx, stream: stream}
	x := newExchange(s, w, guestRequest{raw: r, flow: f, headerCase: names})
	x.body.open()
	defer x.body.close()
	defer x.filter.opened.Close()
	defer x.policy.closeIdleIfRetired()
	err := runRecovering(func() error {
		x.req.parse(x.policy.Credentials)
		if pauseErr != nil {
			return pauseErr
		}
		return x.run()
	})
	x.finish(w, err)
}

// finish records the outcome, and then tells the guest of an error.
func (x *exchange) finish(w http.ResponseWriter, err error) {
	if err == nil {
		x.recordOutcome(nil)
		return
	}
	record := &x.recorder.record
	if !isRefusal(err) {
		err = cmp.Or(context.Cause(x.ctx), err) // why it was cut, rather than what that led to
		if x.recorder.responded && record.Status != http.StatusSwitchingProtocols {
			err = fmt.Errorf("the response was cut short after %d bytes: %w", record.BytesIn, err)
		}
	}
	if x.recorder.responded {
		x.recordOutcome(err)
		panic(http.ErrAbortHandler) // so that the guest cannot take it for a clean end
	}
	response := newErrorResponse(w, &x.auth, err)
	record.Status = response.status
	x.recordOutcome(err)
	response.write(&x.body)
}
