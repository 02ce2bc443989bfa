package firewall

import (
	"slices"

	"verbot/protocols"
)

// AllowsByName reports whether an allow rule of the policy spells out this very name, and reaches it on some port
// unasked. Such a name is the user's choice, and so carries no data of the guest's. A subdomain that a rule merely
// covers is not, whether or not the firewall is observing.
func (f *Firewall) AllowsByName(name string) bool {
	policy := f.tables[0]
	to := protocols.Endpoint{Host: name}
	for _, to.Port = range f.portBoundaries(to) {
		named := policy.firstRule(policy.nodesNaming(name), to.Port, func(r *Rule) bool { return r.Verdict == Allow })
		if named != nil && f.allowsUnasked(to) {
			return true
		}
	}
	return false
}

// portBoundaries returns one port from each stretch of ports that the rules for a host treat alike.
func (f *Firewall) portBoundaries(to protocols.Endpoint) []uint16 {
	var ports []uint16
	for _, t := range f.tables {
		for _, n := range t.nodesFor(to) {
			for _, i := range n.all {
				for _, r := range t.rules[i].Ports.ranges() {
					ports = append(ports, r.From, max(r.To+1, r.To))
				}
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// allowsUnasked reports whether, in each table, an allow comes before any rule that denies or asks about all of an endpoint.
func (f *Firewall) allowsUnasked(to protocols.Endpoint) bool {
	decides := func(r *Rule) bool { return r.Verdict == Allow || !r.hasList() && r.On.matchesAll() }
	for _, t := range f.tables {
		if t.firstOrFallback(t.nodesFor(to), to.Port, decides).Verdict != Allow {
			return false
		}
	}
	return true
}
