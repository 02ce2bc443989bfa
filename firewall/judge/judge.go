// Package judge takes a request to a verdict: decoders turn it into actions, and the firewall decides on those.
// It sends nothing, so the proxy, explain, replay and the page all go by it.
package judge

import (
	"fmt"
	"net/netip"
	"slices"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/protocols"
)

// A Judge decides by one policy. It must not change once it is in use.
type Judge struct {
	// Hash identifies the policy.
	Hash     string
	Firewall *firewall.Firewall
	Decoders protocols.Decoders
	Routes   protocols.Routes
	// Offers makes the rules that refusals offer. It may be nil.
	Offers *offer.Maker
}

// A Result is what a policy makes of a request.
type Result struct {
	firewall.Decision
	// Actions are those of the decoders that claim the request, or else its web view.
	Actions []protocols.Action

	// Views are Actions, with the web view in any case.
	Views []protocols.Action
	// Decoder gives a refusal its form. It is nil if none claims the request.
	Decoder protocols.HTTPDecoder
	// Proven are the actions that an inspector has found, which the request alone does not show.
	Proven []protocols.Action
}

// A Claim is that of one protocol's decoder.
type Claim struct {
	protocols.Claim
	Protocol string
}

// Claims asks the decoders that rules name for a request's host.
func (j *Judge) Claims(r *protocols.Request) (all []Claim) {
	for _, name := range j.Firewall.Decoders(r.To) {
		if c := j.Decoders.HTTP[name].Recognise(r); c.Recognised {
			all = append(all, Claim{c, name})
		}
	}
	return all
}

// Decide decodes a request and decides, with those address checks that need no look-up. The proxy goes by it.
func (j *Judge) Decide(r *protocols.Request) Result { return j.DecideProven(r, nil) }

// DecideProven takes the proven actions in place of what their decoder would make of the request.
func (j *Judge) DecideProven(r *protocols.Request, proven []protocols.Action) (result Result) {
	defer func() {
		if v := recover(); v != nil { // a decoder's bug refuses this request, and ends nothing else
			result = Result{
				Actions: protocols.Web(r), Decision: firewall.Decision{Reason: fmt.Sprintf("verbot failed to decode it (%v)", v)},
			}
		}
	}()
	var firm, yielding []protocols.Action
	for _, c := range j.Claims(r) {
		actions := proven
		if proven == nil || proven[0].Protocol != c.Protocol {
			actions = j.Decoders.HTTP[c.Protocol].Decode(r)
		}
		if c.Yields {
			yielding = append(yielding, actions...)
		} else {
			firm = append(firm, actions...)
		}
	}
	result = j.decideClaimed(r, firm, yielding)
	result.Proven = proven
	return result
}

// decideClaimed decides on the actions of the decoders that claim a request firmly, and of those that yield.
func (j *Judge) decideClaimed(r *protocols.Request, firm, yielding []protocols.Action) Result {
	result := j.decideActions(r, firm)
	// A web grant decides only where the firm decoders agree, so it speaks for them.
	byFirm := firm != nil && result.Rule != nil && (j.Decoders.HTTP[result.Rule.Protocol] != nil || result.Rule.IsGrant())
	if yielding != nil && !byFirm {
		result = j.decideActions(r, slices.Concat(firm, yielding))
	}
	target, routed := j.Routes.Follow(r.To)
	if addr, literal := target.Addr(); literal {
		result.Decision = j.CheckAddress(result.Decision, firewall.Dial{
			To: r.To, Addr: netip.AddrPortFrom(addr, target.Port), Actions: result.Views, Routed: routed,
		})
	}
	return result
}

// DecideStream decides on actions that come in no HTTP request.
func (j *Judge) DecideStream(to protocols.Endpoint, actions []protocols.Action) Result {
	if slices.Contains(j.Firewall.Decoders(to), actions[0].Protocol) {
		return Result{Actions: actions, Decision: j.Firewall.Decide(to, actions)}
	}
	result := Result{Actions: actions, Decision: j.Firewall.Flow(to).Opaque}
	result.Action = &actions[0]
	return result
}

// CheckAddress lets the checks on a dial's address, if it has one yet, make a decision stricter.
func (j *Judge) CheckAddress(d firewall.Decision, what firewall.Dial) firewall.Decision {
	if d.Verdict != firewall.Deny && what.Addr.IsValid() {
		if admitted := j.Firewall.Admit(what); admitted.Verdict < d.Verdict {
			return admitted
		}
	}
	return d
}

func (j *Judge) decideActions(r *protocols.Request, decoded []protocols.Action) Result {
	result := Result{Actions: decoded, Views: append(slices.Clip(decoded), protocols.Web(r)...)}
	if decoded == nil {
		result.Actions = result.Views
	}
	result.Decision = j.Firewall.Decide(r.To, result.Views)
	result.Decoder = j.Decoders.HTTP[result.Actions[0].Protocol]
	if result.Action != nil && j.Decoders.HTTP[result.Action.Protocol] != nil {
		result.Decoder = j.Decoders.HTTP[result.Action.Protocol]
	}
	return result
}
