package policy

import (
	"fmt"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/hostpath"
	"verbot/protocols"
	"verbot/swap"
)

// An unusedFinder finds the statements that have no effect. It needs the finished firewall.
type unusedFinder struct {
	Loader
	policy      *Policy
	usesPresets bool
	// lastDefault is that of the base rules if there are any, and else the policy's. It may be nil.
	lastDefault *firewall.Rule
}

func (p *unusedFinder) warn(to *problemList, statements []statement) {
	if len(to.errors) > 0 {
		return // a statement that is missing could be the reason
	}
	reachable := p.reachableHosts()
	for _, s := range statements {
		if len(to.warnings) >= maxProblems {
			return
		}
		if why := p.whyUnused(s, reachable); why != "" {
			to.warn(problemAt(s.at(), "%s %s has no effect, since %s", s.words[0].keyword(), s.words[1].text, why))
		}
	}
}

const noGuest = "verbot proxy has no guest"

func (p *unusedFinder) whyUnused(s statement, reachable reachableHosts) string {
	keyword := s.words[0].keyword()
	switch {
	case keyword == "set":
		return p.whySettingUnused(s, reachable)
	case keyword == "route":
		return p.whyRouteUnused(s, reachable)
	case keyword == "credential":
		return p.whyCredentialUnused(s.words[1].text, reachable)
	case p.NoGuest:
		return noGuest // for a share or a published port
	case keyword == "share" && len(s.words) == 3 && s.words[2].is("rw"):
		path := hostpath.Real(s.absolutePath(s.words[1].text))
		if slices.ContainsFunc(p.policy.Shares, func(other Share) bool { return !other.Writable && hostpath.Real(other.Path) == path }) {
			return "another line shares that path read-only"
		}
	}
	return ""
}

func (p *unusedFinder) whySettingUnused(s statement, reachable reachableHosts) string {
	policy := p.policy
	key := strings.ToLower(s.words[1].text)
	value := strings.ToLower(s.words[2].text)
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
	case "ask-timeout":
		if !p.canWait() {
			return "nothing can wait for an answer: no rule, credential or screen asks, and no tripwire pauses"
		}
	case "tripwire", "model-host", "legacy-tls":
		if key != "legacy-tls" && policy.Credentials == nil {
			return "it concerns the placeholders of credentials, and the policy has none"
		}
		if key != "tripwire" && !slices.ContainsFunc(s.words[2:], reachable.containsAny) {
			return "no rule lets a request reach that host"
		}
	default:
		_, owner := protocolSetting(p.Protocols, key)
		if owner != nil && value != "off" && !policy.Firewall.HasRule(func(r firewall.Rule) bool { return r.Protocol == owner.Name }) {
			return fmt.Sprintf("no rule names the %s protocol, so this checks nothing; use a preset, or write allow %[1]s HOST read-only",
				owner.Name)
		}
	}
	return ""
}

func (p *unusedFinder) whyMachineUnused(key, value string) string {
	switch {
	case p.NoGuest:
		return noGuest
	case key == "isolation" && value == "namespaces" && p.VM:
		return "--vm asks for a virtual machine"
	case key != "isolation" && !p.VM && !p.policy.Machine.Enabled:
		return "the workspace is no virtual machine; add set isolation vm, or run with --vm"
	}
	return ""
}

func (p *unusedFinder) whyEnvUnused(s statement) string {
	if p.NoGuest {
		return noGuest
	}
	for _, w := range s.words[2:] {
		for _, name := range w.items() {
			i := slices.IndexFunc(p.policy.Credentials, func(c swap.Credential) bool { return c.Env == name.text && !c.Optional })
			if i >= 0 {
				return name.text + " holds the placeholder of credential " + p.policy.Credentials[i].Name
			}
		}
	}
	return ""
}

// canWait reports whether a request or the workspace could ever wait for the user.
func (p *unusedFinder) canWait() bool {
	policy := p.policy
	ruleAsks := func(r firewall.Rule) bool { return r.Verdict == firewall.Ask || r.Mode == firewall.AskBeforeWrite }
	credentialWaits := func(c swap.Credential) bool { return c.Ask || !policy.TripwireRefuses }
	defaultAsks := policy.defaultVerdict == firewall.Ask || p.lastDefault != nil && p.lastDefault.Verdict == firewall.Ask
	return defaultAsks || policy.Firewall.HasRule(ruleAsks) || policy.Injection.Mode == "ask" ||
		slices.ContainsFunc(policy.Credentials, credentialWaits)
}

func (p *unusedFinder) whyRouteUnused(s statement, reachable reachableHosts) string {
	policy := p.policy
	to, _ := protocols.ParseEndpoint(strings.TrimPrefix(s.words[1].text, "="), 0) // it has been parsed before
	// verbot's own requests follow routes too, and some of them learn their host only on the way.
	ownRequests := policy.OwnRequests || policy.Injection.Mode != "" ||
		slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return refreshesAt(c, to.Host) })
	// An included file may have the routes of a whole network, for many policies.
	if ownRequests || s.included || reachable.contains(to) {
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

func (p *unusedFinder) whyCredentialUnused(name string, reachable reachableHosts) string {
	i := slices.IndexFunc(p.policy.Credentials, func(c swap.Credential) bool { return c.Name == name })
	if i < 0 || len(p.policy.Firewall.Rules()) == 0 { // with no rule, it is a part of a policy or is only being tried
		return ""
	}
	c := p.policy.Credentials[i]
	if c.Optional || c.Hosts == nil {
		return ""
	}
	if c.Attach && p.usesPresets {
		return "" // it may be for a registry that a preset finds on another machine
	}
	if slices.ContainsFunc(p.policy.OwnEndpoints, c.IsFor) {
		return ""
	}
	for _, host := range c.Hosts {
		if reachable.containsHost(host.String()) {
			return ""
		}
	}
	return "no rule lets a request reach its hosts; a credential allows nothing by itself"
}

// reachableHosts tells whether any request to a host could be allowed. In doubt, it says yes.
type reachableHosts struct {
	firewall *firewall.Firewall
	rules    []firewall.Rule
	// ports has one port of each range that a rule names. It is nil if every host counts as reachable.
	ports []uint16
}

func (p *unusedFinder) reachableHosts() reachableHosts {
	const maxPorts = 64 // which keeps a policy of any size quick to load
	reachable := reachableHosts{firewall: p.policy.Firewall, rules: p.policy.Firewall.Rules(), ports: []uint16{443, 80}}
	for _, r := range reachable.rules {
		for _, ports := range r.Ports {
			if len(reachable.ports) <= maxPorts && !slices.Contains(reachable.ports, ports.From) {
				reachable.ports = append(reachable.ports, ports.From)
			}
		}
	}
	if p.Observe || len(reachable.ports) > maxPorts {
		reachable.ports = nil
	}
	return reachable
}

// contains reports whether an endpoint is reachable. Port 0 stands for any port.
func (o reachableHosts) contains(to protocols.Endpoint) bool {
	if o.ports == nil {
		return true
	}
	if to.Port != 0 {
		return !o.firewall.Flow(to).Closed
	}
	return slices.ContainsFunc(o.ports, func(port uint16) bool { return o.contains(protocols.Endpoint{Host: to.Host, Port: port}) })
}

// containsHost is like contains for a HOST[:PORT] that may stand for its subdomains too.
func (o reachableHosts) containsHost(host string) bool {
	to, ok := sampleEndpoint(host, 0)
	if !ok || o.contains(to) {
		return true
	}
	domain := "." + strings.TrimPrefix(to.Host, "any.")
	return slices.ContainsFunc(o.rules, func(r firewall.Rule) bool {
		return r.Verdict != firewall.Deny && strings.HasSuffix(r.Host.String(), domain)
	})
}

// containsAny reports whether any host in a comma-separated list is reachable.
func (o reachableHosts) containsAny(list word) bool {
	return slices.ContainsFunc(list.items(), func(item word) bool { return o.containsHost(item.text) })
}
