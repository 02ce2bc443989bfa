package proxy

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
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
	return text.Truncate(p.Credentials.Redact(text.Truncate(s, 4*maxTraced)), maxTraced)
}

// redactListed is redact for one of a list of texts, of which those before it have taken some bytes.
func (p *Policy) redactListed(s string, taken int) string {
	if taken > maxListed {
		return text.Truncate(p.redact(s), maxLateText)
	}
	return p.redact(s)
}

func alertOf(level string, trip *swap.Trip) *trace.Record {
	return &trace.Record{Time: time.Now(), Kind: trace.Tripwire, Message: trip.Error(), Alert: &trace.Alert{
		Level: level, Preview: trip.Preview, Credential: trip.Credential, IssuedFor: trip.IssuedFor, Where: trip.Where,
	}}
}

// recordDecision puts in a record the verdict of the rules, whether or not they are being enforced.
func (p *Policy) recordDecision(r *trace.Record, d firewall.Decision, to protocols.Endpoint, actions []protocols.Action) {
	p.recordRequestDecision(r, d, offer.Refusal{To: to, Actions: actions})
}

// recordRequestDecision is recordDecision for what may be an HTTP request.
func (p *Policy) recordRequestDecision(r *trace.Record, d firewall.Decision, judged offer.Refusal) {
	r.Observed = d.Observed
	d = d.Enforced()
	r.Verdict, r.Rule = d.Verdict.String(), judge.SourceOf(d)
	if d.Verdict != firewall.Allow {
		r.Quiet = d.Rule != nil && d.Rule.Quiet
		p.recordOffer(r, d, judged)
	}
}

// A traceWriter is the Config's Trace.
type traceWriter func(*trace.Record) error

// write adds the outcome to a record, and writes it.
func (w traceWriter) write(policy *Policy, r *trace.Record, err error) {
	_ = w.tryWrite(policy, r, err) // the request is over, and the user has been told that the trace is failing
}

// tryWrite is write for a caller that must not go on without the record.
func (w traceWriter) tryWrite(policy *Policy, r *trace.Record, err error) error {
	if refused, ok := errors.AsType[*judge.Refusal](err); ok {
		r.Quiet = refused.Rule != nil && refused.Rule.Quiet
		r.Observed = false
		if r.Rule != refused.By {
			r.RuleVerdict = r.Verdict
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
	r.Policy = policy.Hash
	r.Host = policy.redact(r.Host)
	r.Millis = time.Since(r.Time).Milliseconds()
	return w(r)
}

// recordOffer puts the offer in a record, unless the refusal is expected or the rule would show a secret.
func (p *Policy) recordOffer(r *trace.Record, d firewall.Decision, refused offer.Refusal) {
	r.Suggestion, r.DeniedBy = "", ""
	if d.Rule != nil && d.Rule.Quiet {
		return
	}
	o := p.OfferFor(d, refused)
	if o.DeniedBy != nil {
		r.DeniedBy = o.DeniedBy.Source
	}
	if p.redact(o.Line) == o.Line {
		r.Suggestion = o.Line
	}
}

var errUnrecorded = refuse(byTrace, "it may change something, and cannot be recorded, since the trace cannot be written")

func mayWrite(actions []protocols.Action) bool {
	return slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
}

// intentOf gives a record an id, and returns a copy that has it too.
func intentOf(r *trace.Record) *trace.Record {
	r.ID = strconv.FormatUint(rand.Uint64(), 36)
	intent := *r
	intent.Kind = trace.Intent
	return &intent
}

func (w traceWriter) writeIntent(policy *Policy, intent *trace.Record) error {
	if w.tryWrite(policy, intent, nil) != nil {
		return errUnrecorded
	}
	return nil
}
