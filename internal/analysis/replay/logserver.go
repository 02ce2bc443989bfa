package replay

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// LogServer returns the one endpoint that a protocol's rules are about, for a server's log, which names none.
// A rule about a whole domain or range gives way to one about a host within it.
func LogServer(rules []firewall.Rule, protocol string) (protocols.Endpoint, error) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r firewall.Rule) bool { return r.Protocol != protocol })
	var all, best []protocols.Endpoint
	for _, r := range rules {
		if at := endpointOf(r); !slices.Contains(all, at) {
			all = append(all, at)
		}
	}
	for _, at := range all {
		if !slices.ContainsFunc(rules, func(r firewall.Rule) bool { return !r.Host.Matches(at) || !r.Ports.Has(at.Port) }) {
			best = append(best, at)
		}
	}
	switch {
	case len(all) == 0:
		return protocols.Endpoint{}, fmt.Errorf("an audit log names no host, and the policy has no %s rule to take one from; "+
			"give --host HOST:PORT", protocol)
	case len(best) == 0:
		return protocols.Endpoint{}, fmt.Errorf("an audit log names no host, and the policy has several clusters; "+
			"choose one, as with --host %s", all[0])
	}
	return best[0], nil
}

func endpointOf(r firewall.Rule) protocols.Endpoint {
	at := protocols.Endpoint{Host: strings.TrimPrefix(r.Host.String(), "="), Port: 443}
	if within, err := netip.ParsePrefix(at.Host); err == nil {
		at.Host = within.Addr().String()
	}
	at.Host = strings.Replace(at.Host, "*", "cluster", 1)
	if !r.Ports.Has(at.Port) {
		at.Port = r.Ports[0].From
	}
	return at
}
