package proxy

import (
	"context"
	"errors"
	"slices"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/protocols"
	"verbot/swap"
)

// An authorizer takes a request to a verdict, and holds what has been allowed. It reads no secret.
type authorizer struct {
	*scope
	req      *guestRequest
	body     *requestBody
	recorder *recorder

	judgement judge.Result
	approvals approvals
	// plan is nil if no credential names the host.
	plan *swap.Plan
	// filter is what a decoder wants changed in the request and its response, or nil.
	filter *protocols.Filter
	// messageDecoder is set if each message after a WebSocket upgrade has to be judged.
	messageDecoder protocols.WebSocketDecoder
}

// decide refuses what the rules deny, and collects what they ask about.
func (a *authorizer) decide() error {
	a.setJudgement(a.policy.Decide(&a.req.Request))
	if err := a.inspect(); err != nil {
		return err
	}
	a.recorder.record.Actions = a.judgement.Actions
	if a.judgement.Verdict == firewall.Deny {
		return judge.RefusalOf(a.judgement.Decision)
	}
	a.policy.recordRequestDecision(&a.recorder.record, a.judgement.Decision, a.forOffer())
	a.stream.request = &a.req.Request
	a.stream.proven = a.judgement.Proven
	if !a.req.Message && a.req.Upgrade() != "" {
		a.messageDecoder = a.policy.messageDecoderFor(&a.req.Request)
		a.stream.unread = a.messageDecoder == nil
	}
	a.approvals.require(a.policy.Policy, a.judgement.Decision, firewall.Dial{To: a.req.To, Actions: a.judgement.Views})
	a.proxy.setAllowed(a.stream, a.policy, a.dial())
	return context.Cause(a.ctx)
}

func (a *authorizer) setJudgement(j judge.Result) {
	a.judgement = j
	a.body.checks.judged = j.Views
}

// inspect lets a decoder prove something milder, where the policy refuses what it has assumed.
func (a *authorizer) inspect() error {
	j := a.judgement
	isAssumed := func(action protocols.Action) bool { return action.Assumed }
	inspector, ok := j.Decoder.(protocols.Inspector)
	if !ok || j.Enforced().Verdict == firewall.Allow || !slices.ContainsFunc(j.Actions, isAssumed) {
		return nil
	}
	proven, err := inspector.Inspect(a.ctx, &a.req.Request, &decoderUpstream{authorizer: a})
	if proven != nil {
		a.setJudgement(a.policy.DecideProven(&a.req.Request, proven))
	}
	return err
}

// checkCredentials finds the placeholders to swap, and refuses any other credential.
func (a *authorizer) checkCredentials() (err error) {
	a.plan, err = a.policy.Credentials.Plan(&a.req.Request, swap.RequestInfo{
		Encrypted: a.req.encrypted, Digest: a.body.digest, Allows: a.policy.mayAllow, Actions: a.judgement.Actions,
		ByDecoder: a.judgement.Rule != nil && a.policy.Decoders.HTTP[a.judgement.Rule.Protocol] != nil,
		PathKey:   a.req.pathKey, Encoded: a.body.encoded(),
	})
	a.body.checks.plan = a.plan
	if err != nil && !isRefusal(err) && !errors.Is(err, errSpool) {
		return refuse(byCredential, err.Error())
	}
	return err
}

// askUser holds a request for as long as it needs the user's approval.
func (a *authorizer) askUser() error {
	var guarded []string
	if a.plan != nil {
		guarded = a.plan.NeedApproval()
	}
	if a.approvals.pending == nil && len(guarded) == 0 {
		return nil
	}
	q := questionOf(&a.req.Request, a.judgement.Actions, a.plan)
	if a.body.complete && a.body.spooled == nil {
		q.Fingerprint = digest(a.req.Method, a.req.Path, a.req.Query, stableHeaders(a.req.Header), string(a.body.head))
	}
	return a.approvals.obtain(a.ctx, a.proxy, q)
}

// approveQuery asks about the credentials of a query that verbot itself sends.
func (a *authorizer) approveQuery(plan *swap.Plan, r *protocols.Request) error {
	if len(plan.NeedApproval()) == 0 {
		return nil
	}
	q := questionOf(r, a.policy.Decide(r).Actions, plan)
	q.Client, q.Detail = "verbot, to check a request", ""
	return a.approvals.obtain(a.ctx, a.proxy, q)
}

// screen lets the decoders check what an allowed request would fetch.
func (a *authorizer) screen() (err error) {
	actions := a.judgement.Actions
	for i, action := range actions {
		screener, ok := a.policy.Decoders.HTTP[action.Protocol].(protocols.Screener)
		hasScreened := i > 0 && actions[i-1].Protocol == action.Protocol
		if !ok || hasScreened {
			continue
		}
		a.filter, err = screener.Screen(a.ctx, &a.req.Request, &decoderUpstream{authorizer: a, allowed: a.judgement.Views})
		if err != nil || a.filter != nil {
			break
		}
	}
	return asRefusal(err)
}

// dial returns what the request may connect for.
func (a *authorizer) dial() firewall.Dial {
	return firewall.Dial{To: a.req.To, Actions: a.judgement.Views, Approved: a.approvals.rules}
}

// newScrubber returns a scrubber for the response, or nil.
func (a *authorizer) newScrubber() *swap.Scrubber {
	if a.plan != nil {
		return a.plan.Scrubber()
	}
	return a.policy.Credentials.Scrubber(a.req.To)
}

// forOffer describes the request to the maker of offers.
func (a *authorizer) forOffer() offer.Refusal {
	return offer.Refusal{To: a.req.To, Request: &a.req.Request, Actions: a.judgement.Actions}
}

func (p *Policy) mayAllow(r *protocols.Request) bool { return p.Decide(r).Verdict != firewall.Deny }
