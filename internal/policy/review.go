package policy

import (
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// A reviewer looks at how the statements of the user's policy fit together, once all have been read.
type reviewer struct {
	Loader
	*problemList
	*ruleList
	policy *Policy
}

func (p *reviewer) checkRules(table *firewall.Table) {
	f := firewall.New(table, nil)
	var presetModels []firewall.Rule
	for i, r := range p.rules {
		if p.origins[i].implied {
			continue
		}
		at := p.origins[i].at
		allows := r.Verdict == firewall.Allow
		switch {
		case allows && r.Protocol == firewall.TCP:
			p.checkUninspected(f, &r, at)
		case allows && seesOnlyWeb(&r) && !r.Preset:
			p.checkUndecoded(&r, at)
		case !allows:
			p.checkEffects(&r, at)
		}
		if servesModels(p.Protocols, &r) && !r.Preset {
			p.checkAfterModels(&r, presetModels, at)
		} else if servesModels(p.Protocols, &r) && allows && r.On.String() == "" {
			presetModels = append(presetModels, r)
		}
		p.runProtocolChecks(&r, at)
		if r.Host.IsLocalhost() {
			p.addHostPorts(&r, at)
		}
	}
	for _, protocol := range p.Protocols {
		if protocol.Stream != nil {
			p.checkOpenedStreams(f, protocol.Name)
		}
	}
}

func seesOnlyWeb(r *firewall.Rule) bool {
	return r.Protocol == protocols.WebProtocol || r.Protocol == firewall.Any
}

func servesModels(list spec.List, r *firewall.Rule) bool {
	protocol := list.Named(r.Protocol)
	return protocol != nil && protocol.ServesModels
}

// runProtocolChecks refuses a deny or ask rule that some protocol knows can never match, and warns of such an allow rule.
func (p *reviewer) runProtocolChecks(r *firewall.Rule, at position) {
	for _, protocol := range p.Protocols {
		if protocol.CheckRule == nil {
			continue
		}
		err := protocol.CheckRule(r)
		switch {
		case err == nil:
		case r.Verdict == firewall.Allow:
			p.warn(problemAt(at, "%v", err))
		default:
			p.fail(problemAt(at, "%v", err))
		}
	}
}

// checkEffects warns of a restriction that lists one effect, and covers less than it seems to.
func (p *reviewer) checkEffects(r *firewall.Rule, at position) {
	switch {
	case len(r.Effects) != 1 || r.Verbs != nil || r.Pairs != nil:
	case r.Effects[0] == protocols.Write:
		p.warn(problemAt(at, "write does not cover DELETE, or anything else that is destructive; list write,destructive to cover both"))
	case r.Effects[0] == protocols.Secret && seesOnlyWeb(r):
		p.warn(problemAt(at, "this rule stops no secret, since it sees only methods and paths; "+
			"name a protocol, as in %s PROTOCOL HOST secret",
			r.Verdict))
	}
}

// addHostPorts records the ports of a rule about localhost.
func (p *reviewer) addHostPorts(r *firewall.Rule, at position) {
	if r.Ports == nil && r.Verdict != firewall.Deny {
		p.warn(problemAt(at, "with no port, this rule brings no port of the host's into a workspace; write localhost:PORT"))
	}
	p.policy.HostPorts = append(p.policy.HostPorts, r.Ports...)
	for _, port := range p.policy.Publish {
		if r.Ports != nil && r.Ports.Has(port) {
			p.fail(problemAt(at, "port %d cannot be both the host's, by this rule, and the guest's, by publish", port))
		}
	}
}

// checkOpenedStreams warns of an ask that lets more through than would pass without it. Where a rule has to
// read the traffic, a stream protocol is refused as unreadable until an allow or an ask names it. From then on it is read, and
// what that rule does not cover falls to a later rule or the default.
func (p *reviewer) checkOpenedStreams(f *firewall.Firewall, protocol string) {
	asks := func(r firewall.Rule) bool { return r.Protocol == protocol && r.Verdict == firewall.Ask }
	first := slices.IndexFunc(p.rules, asks)
	if first < 0 {
		return
	}
	const anyPort = 1
	without := firewall.New(firewall.NewTable(slices.DeleteFunc(slices.Clone(p.rules), asks), firewall.Rule{}), nil)
	for _, r := range p.rules {
		to, ok := sampleEndpoint(r.Host.String(), firstPort(r.Ports, firstPort(p.rules[first].Ports, anyPort)))
		if !ok || !slices.Contains(f.Decoders(to), protocol) || slices.Contains(without.Decoders(to), protocol) {
			continue
		}
		before := without.Flow(to).Opaque
		for _, effect := range []protocols.Effect{protocols.Write, protocols.Read} {
			probe := protocols.Action{Protocol: protocol, Verb: "any", Resource: "any/any", Effect: effect}
			probe.InStream = true
			now := f.Decide(to, []protocols.Action{probe})
			if before.Reason == "" || now.Verdict != firewall.Allow {
				continue
			}
			i := slices.IndexFunc(p.rules, func(r firewall.Rule) bool { return asks(r) && r.IsFor(to) })
			p.warn(problemAt(p.origins[max(i, first)].at, "this rule opens more than it closes: without it, %s refuses %s as unreadable, "+
				"and with it, %q passes what it does not cover; say what may pass below it, as in allow %[2]s HOST read-only",
				before.Rule.Source, protocol, now.Rule.Text))
			return
		}
	}
}

// checkAfterModels warns of an exception that follows "use models". It still applies to subdomains and other ports, but not to
// the host that it is meant for.
func (p *reviewer) checkAfterModels(r *firewall.Rule, presets []firewall.Rule, at position) {
	if r.Host.String() == "*" && (r.Verdict == firewall.Allow || r.Verbs == nil && r.Pairs == nil) {
		return // it is meant for all other hosts
	}
	for _, earlier := range presets {
		to := protocols.Endpoint{Host: strings.TrimPrefix(earlier.Host.String(), "="), Port: 443}
		if r.IsFor(to) {
			p.warn(problemAt(at, "this rule has no effect on %s, since the preset at %s comes first; move it above that line",
				to, earlier.Source))
			return
		}
	}
}

func (p *reviewer) checkUninspected(f *firewall.Firewall, r *firewall.Rule, at position) {
	to, ok := sampleEndpoint(r.Host.String(), firstPort(r.Ports, 0))
	if ok && r.Ports != nil {
		if d := f.Flow(to).Opaque; d.Reason != "" {
			p.warn(problemAt(at, "only HTTP passes here, since %s comes first and has to read the traffic; move this rule above it",
				d.Rule.Source))
		}
	}
	for _, c := range p.policy.Credentials {
		if to, ok := commonEndpoint(r, c); ok {
			p.warn(problemAt(at, "this rule passes %s uninspected, so credential %s is not swapped there, and another could be used",
				to, c.Name))
		}
	}
}

// checkUndecoded warns of a rule that judges by method and path where those say little: a GET can read a Secret or open a shell.
func (p *reviewer) checkUndecoded(r *firewall.Rule, at position) {
	if r.Verbs != nil && r.Mode == "" && r.Effects == nil && strings.Trim(r.On.String(), "/*") != "" {
		return // it names both, which is how a route that no decoder knows is let through
	}
	for _, c := range p.policy.Credentials {
		protocol := p.policy.protocolByCredential[c.Name]
		if protocol == "" {
			continue
		}
		if to, ok := commonEndpoint(r, c); ok {
			p.warn(problemAt(at, "this rule judges %s by method and path alone, and credential %s is used there; write allow %s instead",
				to.Host, c.Name, protocol))
		}
	}
}

// commonEndpoint returns an endpoint that both a rule and a credential cover.
func commonEndpoint(r *firewall.Rule, c swap.Credential) (protocols.Endpoint, bool) {
	patterns := []string{r.Host.String()}
	for _, h := range c.Hosts {
		patterns = append(patterns, h.String())
	}
	for _, pattern := range patterns {
		to, ok := sampleEndpoint(pattern, firstPort(r.Ports, 443))
		if ok && r.IsFor(to) && c.IsFor(to) {
			return to, true
		}
	}
	return protocols.Endpoint{}, false
}

// sampleEndpoint returns an endpoint that a rule's or a credential's host covers, at some port unless it has its own.
func sampleEndpoint(host string, port uint16) (protocols.Endpoint, bool) {
	host, _, _ = strings.Cut(strings.TrimPrefix(host, "="), "/") // a range has its first address
	to, err := protocols.ParseEndpoint(strings.Replace(host, "*", "any", 1), port)
	return to, err == nil
}

func firstPort(ports firewall.Ports, otherwise uint16) uint16 {
	if ports == nil {
		return otherwise
	}
	return ports[0].From
}
