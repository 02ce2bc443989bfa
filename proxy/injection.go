package proxy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/trace"
	"verbot/protocols"
)

const withheldNotice = "[verbot has withheld this result, since it looks like a prompt injection. " +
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
	// Resolve records that it has been refused, or released by the user.
	Resolve func(released bool) error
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

// An injectionScreen applies the policy's Screening to one request.
type injectionScreen struct {
	*scope
	req      *guestRequest
	body     *requestBody
	auth     *authorizer
	recorder *recorder
}

// check scores the results of tools in a request, before it leaves.
func (sc *injectionScreen) check() error {
	s := sc.policy.Screening
	if s == nil {
		return nil
	}
	const unread = "set injection is on, and verbot cannot read what this request gives the model"
	if !sc.policy.screens(&sc.req.Request) {
		if slices.ContainsFunc(sc.auth.judgement.Actions, sc.policy.isUnread) && (sc.req.raw.ContentLength != 0 || sc.req.Upgrade() != "") {
			return refuse(byInjection, unread)
		}
		return nil
	}
	if sc.req.Upgrade() != "" && !sc.req.Message {
		if sc.auth.messageDecoder == nil {
			return refuse(byInjection, unread)
		}
		return nil // its messages are screened as they come
	}
	if sc.req.Partial {
		return refuse(byInjection, unread+": its body cannot be decompressed within the limit")
	}
	spans, err := s.Finder.ToolResults(&sc.req.Request)
	if err != nil {
		return refuse(byInjection, unread+": "+err.Error())
	}
	suspects, err := s.Screen(sc.ctx, spans)
	if sc.ctx.Err() != nil {
		return context.Cause(sc.ctx)
	}
	if err != nil {
		sc.recorder.warn("the injection classifier has failed: " + err.Error())
		if s.Verdict != firewall.Allow {
			return refuse(byInjection, "the classifier has failed, so the request cannot be screened; the user has been told why")
		}
	}
	return sc.handleSuspects(suspects)
}

// isUnread reports whether an action stands for a request to a model that its decoder could make nothing of.
func (p *Policy) isUnread(a protocols.Action) bool {
	_, isForModels := p.Decoders.HTTP[a.Protocol].(protocols.ToolResultFinder)
	return isForModels && a.Effect == protocols.Unknown
}

// handleSuspects logs, asks about, refuses or withholds each suspect.
func (sc *injectionScreen) handleSuspects(suspects []Suspect) error {
	var withhold []int
	var refused error
	verdict := sc.policy.Screening.Verdict
	released := map[string]bool{}
	for _, s := range suspects {
		switch {
		case verdict == firewall.Allow:
			if s.New {
				sc.recorder.writeHit(s, Answer{}, "logged")
			}
		case s.Withhold:
			withhold = append(withhold, s.Span)
			if s.New {
				sc.recorder.writeHit(s, Answer{}, "withheld")
			}
		case released[s.ID], verdict == firewall.Ask && refused != nil: // one answer is enough
		default:
			err := sc.refuseOrAsk(s)
			released[s.ID] = err == nil
			if refused == nil {
				refused = err
			}
		}
	}
	if refused != nil || withhold == nil {
		return refused
	}
	body, err := sc.policy.Screening.Finder.Withhold(&sc.req.Request, withhold, withheldNotice)
	if err != nil {
		return refuse(byInjection, "a result that was refused could not be taken out: "+err.Error())
	}
	sc.recorder.record.Message = fmt.Sprintf("tool results withheld: %d", len(withhold))
	sc.body.replace(body)
	return nil
}

// refuseOrAsk refuses a suspect, unless the user is asked and releases it.
func (sc *injectionScreen) refuseOrAsk(s Suspect) error {
	var answer Answer
	found := fmt.Sprintf("a tool's result holds %s", s.Reason)
	refusal := &judge.Refusal{Decision: firewall.Decision{Verdict: sc.policy.Screening.Verdict, Reason: found}, By: byInjection}
	if refusal.Verdict == firewall.Ask {
		q := questionOf(&sc.req.Request, sc.auth.judgement.Actions, nil)
		q.Hit, q.Detail, q.Fingerprint = &s.Hit, s.Passage, s.ID
		answer = sc.proxy.ask(sc.ctx, q)
		sc.auth.approvals.answer = answer
		sc.auth.approvals.firstRule = byInjection
		refusal.Reason += ", and " + answer.Reason
	}
	released := answer.Result == trace.Approved
	if err := s.Resolve(released); err != nil {
		sc.proxy.config.Warn("a suspected injection could not be recorded: " + err.Error())
	}
	if released {
		sc.recorder.writeHit(s, answer, "released")
		return sc.proxy.waitIfPaused(sc.ctx)
	}
	sc.recorder.writeHit(s, answer, "refused")
	// The passage stays out of the refusal, which the agent may show its model.
	refusal.Reason += fmt.Sprintf(". Send another message to go on without that result. "+
		"On the host, the user can read it with verbot injection list, and let it pass with: verbot injection allow %s", s.ID)
	return refusal
}
