package learn

import (
	"slices"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/analysis/replay"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// needsOfItem returns an item's actions, as the decoders of its endpoint see them.
func (c *collector) needsOfItem(to protocols.Endpoint, item *replay.Item, outcome disposition) (needs []*need) {
	r := item.Record
	req := item.Request()
	if req == nil && r.Actions == nil {
		return []*need{{Action: protocols.Action{Protocol: firewall.TCP}, count: 1}}
	}
	reader := c.judgeFor(to)
	if r.Lock != nil && r.Lock.Held && req == nil && len(r.Actions) > 0 { // the server saw to it that no function wrote
		reader = c.allowing(firewall.ReadOnly, r.Actions[0].Protocol)
	}
	for _, a := range replay.Judge(reader, item).Actions {
		a.Verb = text.Truncate(a.Verb, maxWritten)
		o := spec.Observation{Action: a, Request: req, Passed: outcome == passed, HasBodySummary: r.BodySummary != nil}
		if decoder := c.decoders.HTTP[a.Protocol]; req != nil && req.Partial && decoder != nil {
			wasDecoded := slices.ContainsFunc(r.Actions, func(b protocols.Action) bool { return b.Protocol == a.Protocol })
			o.BodyMissing = !wasDecoded && decoder.Recognise(req).Body != protocols.NoBody
		}
		needs = append(needs, needsOf(o)...)
	}
	return needs
}

func needsOf(o spec.Observation) (needs []*need) {
	var least []spec.Need
	if hint := hintsOf(o.Protocol).Needs; hint != nil {
		least = hint(o)
	}
	if least == nil {
		least = []spec.Need{{Action: o.Action}}
	}
	for _, n := range least {
		if o.BodyMissing && n.Verb == "" && n.Protocol == o.Protocol {
			n.Caveat = "the recording does not hold its body"
		}
		needs = append(needs, &need{Action: n.Action, count: 1, caveat: n.Caveat})
	}
	return needs
}

func (c *collector) judgeFor(to protocols.Endpoint) *judge.Judge {
	if c.judges[to] == nil {
		c.judges[to] = c.allowing("", c.hosts.protocolsAt(to)...)
	}
	return c.judges[to]
}

// allowing returns a policy whose only use is to have the decoders of some protocols run.
func (c *collector) allowing(mode firewall.Mode, names ...string) *judge.Judge {
	var rules []firewall.Rule
	for _, protocol := range names {
		rules = append(rules, firewall.Rule{Verdict: firewall.Allow, Protocol: protocol, Mode: mode})
	}
	return &judge.Judge{Firewall: firewall.New(firewall.NewTable(rules, firewall.Rule{Verdict: firewall.Allow}), nil), Decoders: c.decoders}
}

// dropSessionOpenings drops the web needs of the requests that open another protocol's sessions.
func (c *collector) dropSessionOpenings() {
	for at, server := range c.byTarget {
		web := c.byTarget[target{at.to, protocols.WebProtocol}]
		if web != nil && hintsOf(at.protocol).OpensWithPlainPost {
			for _, n := range server.passed {
				delete(web.passed, needKey{operation{verb: "POST", effect: protocols.Write}, n.Resource})
			}
		}
	}
}
