package proxy

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

// A recorder fills in the trace's record of one request, and writes the alerts that come up on the way.
type recorder struct {
	*scope
	req    *guestRequest
	record trace.Record
	// responded says that the guest has been sent the server's status.
	responded bool
	// responseStart is the start of the body that the guest has been sent, for a full trace.
	responseStart []byte
}

// identify fills in which request a record is about.
func (rec *recorder) identify(r *trace.Record) {
	r.Scheme, r.Host, r.Port = rec.req.scheme(), rec.req.To.Host, rec.req.To.Port
	r.Method, r.Path = rec.policy.redact(rec.req.Method), rec.policy.redact(rec.req.Path)
}

func (rec *recorder) writeAlert(level string, trip *swap.Trip) {
	r := alertOf(level, trip)
	rec.identify(r)
	rec.proxy.trace.write(rec.policy.Policy, r, nil)
}

func (rec *recorder) writeHit(s Suspect, answer Answer, message string) {
	hit := s.Hit
	hit.Tool, hit.Passage = rec.policy.redact(hit.Tool), rec.policy.redact(text.Printable(hit.Passage))
	r := &trace.Record{
		Time: time.Now(), Kind: trace.Injection, Hit: &hit, Verdict: rec.policy.Screening.Verdict.String(), Rule: byInjection,
		Question: answer.ID, Answer: answer.Result, Message: message,
	}
	rec.identify(r)
	rec.proxy.trace.write(rec.policy.Policy, r, nil)
}

func (rec *recorder) addScrubbed(by *swap.Scrubber) {
	for _, name := range by.Replaced() {
		if name != "" && !slices.Contains(rec.record.Scrubbed, name) {
			rec.record.Scrubbed = append(rec.record.Scrubbed, name)
		}
	}
}

// warn tells the user at once, and keeps the message in the record.
func (rec *recorder) warn(message string) {
	rec.record.Message = rec.policy.redact(message)
	rec.proxy.config.Warn(rec.record.Message)
}

func (rec *recorder) setResponded(status int) {
	rec.responded = true
	rec.record.Status = status
}

// keepResponseStart is given each piece of the body that the guest is sent.
func (rec *recorder) keepResponseStart(piece []byte) {
	if rec.policy.TraceFull {
		rec.responseStart = append(rec.responseStart, piece[:min(len(piece), maxMasked-len(rec.responseStart))]...)
	}
}

// recordIntent puts a write in the trace before it is forwarded, so that no crash can hide it.
func (x *exchange) recordIntent() error {
	actions := x.auth.judgement.Actions
	mayBeInference := actions[0].Protocol == protocols.WebProtocol && x.req.Method == http.MethodPost && x.policy.isModel(x.req.To)
	if !mayWrite(actions) || mayBeInference {
		return nil
	}
	intent := intentOf(&x.recorder.record)
	x.completeRecord(intent)
	if x.auth.plan != nil {
		intent.Credentials = x.auth.plan.Credentials()
	}
	return x.proxy.trace.writeIntent(x.policy.Policy, intent)
}

// recordOutcome writes the request's record, with the error that has ended it.
func (x *exchange) recordOutcome(err error) {
	r := &x.recorder.record
	bug := runRecovering(func() error {
		x.completeRecord(r)
		return nil
	})
	if bug != nil && err == nil {
		err = errors.New(bug.Error()) // no refusal, since the request has passed
	}
	if refusal, ok := errors.AsType[*judge.Refusal](err); ok {
		x.policy.recordOffer(r, refusal.Decision, x.auth.forOffer())
	} else if err != nil && !errors.Is(err, context.Canceled) {
		if scrubber := x.auth.newScrubber(); scrubber != nil { // the error may quote what the server has echoed
			err = errors.New(string(scrubber.Feed([]byte(err.Error()), true)))
		}
	}
	x.proxy.trace.write(x.policy.Policy, r, err)
}

// completeRecord gathers from each part what is known of the request before its outcome.
func (x *exchange) completeRecord(r *trace.Record) {
	x.recorder.identify(r)
	x.auth.approvals.recordIn(r)
	r.BytesOut = x.body.sent.Load()
	actions := x.policy.recordEvidence(r, &x.req.Request, x.auth.judgement)
	if x.policy.TraceFull && r.Kind == trace.Request {
		var response *capturedResponse
		if x.recorder.responded {
			response = &capturedResponse{x.relay.w.Header(), x.recorder.responseStart, x.recorder.record.BytesIn}
		}
		r.Full = x.policy.fullTrace(&x.req.Request, actions, response)
	}
	for _, leak := range x.policy.Credentials.Leaks(&x.req.Request) {
		r.Leaks = append(r.Leaks, trace.Leak{Where: x.policy.redact(leak.Where), Preview: leak.Preview})
	}
}
