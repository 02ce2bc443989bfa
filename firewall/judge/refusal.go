package judge

import (
	"cmp"
	"fmt"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/host/text"
)

// AddressCheck stands in place of a rule where the check of an address has decided.
const AddressCheck = "address-check"

// A Refusal is the error of what verbot does not allow. Any other error means that something has failed.
type Refusal struct {
	firewall.Decision
	// By is the place of the rule that decided, or the name of the built-in check that did.
	By string
}

// RefusalOf returns the refusal of what a decision denies, or asks about in vain.
func RefusalOf(d firewall.Decision) *Refusal {
	if d.Verdict == firewall.Ask {
		d.Reason = "this needs the user's approval, which it does not have"
	}
	return &Refusal{Decision: d, By: SourceOf(d)}
}

// SourceOf returns where the rule that decided stands, or the name of the built-in check that did.
func SourceOf(d firewall.Decision) string {
	if d.Rule == nil {
		return AddressCheck
	}
	return d.Rule.Source
}

func (r *Refusal) Error() string {
	switch {
	case r.Rule == nil:
		return "by " + r.By + ": " + r.Reason
	case r.Reason == "":
		return "by " + r.By + ": " + r.Rule.Text
	}
	return fmt.Sprintf("by %s: %s (%s)", r.By, r.Rule.Text, r.Reason)
}

// Advice returns what was refused and by which rule, then why and what to do about it, where that helps.
func (j *Judge) Advice(r *Refusal, refused offer.Refusal) []string {
	shown := *cmp.Or(r.Action, &refused.Actions[0])
	shown.Resource = text.Truncate(shown.Resource, 512)
	lines := []string{fmt.Sprintf("verbot: refused %s %v", shown, r)}
	switch a := r.Action; {
	case a == nil:
	case a.Note != "":
		lines = append(lines, "verbot: "+text.Truncate(a.Note, 512))
	case a.MayTouchAny:
		lines = append(lines, "verbot: servers differ in how they read this path, so it passes no rule that has a pattern; "+
			"send it in its plain form")
	}
	switch o := j.OfferFor(r.Decision, refused); {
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

// OfferFor returns the offer for what a decision does not allow. There is none where a check decided, which no rule lifts.
func (j *Judge) OfferFor(d firewall.Decision, refused offer.Refusal) offer.Offer {
	if d.Rule == nil || d.Reason != "" && d.Verdict == firewall.Deny {
		return offer.Offer{}
	}
	return j.Offers.For(refused)
}
