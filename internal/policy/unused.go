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

func (p *unusedFinder) warn(to *report, statements []statement) {
	if len(to.errors) > 0 {
		return // a statement that is missing could be the reason
	}
	open := p.openHosts()
	for _, s := range statements {
		if len(to.warnings) >= maxProblems {
			return
		}
		if why := p.whyUnused(s, open); why != "" {
			to.warn(problem(s.at(), "%s %s has no effect, since %s", s.words[0].keyword(), s.words[1].text, why))
		}
	}
}

const noGuest = "verbot proxy has no guest"

func (p *unusedFinder) whyUnused(s statement, open openHosts) string {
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

func (p *unusedFinder) whySettingUnused(s statement, open openHosts) string {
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
	case key != "isolation" && !p.VM && !p.policy.Machine.Wanted:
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
	return p.policy.Firewall.HasRule(func(r firewall.Rule) bool {
		return r.Verdict == firewall.Ask || r.Mode == firewall.AskBeforeWrite
	}) ||
		policy.fallback == firewall.Ask || p.lastDefault != nil && p.lastDefault.Verdict == firewall.Ask ||
		policy.Injection.Mode == "ask" ||
		slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return c.Ask || !policy.TripwireRefuses })
}

func (p *unusedFinder) whyRouteUnused(s statement, open openHosts) string {
	policy := p.policy
	to, _ := protocols.ParseEndpoint(strings.TrimPrefix(s.words[1].text, "="), 0) // it has been parsed before
	// verbot's own requests follow routes too, and some of them learn their host only on the way.
	ownRequests := policy.OwnRequests || policy.Injection.Mode != "" ||
		slices.ContainsFunc(policy.Credentials, func(c swap.Credential) bool { return refreshesAt(c, to.Host) })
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

func (p *unusedFinder) whyCredentialUnused(name string, open openHosts) string {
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
		if open.anyOf(host.String()) {
			return ""
		}
	}
	return "no rule lets a request reach its hosts; a credential allows nothing by itself"
}

// openHosts tells the hosts at which some request could pass. Where it cannot tell, it says that one could.
type openHosts struct {
	firewall *firewall.Firewall
	rules    []firewall.Rule
	// ports has one of each range that a rule names. It is nil if every host counts as open.
	ports []uint16
}

func (p *unusedFinder) openHosts() openHosts {
	const maxPorts = 64 // which keeps a policy of any size quick to load
	open := openHosts{firewall: p.policy.Firewall, rules: p.policy.Firewall.Rules(), ports: []uint16{443, 80}}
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
