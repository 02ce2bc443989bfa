package proxy

import (
	"fmt"
	"net/netip"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
)

// A Judgement is what a policy makes of a request.
type Judgement struct {
	firewall.Decision
	// Actions are those of the decoders that claim the request, or else its web view.
	Actions []protocols.Action

	// views are Actions, and the web view in any case.
	views []protocols.Action
	// decoder gives a refusal its form. It is nil if none claims the request.
	decoder protocols.Decoder
	// proven are the actions that an inspector has found, which the request alone does not show.
	proven []protocols.Action
}

type claim struct {
	protocols.Claim
	protocol string
}

// claims asks the decoders that rules name for a request's host.
func (p *Policy) claims(r *protocols.Request) (all []claim) {
	for _, name := range p.Firewall.Decoders(r.To) {
		if c := p.Decoders[name].Recognise(r); c.Mine {
			all = append(all, claim{c, name})
		}
	}
	return all
}

// need returns how much of a request's body its decoders need.
func (p *Policy) need(r *protocols.Request) (need protocols.Need) {
	if p.screens(r) {
		return protocols.WholeBody
	}
	for _, c := range p.claims(r) {
		need = max(need, c.Body)
	}
	return need
}

// Judge decodes a request and decides, with those address checks that need no look-up. The proxy goes by it.
func (p *Policy) Judge(r *protocols.Request) Judgement { return p.judge(r, nil) }

// judge takes the proven actions in place of what their decoder would make of the request.
func (p *Policy) judge(r *protocols.Request, proven []protocols.Action) (j Judgement) {
	defer func() {
		if v := recover(); v != nil { // a decoder's bug refuses this request, and ends nothing else
			j = Judgement{Actions: protocols.Web(r), Decision: firewall.Decision{Reason: fmt.Sprintf("verbot failed to decode it (%v)", v)}}
		}
	}()
	var firm, yielding []protocols.Action
	for _, c := range p.claims(r) {
		actions := proven
		if proven == nil || proven[0].Protocol != c.protocol {
			actions = p.Decoders[c.protocol].Decode(r)
		}
		if c.Yields {
			yielding = append(yielding, actions...)
		} else {
			firm = append(firm, actions...)
		}
	}
	j = p.weigh(r, firm, yielding)
	j.proven = proven
	return j
}

// weigh decides on the actions of the decoders that claim a request firmly, and of those that yield.
func (p *Policy) weigh(r *protocols.Request, firm, yielding []protocols.Action) Judgement {
	j := p.decide(r, firm)
	// A web grant decides only where the firm decoders agree, so it speaks for them.
	byFirm := firm != nil && j.Rule != nil && (p.Decoders[j.Rule.Protocol] != nil || j.Rule.IsGrant())
	if yielding != nil && !byFirm {
		j = p.decide(r, slices.Concat(firm, yielding))
	}
	target, routed := p.Routes.Follow(r.To)
	if addr, literal := target.Addr(); literal {
		j.Decision = p.admit(j.Decision, firewall.Dial{To: r.To, Addr: netip.AddrPortFrom(addr, target.Port), Actions: j.views, Routed: routed})
	}
	return j
}

// JudgeWire decides on actions that come in no HTTP request.
func (p *Policy) JudgeWire(to protocols.Endpoint, actions []protocols.Action) Judgement {
	if slices.Contains(p.Firewall.Decoders(to), actions[0].Protocol) {
		return Judgement{Actions: actions, Decision: p.Firewall.Decide(to, actions)}
	}
	j := Judgement{Actions: actions, Decision: p.Firewall.Flow(to).Opaque}
	j.Action = &actions[0]
	return j
}

// admit lets the checks on a dial's address, if it has one yet, make a decision stricter.
func (p *Policy) admit(d firewall.Decision, what firewall.Dial) firewall.Decision {
	if d.Verdict != firewall.Deny && what.Addr.IsValid() {
		if admitted := p.Firewall.Admit(what); admitted.Verdict < d.Verdict {
			return admitted
		}
	}
	return d
}

func (p *Policy) decide(r *protocols.Request, decoded []protocols.Action) Judgement {
	j := Judgement{Actions: decoded, views: append(slices.Clip(decoded), protocols.Web(r)...)}
	if decoded == nil {
		j.Actions = j.views
	}
	j.Decision = p.Firewall.Decide(r.To, j.views)
	j.decoder = p.Decoders[j.Actions[0].Protocol]
	if j.Action != nil && p.Decoders[j.Action.Protocol] != nil {
		j.decoder = p.Decoders[j.Action.Protocol]
	}
	return j
}
