package proxy

import (
	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/trace"
)

// noteOffer puts the offer in a record, unless the refusal is expected or the rule would show a secret.
func (p *Policy) noteOffer(r *trace.Record, d firewall.Decision, refused offer.Refusal) {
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

// refused describes the request to the maker of offers.
func (x *exchange) refused() offer.Refusal {
	return offer.Refusal{To: x.req.To, Request: &x.req, Actions: x.judgement.Actions}
}
