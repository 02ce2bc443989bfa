package policy

import (
	"maps"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/hostpath"
	"verbot/protocols"
	"verbot/protocols/packages"
	"verbot/swap"
)

// warnOfUnused warns of each statement of the user's that has no effect. It needs the finished firewall.
func (p *parser) warnOfUnused() {
	if len(p.problems) > 0 {
		return // a statement that is missing could be the reason
	}
	open := p.openHosts()
	for _, s := range p.statements {
		if len(p.policy.Warnings) >= maxProblems {
			return
		}
		if why := p.whyUnused(s, open); why != "" {
			p.warn(problem(s.at(), "%s %s has no effect, since %s", s.words[0].keyword(), s.words[1].text, why))
		}
	}
}

const noGuest = "verbot proxy has no guest"

func (p *parser) whyUnused(s statement, open openHosts) string {
	switch keyword := s.words[0].keyword(); {
	case keyword == "set":
		return p.whySettingUnused(s, open)
	case keyword == "route":
		return p.whyRouteUnused(s, open)
	case keyword == "credential":
		return p.whyCredentialUnused(s.words[1].text, open)
	case p.NoGuest:
		return noGuest // for a share or a published port
	case keyword == "share" && len(s.words) == 3 && s.words[2].is("rw"):
		path := hostpath.Real(s.absolute(s.words[1].text))
		if slices.ContainsFunc(p.policy.Shares, func(other Share) bool { return !other.Writable && hostpath.Real(other.Path) == path }) {
			return "another line shares that path read-only"
		}
	}
	return ""
}

func (p *parser) whySettingUnused(s statement, open openHosts) string {
	policy, key, value := p.policy, strings.ToLower(s.words[1].text), strings.ToLower(s.words[2].text)
	switch key {
	case "isolation", "cpus", "memory", "accel", "image-packages":
		return p.whyMachineUnused(key, value)
	case "env":
		return p.whyEnvUnused(s)
	case "injection-model":
		if policy.Injection.Mode == "" && value != NoModel {
			return "screening is off; add set injection log, ask or block"
		}
	case "trace-size":
		if policy.TraceOff {
			return "the trace is off"
		}
	case "package-age", "package-check":
		if value != "off" && !p.hasRule(func(r firewall.Rule) bool { return r.Protocol == packages.Protocol }) {
			return "no rule names the packages protocol, so this checks nothing; use a preset such as npm, or write allow packages HOST read-only"
		}
	case "ask-timeout":
		if !p.canWait() {
			return "nothing can wait for an answer: no rule, credential or screen asks, and no tripwire pauses"
		}
	case "tripwire", "model-host", "legacy-tls":
		if key != "legacy-tls" && policy.Credentials == nil {
			return "it concerns the placeholders of credentials, and the policy has none"
		}
		if key != "tripwire" && !slices.ContainsFunc(s.words[2:], open.anyIn) {
			return "no rule lets a request reach that host"
		}
	}
	return ""
}

func (p *parser) whyMachineUnused(key, value string) string {
	switch {
	case p.NoGuest:
		return noGuest
	case key == "isolation" && value == "namespaces" && p.VM:
		return "--vm asks for a virtual machine"
	case key != "isolation" && !p.VM && !p.policy.Machine.Wanted:
		return "the workspace is no virtual machine; add set isolation vm, or run with --vm"
	}
	return ""
}

func (p *parser) whyEnvUnused(s statement) string {
	if p.NoGuest {
		return noGuest
	}
	for _, w := range s.words[2:] {
		for _, name := range w.items() {
			if i := slices.IndexFunc(p.policy.Credentials, func(c swap.Credential) bool { return c.Env == name.text && !c.Optional }); i >= 0 {
				return name.text + " holds the placeholder of credential " + p.policy.Credentials[i].Name
			}
		}
	}
	return ""
}

// hasRule also looks at the base rules.
func (p *parser) hasRule(matches func(firewall.Rule) bool) bool {
	return slices.ContainsFunc(p.policy.ruleSet.own, matches) || p.inBase && slices.ContainsFunc(p.rules, matches)
}

// canWait reports whether a request or the workspace could ever wait for the user.
func (p *parser) canWait() bool {
	policy := p.policy
	return p.hasRule(func(r firewall.Rule) bool { return r.Verdict == firewall.Ask || r.Mode == firewall.AskBeforeWrite }) ||
		policy.ruleSet.fallback == firewall.Ask || p.fallback != nil && p.fallback.Verdict == firewall.Ask ||
		policy.Injection.Mode == "ask" ||
		slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return c.Ask || !policy.TripwireRefuses })
}

func (p *parser) whyRouteUnused(s statement, open openHosts) string {
	policy := p.policy
	to, _ := protocols.ParseEndpoint(strings.TrimPrefix(s.words[1].text, "="), 0) // it has been parsed before
	// verbot's own requests follow routes too, and some of them learn their host only on the way.
	ownRequests := policy.packageCheck != nil || policy.Injection.Mode != "" ||
		slices.ContainsFunc(policy.MCPServers, func(server MCPServer) bool { return server.Login }) ||
		slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return c.Kind == swap.AWS || refreshesAt(c, to.Host) })
	for _, cluster := range policy.Clusters() {
		ownRequests = ownRequests || cluster.Proxy() != ""
	}
	// An included file may have the routes of a whole network, for many policies.
	if ownRequests || s.included || open.has(to) {
		return ""
	}
	if to.Port == 0 {
		to.Port = 443
	}
	if slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return c.IsFor(to) }) {
		return "" // a login or a refresh may go there
	}
	return "no rule lets a request reach that host; a route allows nothing by itself"
}

func refreshesAt(c swap.Credential, host string) bool {
	signIn, ok := c.Source.(*swap.SignIn)
	return ok && strings.EqualFold(signIn.TokenURL.Hostname(), host)
}

func (p *parser) whyCredentialUnused(name string, open openHosts) string {
	i := slices.IndexFunc(p.policy.Credentials, func(c swap.Credential) bool { return c.Name == name })
	if i < 0 || len(p.policy.ruleSet.own) == 0 { // with no rule, it is a part of a policy or is only being tried
		return ""
	}
	c := p.policy.Credentials[i]
	if c.Optional || c.Hosts == nil {
		return ""
	}
	if c.Attach && p.uses != nil {
		return "" // it may be for a registry that a preset finds on another machine
	}
	if checker := p.policy.packageCheck; checker != nil {
		if to, _ := endpointOf(checker.URL); c.IsFor(to) {
			return ""
		}
	}
	for _, host := range c.Hosts {
		if open.anyOf(host.String()) {
			return ""
		}
	}
	return "no rule lets a request reach its hosts; a credential allows nothing by itself"
}

// warnOfIdlePresets warns of a use statement that has added no rule, or whose mode earlier lines overrule.
func (p *parser) warnOfIdlePresets(table *firewall.Table) {
	if p.uses == nil {
		return
	}
	type moded struct {
		at   position
		mode firewall.Mode
	}
	shadowed, hasRules, holds := maps.Collect(table.Shadowed()), map[position]bool{}, map[moded]bool{}
	for i, r := range p.rules {
		key := moded{p.origins[i].at, r.Mode}
		by, isShadowed := shadowed[i]
		hasRules[key.at], holds[key] = true, holds[key] || !isShadowed || p.rules[by].Mode == r.Mode
	}
	// Only the first use of models is read, and an agent's preset has one in it.
	firstModels := slices.IndexFunc(p.uses, usesModels)
	for _, s := range p.uses {
		name, mode := s.words[1].keyword(), modeOf(s)
		modeHolds, takesMode := holds[moded{s.at(), mode}]
		if usesModels(s) {
			modeHolds, takesMode = mode == modeOf(p.uses[firstModels]), true
		}
		switch {
		case slices.ContainsFunc(p.policy.Warnings, func(w *Problem) bool { return w.at == s.at() }):
		case mode != "" && takesMode && !modeHolds:
			p.warn(problem(s.at(), "the mode has no effect, since earlier lines already decide what %s covers; move this line above them", name))
		case !hasRules[s.at()] && !usesModels(s):
			p.warn(problem(s.at(), "use %s has no effect, since the preset has found no host to allow", name))
		}
	}
}

func usesModels(use statement) bool {
	return use.words[1].is("models") || isAgentPreset(use.words[1].keyword())
}

func modeOf(use statement) firewall.Mode {
	if len(use.words) < 3 {
		return ""
	}
	return firewall.Mode(use.words[2].keyword())
}

// openHosts tells the hosts at which some request could pass. Where it cannot tell, it says that one could.
type openHosts struct {
	firewall *firewall.Firewall
	rules    []firewall.Rule
	// ports has one of each range that a rule names. It is nil if every host counts as open.
	ports []uint16
}

func (p *parser) openHosts() openHosts {
	const maxPorts = 64 // which keeps a policy of any size quick to load
	open := openHosts{firewall: p.policy.Firewall, rules: p.policy.ruleSet.own, ports: []uint16{443, 80}}
	for _, r := range open.rules {
		for _, ports := range r.Ports {
			if len(open.ports) <= maxPorts && !slices.Contains(open.ports, ports.From) {
				open.ports = append(open.ports, ports.From)
			}
		}
	}
	if p.Observe || len(open.ports) > maxPorts {
		open.ports = nil
	}
	return open
}

// has takes port 0 for any port.
func (o openHosts) has(to protocols.Endpoint) bool {
	if o.ports == nil {
		return true
	}
	if to.Port != 0 {
		return !o.firewall.Flow(to).Closed
	}
	return slices.ContainsFunc(o.ports, func(port uint16) bool { return o.has(protocols.Endpoint{Host: to.Host, Port: port}) })
}

// anyOf takes a HOST[:PORT] that may stand for its subdomains too.
func (o openHosts) anyOf(host string) bool {
	to, ok := sampleOf(host, 0)
	if !ok || o.has(to) {
		return true
	}
	domain := "." + strings.TrimPrefix(to.Host, "any.")
	return slices.ContainsFunc(o.rules, func(r firewall.Rule) bool {
		return r.Verdict != firewall.Deny && strings.HasSuffix(r.Host.String(), domain)
	})
}

// anyIn takes a word that lists hosts.
func (o openHosts) anyIn(list word) bool {
	return slices.ContainsFunc(list.items(), func(item word) bool { return o.anyOf(item.text) })
}
