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
}

type claim struct {
	protocols.Claim
	protocol string
}

type claims []claim

// claims asks the decoders that rules name for a request's host.
func (p *Policy) claims(r *protocols.Request) (all claims) {
	for _, name := range p.Firewall.Decoders(r.To) {
		if c := p.Decoders[name].Recognise(r); c.Mine {
			all = append(all, claim{c, name})
		}
	}
	if slices.ContainsFunc(all, func(c claim) bool { return !c.Yields }) {
		return slices.DeleteFunc(all, func(c claim) bool { return c.Yields })
	}
	return all
}

func (all claims) needBody() bool {
	return slices.ContainsFunc(all, func(c claim) bool { return c.Body })
}

// Judge decodes a request and decides, with those address checks that need no look-up. The proxy goes by it.
func (p *Policy) Judge(r *protocols.Request) (j Judgement) {
	defer func() {
		if v := recover(); v != nil { // a decoder's bug refuses this request, and ends nothing else
			j = Judgement{Actions: protocols.Web(r), Decision: firewall.Decision{Reason: fmt.Sprintf("verbot failed to decode it (%v)", v)}}
		}
	}()
	for _, c := range p.claims(r) {
		j.Actions = append(j.Actions, p.Decoders[c.protocol].Decode(r)...)
	}
	if j.views = append(slices.Clip(j.Actions), protocols.Web(r)...); j.Actions == nil {
		j.Actions = j.views
	}
	j.Decision = p.Firewall.Decide(r.To, j.views)
	if j.decoder = p.Decoders[j.Actions[0].Protocol]; j.Action != nil && p.Decoders[j.Action.Protocol] != nil {
		j.decoder = p.Decoders[j.Action.Protocol]
	}
	target, routed := p.route(r.To)
	if addr, literal := target.Addr(); literal && j.Verdict == firewall.Allow {
		what := firewall.Dial{To: r.To, Addr: netip.AddrPortFrom(addr, target.Port), Actions: j.views, Routed: routed}
		if admitted := p.Firewall.Admit(what); admitted.Verdict != firewall.Allow {
			j.Decision = admitted
		}
	}
	return j
}

// Explain returns the rule that decided, and the lines with which the proxy refuses the request, if it does.
func (j Judgement) Explain(r *protocols.Request) (rule string, refusal []string) {
	if j.Verdict == firewall.Allow {
		return ruleOf(j.Decision), nil
	}
	return ruleOf(j.Decision), refusalOf(j.Decision).lines(r, j.Actions)
}
