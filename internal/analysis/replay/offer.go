package replay

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/protocols"
	"verbot/swap"
)

// Offer returns the rule that a policy offers for an item. It never looks at the record's own suggestion, which
// another policy, an older verbot or a guest may have written.
func Offer(p *judge.Judge, i *Item) offer.Offer {
	o := Judge(p, i)
	isMasked := func(a protocols.Action) bool { return strings.Contains(a.Resource, swap.Masked) }
	switch {
	case o.Verdict == firewall.Allow.String():
		return offer.Offer{Reason: offer.AlreadyAllowed}
	case len(i.Record.Gaps) > 0, slices.ContainsFunc(o.Actions, isMasked):
		return offer.Offer{Reason: "a part of the request was masked or cut short in the trace"}
	case slices.ContainsFunc(o.Actions, i.isGuess):
		return offer.Offer{Reason: "the trace does not hold the body, which says what the request does"}
	}
	return p.Offers.For(offer.Refusal{To: i.To(), Request: i.Request(), Actions: o.Actions})
}

// isGuess reports whether a decoder has found an action without the request's body, and did not find it with the body at the time.
func (i *Item) isGuess(a protocols.Action) bool {
	req := i.Request()
	if req == nil || !req.Partial || a.Protocol == protocols.WebProtocol {
		return false
	}
	return !slices.ContainsFunc(i.Record.Actions, func(recorded protocols.Action) bool { return recorded.String() == a.String() })
}
