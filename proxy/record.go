package proxy

import (
	"context"
	"errors"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

const (
	maxTraced        = 2048 // bytes of any one text of the guest's
	maxTracedActions = 2048
	// Once the actions or the statements of a record have taken maxListed bytes, each further text keeps only its start.
	// A guest could else make a write's record too long to be read back.
	maxListed, maxLateText = 256 << 10, 64
)

// redact looks at more than it keeps, so that the cut cannot leave the start of a secret behind.
func (p *Policy) redact(s string) string {
	return text.Clip(p.Credentials.Redact(text.Clip(s, 4*maxTraced)), maxTraced)
}

// listed is redact for one of a list of texts, of which those before it have taken some bytes.
func (p *Policy) listed(s string, taken int) string {
	if taken > maxListed {
		return text.Clip(p.redact(s), maxLateText)
	}
	return p.redact(s)
}

// about fills in which request a record is about.
func (x *exchange) about(r *trace.Record) {
	r.Scheme, r.Host, r.Port = x.scheme(), x.req.To.Host, x.req.To.Port
	r.Method, r.Path = x.upstream.redact(x.req.Method), x.upstream.redact(x.req.Path)
}

func (x *exchange) traceRequest(err error) {
	r := &x.record
	bug := guard(func() error { x.complete(r); return nil })
	if bug != nil && err == nil {
		err = errors.New(bug.Error()) // no refusal, since the request has passed
	}
	if refused, is := errors.AsType[*judge.Refusal](err); is {
		x.upstream.noteOffer(r, refused.Decision, x.refused())
	} else if err != nil && !errors.Is(err, context.Canceled) {
		if scrubber := x.scrubber(); scrubber != nil { // a fault may quote what the server echoed
			err = errors.New(string(scrubber.Feed([]byte(err.Error()), true)))
		}
	}
	x.proxy.finish(x.upstream.Policy, r, err)
}

// complete fills in all that is known of a request before its outcome.
func (x *exchange) complete(r *trace.Record) {
	x.about(r)
	x.consent.note(r)
	r.BytesOut = x.body.sent.Load()
	actions := x.upstream.recordEvidence(r, &x.req, x.judgement)
	if x.upstream.TraceFull && r.Kind == trace.Request {
		var response *capturedResponse
		if x.answered {
			response = &capturedResponse{x.w.Header(), x.heard, x.record.BytesIn}
		}
		r.Full = x.upstream.fullTrace(&x.req, actions, response)
	}
	for _, leak := range x.upstream.Credentials.Leaks(&x.req) {
		r.Leaks = append(r.Leaks, trace.Leak{Where: x.upstream.redact(leak.Where), Preview: leak.Preview})
	}
}

// overhear keeps the start of what the guest is sent, for a full trace.
func (x *exchange) overhear(piece []byte) {
	if x.upstream.TraceFull {
		x.heard = append(x.heard, piece[:min(len(piece), maxMasked-len(x.heard))]...)
	}
}

func alertOf(level string, trip *swap.Trip) *trace.Record {
	return &trace.Record{Time: time.Now(), Kind: trace.Tripwire, Message: trip.Error(), Alert: &trace.Alert{
		Level: level, Preview: trip.Preview, Credential: trip.Credential, IssuedFor: trip.IssuedFor, Where: trip.Where,
	}}
}

func (x *exchange) traceAlert(level string, trip *swap.Trip) {
	r := alertOf(level, trip)
	x.about(r)
	x.proxy.finish(x.upstream.Policy, r, nil)
}

// noteDecision puts in a record the verdict of the rules, whether or not they are being enforced.
func (p *Policy) noteDecision(r *trace.Record, d firewall.Decision, to protocols.Endpoint, actions []protocols.Action) {
	p.noteVerdict(r, d, offer.Refusal{To: to, Actions: actions})
}

// noteVerdict is noteDecision for what may be an HTTP request.
func (p *Policy) noteVerdict(r *trace.Record, d firewall.Decision, judged offer.Refusal) {
	r.Observed, d = d.Observed, d.Enforced()
	r.Verdict, r.Rule = d.Verdict.String(), judge.SourceOf(d)
	if d.Verdict != firewall.Allow {
		r.Quiet = d.Rule != nil && d.Rule.Quiet
		p.noteOffer(r, d, judged)
	}
}

// finish adds the outcome to a record, and writes it.
func (p *Proxy) finish(policy *Policy, r *trace.Record, err error) {
	_ = p.keep(policy, r, err) // the request is over, and the user has been told that the trace is failing
}

func (p *Proxy) keep(policy *Policy, r *trace.Record, err error) error {
	if refused, ok := errors.AsType[*judge.Refusal](err); ok {
		r.Quiet, r.Observed = refused.Rule != nil && refused.Rule.Quiet, false
		if r.Rule != refused.By {
			r.Ruled = r.Verdict
		}
		r.Verdict, r.Rule = refused.Verdict.String(), refused.By
		if refused.Reason == "" {
			err = nil // the rule says it all
		}
	}
	switch {
	case errors.Is(err, context.Canceled):
		r.Message = "the client went away"
	case err != nil:
		r.Message = policy.redact(err.Error())
	}
	r.Policy, r.Host, r.Millis = policy.Hash, policy.redact(r.Host), time.Since(r.Time).Milliseconds()
	return p.config.Trace(r)
}
