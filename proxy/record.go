package proxy

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"verbot/firewall"
	"verbot/internal/text"
	"verbot/protocols"
	"verbot/swap"
	"verbot/trace"
)

// The parts of a request that name an operation, and so are kept in the trace.
var (
	operationParams  = []string{"Action", "service", "watch", "dryRun", "_method", "x-id"}
	operationHeaders = []string{"X-Amz-Target", "Upgrade", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}
)

const (
	maxTraced        = 2048 // bytes of any one text of the guest's
	maxTracedActions = 2048
)

// redact looks at more than it keeps, so that the cut cannot leave the start of a secret behind.
func (p *Policy) redact(s string) string {
	return text.Clip(p.Credentials.Redact(text.Clip(s, 4*maxTraced)), maxTraced)
}

// traced returns actions as the trace keeps them.
func (p *Policy) traced(actions []protocols.Action) []protocols.Action {
	actions = slices.Clone(actions[:min(len(actions), maxTracedActions)])
	for i, a := range actions {
		actions[i].Verb, actions[i].Resource = p.redact(a.Verb), p.redact(a.Resource)
	}
	return actions
}

// about fills in which request a record is about.
func (x *exchange) about(r *trace.Record) {
	r.Scheme, r.Host, r.Port = x.scheme(), x.req.To.Host, x.req.To.Port
	r.Method, r.Path = x.upstream.redact(x.req.Method), x.upstream.redact(x.req.Path)
}

func (x *exchange) traceRequest(err error) {
	r := &x.record
	x.complete(r)
	if refused, is := errors.AsType[*refusal](err); is {
		r.Suggestion = x.upstream.suggest(refused.Decision, x.req.To, x.judgement.Actions)
	}
	if _, refused := errors.AsType[*refusal](err); err != nil && !refused && !errors.Is(err, context.Canceled) {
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
	if x.req.Query != "" {
		query, _ := url.ParseQuery(x.req.Query) // what cannot be parsed names no operation
		r.Query = x.pick(query, operationParams)
	}
	r.Headers = x.pick(x.in.Header, operationHeaders)
	if r.Actions == nil {
		r.Actions = x.upstream.Judge(&x.req).Actions
	}
	r.Actions = x.upstream.traced(r.Actions)
	for _, leak := range x.upstream.Credentials.Leaks(&x.req) {
		r.Leaks = append(r.Leaks, trace.Leak{Where: x.upstream.redact(leak.Where), Preview: leak.Preview})
	}
}

func (x *exchange) pick(all map[string][]string, names []string) map[string][]string {
	var picked map[string][]string
	for _, name := range names {
		for _, value := range all[name][:min(len(all[name]), 4)] {
			if picked == nil {
				picked = map[string][]string{}
			}
			picked[name] = append(picked[name], text.Clip(x.upstream.redact(value), 128))
		}
	}
	return picked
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
	r.Observed, d = d.Observed, d.Enforced()
	if r.Verdict, r.Rule = d.Verdict.String(), ruleOf(d); d.Verdict != firewall.Allow {
		r.Suggestion, r.Quiet = p.suggest(d, to, actions), d.Rule != nil && d.Rule.Quiet
	}
}

// suggest returns the rule that would allow what a decision does not, unless it would show a secret.
func (p *Policy) suggest(d firewall.Decision, to protocols.Endpoint, actions []protocols.Action) string {
	if rule := suggestion(d, to, actions); rule != "" && !d.Rule.Quiet && p.redact(rule) == rule {
		return rule
	}
	return ""
}

// finish adds the outcome to a record, and writes it.
func (p *Proxy) finish(policy *Policy, r *trace.Record, err error) {
	_ = p.keep(policy, r, err) // the request is over, and the user has been told that the trace is failing
}

func (p *Proxy) keep(policy *Policy, r *trace.Record, err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok {
		r.Quiet, r.Observed = refused.Rule != nil && refused.Rule.Quiet, false
		if r.Verdict, r.Rule = refused.Verdict.String(), refused.by; refused.Reason == "" {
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
