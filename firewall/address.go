package firewall

import (
	"net/netip"
	"slices"

	"verbot/protocols"
)

// A Dial is a connection that is about to be made for something that the rules have allowed by name.
type Dial struct {
	// To is what the guest asked for, and Addr is where that leads.
	To   protocols.Endpoint
	Addr netip.AddrPort
	// Actions are those of the request, or nil for a flow that is not read.
	Actions []protocols.Action
	// Routed says that a route of the policy chose the address.
	Routed bool
	// Own says that the address is one of this machine's, which makes even a public one private.
	Own bool
	// Approved are the rules that ask, and to which the user has said yes for this request.
	Approved []*Rule
}

// Admit judges the address of a dial. Rules about addresses apply wherever they stand among the rules
// about names, since the owner of a name chooses where it leads.
func (f *Firewall) Admit(dial Dial) Decision {
	const inRange = "the host's address is in that range"
	addr, port := destination(dial.Addr.Addr()), dial.Addr.Port()
	single := netip.PrefixFrom(addr, addr.BitLen())
	consulted := f.trustedDecoders(dial.To)

	var asks []Decision
	for _, t := range f.tables {
		var d Decision
		if f.onlyObserves(t) {
			d = t.observeAddress(t.rangeNodes(single), port)
		} else {
			d = t.judgeAddress(t.rangeNodes(single), port, dial.Actions, consulted, &asks)
		}
		if d.Verdict == Deny {
			d.Reason = inRange
			return d
		}
	}
	if reason := f.tables[0].closedReason(dial, single); reason != "" {
		return Decision{Reason: reason}
	}
	for _, d := range asks {
		if !slices.Contains(dial.Approved, d.Rule) {
			d.Reason = inRange
			return d
		}
	}
	return Decision{Verdict: Allow}
}

// closedReason says why an address is closed for want of a rule that opens it, or returns "".
func (t *Table) closedReason(dial Dial, single netip.Prefix) (reason string) {
	opened := func(nodes []*node, port uint16) bool {
		return t.firstRule(nodes, port, func(r *Rule) bool { return r.Verdict != Deny }) != nil
	}
	addr, port := single.Addr(), dial.Addr.Port()
	switch {
	case inAny(metadata, addr):
		if !opened(t.lookup(nil, Host{kind: addresses, prefix: single}), port) {
			return "it leads to a link-local or metadata address, which needs a rule with that literal address"
		}
	case dial.Own || inAny(private, addr):
		if !dial.Routed && !opened(t.nodesNaming(dial.To.Host), dial.To.Port) && !opened(t.rangeNodes(single), port) {
			return "it leads to a private or loopback address, which needs a rule with the exact name or an address range, or a route"
		}
	}
	return ""
}

// observeAddress is judgeAddress for rules that are only observed. One that closes the address to everything still holds.
func (t *Table) observeAddress(nodes []*node, port uint16) Decision {
	r := t.firstRule(nodes, port, func(r *Rule) bool { return r.Verdict != Deny || !r.inspects() })
	if r != nil && r.Verdict == Deny {
		return Decision{Rule: r}
	}
	return Decision{Verdict: Allow}
}

// judgeAddress judges a request, or a flow if it has no actions, by the rules about its address.
// consulted are the decoders that have read it.
func (t *Table) judgeAddress(nodes []*node, port uint16, actions []protocols.Action, consulted []string, asks *[]Decision) Decision {
	r := t.flowRule(nodes, port)
	if r == nil {
		return Decision{Verdict: Allow}
	}
	if actions == nil {
		d := opaqueDecision(r)
		if d.Verdict == Ask {
			*asks = append(*asks, d)
		}
		return d
	}
	// The request was decoded by the rules about its name. What another decoder would make of it is not known.
	for _, name := range decoders(nil, nodes, port) {
		if !slices.Contains(consulted, name) {
			actions = append(slices.Clip(actions), protocols.Action{
				Protocol: name, Resource: "?",
				ResourceHints: protocols.ResourceHints{MayTouchAny: true},
			})
		}
	}
	return t.judge(nodes, port, actions, nil, asks)
}

// Pool returns a key that is equal for requests that Admit cannot tell apart, which may therefore share
// a connection. It is empty unless a rule about addresses looks at requests, or the user has been asked.
func (f *Firewall) Pool(dial Dial) string {
	var key []byte
	for _, r := range dial.Approved {
		key = append(append(key, r.Source...), r.String()+"\n"...)
	}
	for _, t := range f.tables {
		for _, i := range t.inspectingAddressRules {
			r := &t.rules[i]
			key = append(key, 0xff)
			for _, action := range dial.Actions {
				for _, a := range append([]protocols.Action{action}, action.Prepares...) {
					key = append(key, byte(r.covers(&a))<<4|byte(r.judge(&a)))
					if r.IsGrant() { // whether it holds also depends on the request's other actions, and on later rules
						key = append(key, byte(a.Effect))
					}
					if r.grants(&a) != never {
						key = append(key, a.String()...)
					}
				}
			}
		}
	}
	return string(key)
}

// destination returns the address that a packet for addr ends up at, in the form that rules use.
func destination(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	switch b := addr.As16(); {
	case addr.IsUnspecified(), addr == netip.IPv6Loopback():
		return localhost.Addr()
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96") // RFC 6052
	sixToFour = netip.MustParsePrefix("2002::/16")    // RFC 3056

	// Link-local addresses, then the metadata services outside them: AWS, Google, Alibaba, Azure and Oracle.
	metadata = prefixes("169.254.0.0/16", "fe80::/10",
		"fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32")

	private = prefixes("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
		"192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
		"::/96", "64:ff9b:1::/48", "2001::/32", "2001:2::/48", "fc00::/7", "fec0::/10", "ff00::/8")
)

func prefixes(list ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(list))
	for i, s := range list {
		parsed[i] = netip.MustParsePrefix(s)
	}
	return parsed
}

func inAny(list []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(addr) })
}
