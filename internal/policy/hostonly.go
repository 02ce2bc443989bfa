package policy

import (
	"verbot/firewall"
)

// HostOnlyFirewall returns a firewall that keeps what the policy says of hosts and addresses, and drops what it says of
// requests. Base rules hold in full.
func (p *Policy) HostOnlyFirewall() *firewall.Firewall {
	var rules, last []firewall.Rule
	for _, r := range p.Firewall.Rules() {
		whole := firewall.Rule{Verdict: r.Verdict, Protocol: firewall.Any, Host: r.Host, Ports: r.Ports, Source: r.Source, Text: r.Text}
		narrow := r.Effects != nil || r.Verbs != nil || r.Pairs != nil || r.On.String() != ""
		switch {
		case r.Verdict == firewall.Allow:
			rules = append(rules, whole)
		case !narrow:
			rules = append(rules, r)
		case r.Verdict == firewall.Ask && p.defaultVerdict == firewall.Deny:
			last = append(last, whole)
		}
	}
	fallback := firewall.Rule{Verdict: p.defaultVerdict, Source: "default", Text: "default " + p.defaultVerdict.String()}
	return firewall.New(firewall.NewTable(append(rules, last...), fallback), p.base)
}
