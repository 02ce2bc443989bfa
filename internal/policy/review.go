package policy

import (
	"slices"
	"strings"

	"verbot/aws"
	"verbot/firewall"
	"verbot/internal/agent/mcphost"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/model"
	"verbot/sql/postgres"
	"verbot/swap"
	"verbot/swap/source"
)

// table indexes the rules that have been read, and reports those that can never be reached.
func (p *parser) table(fallback firewall.Rule) *firewall.Table {
	note := "when no default is given"
	if p.fallback != nil {
		fallback, note = *p.fallback, p.fallback.Source
	}
	last := line{fallback.Text, note}
	if p.inBase {
		last.text = "# base: " + last.text
	}
	p.policy.lines = append(p.policy.lines, last)

	table := firewall.NewTable(p.rules, fallback)
	for i, by := range table.Shadowed() {
		earlier := p.rules[by]
		unreachable := problem(p.origins[i].at, "this rule can never be reached, since %s comes first: %s; put exceptions before general rules", earlier.Source, earlier.Text)
		switch {
		case p.isImplied(i): // the user has not written it
		case p.isImplied(by) && p.rules[i].Verdict == earlier.Verdict: // it spells out what the earlier rule means
		case p.rules[i].Verdict == firewall.Ask && p.origins[i].preset: // an earlier rule has answered its question
		case p.rules[i].Quiet: // it guards nothing, and an earlier rule is how a user lets that traffic through
		case p.rules[i].Verdict != firewall.Allow:
			p.fail(unreachable)
		case !p.origins[i].preset: // presets may overlap, and their user can do nothing about it
			p.warn(unreachable)
		}
	}
	return table
}

// crossCheck looks at how the statements of the user's policy fit together.
func (p *parser) crossCheck(f *firewall.Firewall) {
	var presetModels []firewall.Rule
	for i, r := range p.rules {
		if p.isImplied(i) {
			continue
		}
		at := p.origins[i].at
		if r.Verdict != firewall.Allow && slices.Equal(r.Effects, []protocols.Effect{protocols.Write}) && len(r.Verbs)+len(r.Pairs) == 0 {
			p.warn(problem(at, "write does not cover DELETE, or anything else that is destructive; list write,destructive to cover both"))
		}
		if r.Protocol == firewall.TCP && r.Verdict == firewall.Allow {
			p.checkUninspected(f, &r, at)
		}
		if (r.Protocol == protocols.WebProtocol || r.Protocol == firewall.Any) && r.Verdict == firewall.Allow && !p.origins[i].preset {
			p.checkUndecoded(&r, at)
		}
		if r.Protocol == model.Protocol && !p.origins[i].preset {
			p.checkAfterModels(&r, presetModels, at)
		} else if r.Protocol == model.Protocol && r.Verdict == firewall.Allow && r.On.String() == "" {
			presetModels = append(presetModels, r)
		}
		p.checkEffects(&r, at)
		p.checkHostedServer(&r, at)
		if r.Host.IsLocalhost() {
			p.addHostPorts(&r, at)
		}
	}
	p.checkOpenedDatabases(f)
	p.checkSettings()
}

// checkEffects warns of a restriction on secrets that sees only methods and paths.
func (p *parser) checkEffects(r *firewall.Rule, at position) {
	isWeb := r.Protocol == protocols.WebProtocol || r.Protocol == firewall.Any
	if isWeb && r.Verdict != firewall.Allow && r.Verbs == nil && r.Pairs == nil && slices.Equal(r.Effects, []protocols.Effect{protocols.Secret}) {
		p.warn(problem(at, "this rule stops no secret, since it sees only methods and paths; name a protocol, as in %s k8s HOST secret", r.Verdict))
	}
}

// checkHostedServer refuses a pattern that misses the one path of an MCP server that verbot runs.
func (p *parser) checkHostedServer(r *firewall.Rule, at position) {
	isHosted := strings.HasSuffix("."+strings.TrimPrefix(r.Host.String(), "="), "."+mcphost.Domain)
	if !isHosted || r.On.String() == "" || r.On.Matches(mcphost.Path) {
		return
	}
	err := problem(at, `the pattern %s could never match: a server that runs on the host is at %s; a tool is a verb, and goes before any "on"`,
		r.On, mcphost.Path)
	if r.Verdict == firewall.Allow {
		p.warn(err)
	} else {
		p.fail(err)
	}
}

// addHostPorts takes the ports of a rule about localhost.
func (p *parser) addHostPorts(r *firewall.Rule, at position) {
	if r.Ports == nil && r.Verdict != firewall.Deny {
		p.warn(problem(at, "with no port, this rule brings no port of the host's into a workspace; write localhost:PORT"))
	}
	p.policy.HostPorts = append(p.policy.HostPorts, r.Ports...)
	for _, port := range p.policy.Publish {
		if r.Ports != nil && r.Ports.Has(port) {
			p.fail(problem(at, "port %d cannot be both the host's, by this rule, and the guest's, by publish", port))
		}
	}
}

// checkOpenedDatabases warns of an ask that lets more through than would pass without it. Where a rule has to
// read the traffic, PostgreSQL is refused as unreadable until an allow or an ask names it. From then on it is read, and
// what that rule does not cover falls to a later rule or the default.
func (p *parser) checkOpenedDatabases(f *firewall.Firewall) {
	restricts := func(r firewall.Rule) bool { return r.Protocol == postgres.Protocol && r.Verdict == firewall.Ask }
	first := slices.IndexFunc(p.rules, restricts)
	if first < 0 {
		return
	}
	without := firewall.New(firewall.NewTable(slices.DeleteFunc(slices.Clone(p.rules), restricts), firewall.Rule{}), nil)
	probes := []protocols.Action{
		{Protocol: postgres.Protocol, Verb: "insert", Resource: "any/public.any", Effect: protocols.Write, NoWeb: true},
		{Protocol: postgres.Protocol, Verb: "select", Resource: "any/public.any", Effect: protocols.Read, NoWeb: true},
	}
	for _, r := range p.rules {
		to, ok := sampleOf(r.Host.String(), firstPort(r.Ports, firstPort(p.rules[first].Ports, 5432)))
		if !ok || !slices.Contains(f.Decoders(to), postgres.Protocol) || slices.Contains(without.Decoders(to), postgres.Protocol) {
			continue
		}
		before := without.Flow(to).Opaque
		for _, probe := range probes {
			if now := f.Decide(to, []protocols.Action{probe}); before.Reason != "" && now.Verdict == firewall.Allow {
				i := slices.IndexFunc(p.rules, func(r firewall.Rule) bool { return restricts(r) && r.Host.Matches(to) && r.Ports.Has(to.Port) })
				p.warn(problem(p.origins[max(i, first)].at, "this rule opens more than it closes: without it, %s refuses PostgreSQL as unreadable, and with it, %q passes what it does not cover; say what may pass below it, as in allow postgres HOST read-only",
					before.Rule.Source, now.Rule.Text))
				return
			}
		}
	}
}

// checkSettings looks at how the settings fit the credentials.
func (p *parser) checkSettings() {
	for i, c := range p.policy.Credentials {
		if signIn, ok := c.Source.(*swap.SignIn); ok {
			c.Source = signIn.Seed
		}
		if variable, ok := c.Source.(source.Env); ok && slices.Contains(p.policy.PassEnv, string(variable)) {
			p.fail(problem(p.credentialAt[i], "set env would give the guest %s, which is the secret of credential %s", string(variable), c.Name))
		}
	}
}

// checkAfterModels warns of an exception that follows use models. It can be reached, on subdomains and other ports, but not where it is meant.
func (p *parser) checkAfterModels(r *firewall.Rule, presets []firewall.Rule, at position) {
	if r.Host.String() == "*" && (r.Verdict == firewall.Allow || r.Verbs == nil && r.Pairs == nil) {
		return // it is meant for all other hosts
	}
	for _, earlier := range presets {
		to := protocols.Endpoint{Host: strings.TrimPrefix(earlier.Host.String(), "="), Port: 443}
		if r.Host.Matches(to) && r.Ports.Has(to.Port) {
			p.warn(problem(at, "this rule has no effect on %s, since the preset at %s comes first; move it above that line", to, earlier.Source))
			return
		}
	}
}

func (p *parser) checkUninspected(f *firewall.Firewall, r *firewall.Rule, at position) {
	if to, ok := sampleOf(r.Host.String(), firstPort(r.Ports, 0)); ok && r.Ports != nil {
		if d := f.Flow(to).Opaque; d.Reason != "" {
			p.warn(problem(at, "only HTTP passes here, since %s comes first and has to read the traffic; move this rule above it", d.Rule.Source))
		}
	}
	for _, c := range p.policy.Credentials {
		if to, ok := meeting(r, c); ok {
			p.warn(problem(at, "this rule passes %s uninspected, so credential %s is not swapped there, and another could be used", to, c.Name))
		}
	}
}

var decoderFor = map[swap.Kind]string{swap.Kubernetes: k8s.Protocol, swap.AWS: aws.Protocol}

// checkUndecoded warns of a rule that judges by method and path where those say little: a GET can read a Secret or open a shell.
func (p *parser) checkUndecoded(r *firewall.Rule, at position) {
	if r.Verbs != nil && r.Mode == "" && r.Effects == nil && strings.Trim(r.On.String(), "/*") != "" {
		return // it names both, which is how a route that no decoder knows is let through
	}
	for _, c := range p.policy.Credentials {
		protocol := decoderFor[c.Kind]
		if protocol == "" {
			continue
		}
		if to, ok := meeting(r, c); ok {
			p.warn(problem(at, "this rule judges %s by method and path alone, and credential %s is used there; write allow %s instead", to.Host, c.Name, protocol))
		}
	}
}

// meeting returns an endpoint that both a rule and a credential are about.
func meeting(r *firewall.Rule, c swap.Credential) (protocols.Endpoint, bool) {
	patterns := []string{r.Host.String()}
	for _, h := range c.Hosts {
		patterns = append(patterns, h.String())
	}
	for _, pattern := range patterns {
		if to, ok := sampleOf(pattern, firstPort(r.Ports, 443)); ok && r.Host.Matches(to) && r.Ports.Has(to.Port) && c.IsFor(to) {
			return to, true
		}
	}
	return protocols.Endpoint{}, false
}

// sampleOf returns an endpoint that a rule's or a credential's host covers, at some port unless it has its own.
func sampleOf(host string, port uint16) (protocols.Endpoint, bool) {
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
