package learn

import (
	"fmt"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/swap"
)

// offersOf returns the maker of offers for a learnt policy, which is nil if that did not load.
// Its denies of a whole host only keep protocols apart, and stand for no choice of the user's.
func offersOf(learnt *policy.Policy) *offer.Maker {
	if learnt == nil {
		return nil
	}
	rules := slices.Clone(learnt.Firewall.Rules())
	for i, r := range rules {
		rules[i].Preset = r.Preset || r.Verdict == firewall.Deny && r.Verbs == nil
	}
	maker := learnt.Offers()
	maker.Firewall = firewall.New(firewall.NewTable(rules, firewall.Rule{}), nil)
	return maker
}

// refusals writes, commented out, the offers for what was refused and still is.
func (p *policyText) refusals(drafts []*draft, offers *offer.Maker) {
	p.line("", "Refused in the recording, and not allowed here. To allow one, move its line to the top and take the # off.")
	for _, d := range drafts {
		f := d.firewall()
		for _, n := range sorted(d.refused) {
			if d.passed[n.key()] != nil || d.decide(f, n).Verdict == firewall.Allow {
				continue
			}
			note := "refused " + times(n.count)
			if n.stoppedBy != "" {
				note += " by " + text.Truncate(n.stoppedBy, 64)
			}
			o := offerFor(n, d.to, offers)
			switch {
			case n.deniedBy != "":
				p.line("", fmt.Sprintf("%s at %s: %s; your deny at %s covers it",
					describe(n), hostPort(d.to), note, text.Truncate(n.deniedBy, maxWritten)))
			case o.Line != "":
				p.line("# "+o.Line, note)
			case o.DeniedBy != nil:
				p.line("", fmt.Sprintf("%s at %s: %s; it has a deny above", describe(n), hostPort(d.to), note))
			default:
				p.line("", fmt.Sprintf("%s at %s: %s", describe(n), hostPort(d.to), note))
			}
		}
		if d.unlisted > 0 {
			p.line("", fmt.Sprintf("and %d more at %s", d.unlisted, hostPort(d.to)))
		}
	}
	if len(p.lines) == 1 {
		p.lines = nil
	}
}

// offerFor makes none where the recording does not hold the action's real name.
func offerFor(n *need, to protocols.Endpoint, offers *offer.Maker) offer.Offer {
	switch {
	case n.Protocol == firewall.TCP:
		return offers.For(offer.Refusal{To: to})
	case n.caveat != "" && !n.Assumed, strings.Contains(n.Resource, swap.Masked):
		return offer.Offer{}
	case n.request != nil && strings.Contains(n.request.Path, swap.Masked):
		return offer.Offer{}
	}
	return offers.For(offer.Refusal{To: to, Request: n.request, Actions: []protocols.Action{n.Action}})
}
