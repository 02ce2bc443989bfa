package proxy

import (
	"cmp"
	"fmt"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
	"verbot/internal/trace"
)

// advice returns what was refused and by which rule, then why and what to do about it, where that helps.
func (p *Policy) advice(r *refusal, refused offer.Refusal) []string {
	shown := *cmp.Or(r.Action, &refused.Actions[0])
	shown.Resource = text.Clip(shown.Resource, 512)
	lines := []string{fmt.Sprintf("verbot: refused %s %v", shown, r)}
	switch a := r.Action; {
	case a == nil:
	case a.Note != "":
		lines = append(lines, "verbot: "+text.Clip(a.Note, 512))
	case a.Anywhere:
		lines = append(lines, "verbot: servers differ in how they read this path, so it passes no rule that has a pattern; send it in its plain form")
	}
	switch o := p.offerFor(r.Decision, refused); {
	case o.Line != "":
		lines = append(lines, "verbot: if this is needed, ask the user to put this line before the other rules of the policy: "+o.Line)
	case o.DeniedBy != nil, o.Base != nil:
		lines = append(lines, "verbot: no rule is offered, since "+o.Reason)
	}
	for i := range lines {
		lines[i] = text.Printable(lines[i])
	}
	return lines
}

// offerFor returns the offer for what a decision does not allow. There is none where a check decided, which no rule lifts.
func (p *Policy) offerFor(d firewall.Decision, refused offer.Refusal) offer.Offer {
	if d.Rule == nil || d.Reason != "" && d.Verdict == firewall.Deny {
		return offer.Offer{}
	}
	return p.Offers.For(refused)
}

// noteOffer puts the offer in a record, unless the refusal is expected or the rule would show a secret.
func (p *Policy) noteOffer(r *trace.Record, d firewall.Decision, refused offer.Refusal) {
	r.Suggestion, r.DeniedBy = "", ""
	if d.Rule != nil && d.Rule.Quiet {
		return
	}
	o := p.offerFor(d, refused)
	if o.DeniedBy != nil {
		r.DeniedBy = o.DeniedBy.Source
	}
	if p.redact(o.Line) == o.Line {
		r.Suggestion = o.Line
	}
}

// refused describes the request to the maker of offers.
func (x *exchange) refused() offer.Refusal {
	return offer.Refusal{To: x.req.To, Request: &x.req, Actions: x.judgement.Actions}
}

// Explain returns the rule that decided, and the lines with which the proxy refuses the request, if it is denied.
func (p *Policy) Explain(j Judgement, refused offer.Refusal) (rule string, refusal []string) {
	if j.Verdict != firewall.Deny {
		return ruleOf(j.Decision), nil
	}
	return ruleOf(j.Decision), p.advice(refusalOf(j.Decision), refused)
}
