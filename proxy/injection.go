package proxy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
)

const withheld = "[verbot has withheld this result, since it looks like a prompt injection. " +
	"Tell the user, who can read it with: verbot injection list]"

// A Screening is the search for prompt injections in what goes to a model.
type Screening struct {
	Finder protocols.ToolResultFinder
	// Screen returns the spans that are hits. It may return some with an error, which says that others have not been judged.
	Screen func(context.Context, []protocols.ToolResult) ([]Suspect, error)
	// Verdict is that on a hit. With Allow, it is only traced.
	Verdict firewall.Verdict
}

// A Suspect is a span that is a hit.
type Suspect struct {
	trace.Hit
	// Span is its index. New says that it has not been returned before.
	Span int
	New  bool
	// Withhold says that it has been refused, and that the conversation has moved on.
	Withhold bool
	// Settle notes that it has been refused, or released by the user.
	Settle func(released bool) error
}

// screens reports whether a request, or each message after it, has to be read for injections. On a host that is not
// known as a model's, a request that neither claims to be JSON nor starts like it is taken for another service's.
func (p *Policy) screens(r *protocols.Request) bool {
	if p.Screening == nil || !p.Screening.Finder.MayHaveToolResults(r) {
		return false
	}
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	if p.isModel(r.To) || r.Upgrade() != "" || strings.Contains(kind, "json") {
		return true
	}
	if r.Partial && len(r.Body) == 0 { // it has not been read, and many gateways ignore what it claims to be
		return kind == "" || strings.HasPrefix(kind, "text/plain") || strings.HasPrefix(kind, "application/x-www-form-urlencoded")
	}
	return bytes.HasPrefix(bytes.TrimLeft(r.Body, "\ufeff \t\r\n"), []byte("{"))
}

func (p *Policy) isModel(to protocols.Endpoint) bool { return p.IsModel != nil && p.IsModel(to) }

// screenSpans scores the results of tools in a request, before it leaves.
func (x *exchange) screenSpans() error {
	s := x.upstream.Screening
	if s == nil {
		return nil
	}
	const unread = "set injection is on, and verbot cannot read what this request gives the model"
	if !x.upstream.screens(&x.req) {
		if slices.ContainsFunc(x.judgement.Actions, x.upstream.isUnread) && (x.in.ContentLength != 0 || x.req.Upgrade() != "") {
			return refuse(byInjection, unread)
		}
		return nil
	}
	if x.req.Upgrade() != "" && !x.req.Message {
		if x.converser == nil {
			return refuse(byInjection, unread)
		}
		return nil // its messages are screened as they come
	}
	if x.req.Partial {
		return refuse(byInjection, unread+": its body cannot be unpacked within the limit")
	}
	spans, err := s.Finder.ToolResults(&x.req)
	if err != nil {
		return refuse(byInjection, unread+": "+err.Error())
	}
	suspects, err := s.Screen(x.ctx, spans)
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	if err != nil {
		x.record.Message = x.upstream.redact("the injection classifier has failed: " + err.Error())
		x.proxy.config.Warn(x.record.Message)
		if s.Verdict != firewall.Allow {
			return refuse(byInjection, "the classifier has failed, so the request cannot be screened; the user has been told why")
		}
	}
	return x.treat(suspects)
}

// isUnread reports whether an action stands for a request to a model that its decoder could make nothing of.
func (p *Policy) isUnread(a protocols.Action) bool {
	_, carries := p.Decoders.HTTP[a.Protocol].(protocols.ToolResultFinder)
	return carries && a.Effect == protocols.Unknown
}

// treat logs, asks about, refuses or withholds each suspect.
func (x *exchange) treat(suspects []Suspect) error {
	var withhold []int
	var refused error
	verdict, released := x.upstream.Screening.Verdict, map[string]bool{}
	for _, s := range suspects {
		switch {
		case verdict == firewall.Allow:
			if s.New {
				x.traceHit(s, Answer{}, "logged")
			}
		case s.Withhold:
			withhold = append(withhold, s.Span)
			if s.New {
				x.traceHit(s, Answer{}, "withheld")
			}
		case released[s.ID], verdict == firewall.Ask && refused != nil: // one answer is enough
		default:
			err := x.stop(s)
			released[s.ID] = err == nil
			if refused == nil {
				refused = err
			}
		}
	}
	if refused != nil || withhold == nil {
		return refused
	}
	body, err := x.upstream.Screening.Finder.Withhold(&x.req, withhold, withheld)
	if err != nil {
		return refuse(byInjection, "a result that was refused could not be taken out: "+err.Error())
	}
	x.record.Message = fmt.Sprintf("tool results withheld: %d", len(withhold))
	x.body.replace(body)
	return nil
}

// stop refuses a suspect, unless the user is to be asked, and releases it.
func (x *exchange) stop(s Suspect) error {
	var answer Answer
	found := fmt.Sprintf("a tool's result holds %s", s.Reason)
	no := &judge.Refusal{Decision: firewall.Decision{Verdict: x.upstream.Screening.Verdict, Reason: found}, By: byInjection}
	if no.Verdict == firewall.Ask {
		q := questionOf(&x.req, x.judgement.Actions, nil)
		q.Hit, q.Detail, q.Same = &s.Hit, s.Passage, s.ID
		answer = x.proxy.ask(x.ctx, q)
		x.consent.answer, x.consent.first = answer, byInjection
		no.Reason += ", and " + answer.Reason
	}
	released := answer.Result == trace.Approved
	if err := s.Settle(released); err != nil {
		x.proxy.config.Warn("a suspected injection could not be noted: " + err.Error())
	}
	if released {
		x.traceHit(s, answer, "released")
		return x.proxy.gate(x.ctx)
	}
	x.traceHit(s, answer, "refused")
	// The passage stays out of the refusal, which the agent may show its model.
	no.Reason += fmt.Sprintf(". Send another message to go on without that result. "+
		"On the host, the user can read it with verbot injection list, and let it pass with: verbot injection allow %s", s.ID)
	return no
}

func (x *exchange) traceHit(s Suspect, answer Answer, message string) {
	hit := s.Hit
	hit.Tool, hit.Passage = x.upstream.redact(hit.Tool), x.upstream.redact(text.Printable(hit.Passage))
	r := &trace.Record{
		Time: time.Now(), Kind: trace.Injection, Hit: &hit, Verdict: x.upstream.Screening.Verdict.String(), Rule: byInjection,
		Question: answer.ID, Answer: answer.Result, Message: message,
	}
	x.about(r)
	x.proxy.finish(x.upstream.Policy, r, nil)
}
