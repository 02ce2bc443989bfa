package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"verbot/protocols"
)

// A Host is the set of names or addresses that a rule is about. The zero Host is "*".
type Host struct {
	kind   hostKind
	name   string
	prefix netip.Prefix
}

type hostKind uint8

const (
	anyHost    hostKind = iota // *
	domain                     // example.com
	subdomains                 // *.example.com
	exactName                  // =example.com
	addresses                  // 192.0.2.0/24
)

var localhost = netip.MustParsePrefix("127.0.0.1/32")

// ParseHost reads the HOST[:PORTS] of a rule.
func ParseHost(s string) (Host, Ports, error) {
	text, portList, hasPorts := cutPorts(s)
	host, err := parseHost(text)
	if err != nil || !hasPorts {
		return host, nil, err
	}
	ports, err := parsePorts(portList)
	return host, ports, err
}

func cutPorts(s string) (host, ports string, found bool) {
	i := strings.LastIndexByte(s, ':')
	end := strings.LastIndexAny(s, "]/")
	if i < 0 || i < end || end < 0 && strings.Count(s, ":") > 1 {
		return s, "", false
	}
	return s[:i], s[i+1:], true
}

func parseHost(s string) (Host, error) {
	if s == "*" {
		return Host{}, nil
	}
	if strings.Contains(s, "/") {
		return parseRange(s)
	}
	kind := domain
	if rest, ok := strings.CutPrefix(s, "*."); ok {
		kind, s = subdomains, rest
	} else if rest, ok := strings.CutPrefix(s, "="); ok {
		kind, s = exactName, rest
	}
	if strings.Contains(s, "*") {
		return Host{}, errors.New(`in a host, "*" stands alone or starts "*.example.com"`)
	}
	name, err := protocols.ParseHost(s)
	if err != nil {
		return Host{}, err
	}
	addr, ok := protocols.Endpoint{Host: name}.Addr()
	switch {
	case !ok:
		return Host{kind: kind, name: name}, nil
	case kind == subdomains:
		return Host{}, fmt.Errorf("%s is an address, and has no subdomains", name)
	}
	return Host{kind: addresses, prefix: netip.PrefixFrom(addr, addr.BitLen())}, nil
}

func parseRange(s string) (Host, error) {
	prefix, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(s))
	if err != nil {
		return Host{}, fmt.Errorf("%q is not an address range such as 192.0.2.0/24", s)
	}
	if addr := prefix.Addr(); addr.Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	if prefix.IsSingleIP() {
		return parseHost(prefix.Addr().String())
	}
	return Host{kind: addresses, prefix: prefix.Masked()}, nil
}

// IsLocalhost reports whether the host is the loopback address of the machine that verbot runs on.
func (h Host) IsLocalhost() bool { return h.prefix == localhost }

// Matches reports whether the set holds an endpoint's host.
func (h Host) Matches(to protocols.Endpoint) bool {
	switch h.kind {
	case anyHost:
		return true
	case addresses:
		addr, ok := to.Addr()
		return ok && h.prefix.Contains(addr)
	default:
		return h.kind != subdomains && to.Host == h.name || h.kind != exactName && strings.HasSuffix(to.Host, "."+h.name)
	}
}

func (h Host) String() string {
	switch {
	case h.kind == anyHost:
		return "*"
	case h.kind == subdomains:
		return "*." + h.name
	case h.kind == exactName:
		return "=" + h.name
	case h.kind == domain:
		return h.name
	case h.IsLocalhost():
		return "localhost"
	case h.prefix.IsSingleIP():
		return h.prefix.Addr().String()
	}
	return h.prefix.String()
}

func (h Host) withPorts(ports Ports) string {
	switch {
	case ports == nil:
		return h.String()
	case h.prefix.Addr().Is6():
		return "[" + h.String() + "]:" + ports.String()
	}
	return h.String() + ":" + ports.String()
}

// Ports is a set of ports. Nil is every port.
type Ports []PortRange

// A PortRange includes both of its ends.
type PortRange struct{ From, To uint16 }

func parsePorts(s string) (Ports, error) {
	var ports Ports
	for item := range strings.SplitSeq(s, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		lo, err1 := strconv.ParseUint(from, 10, 16)
		hi, err2 := strconv.ParseUint(to, 10, 16)
		if err1 != nil || err2 != nil || lo == 0 || lo > hi {
			return nil, fmt.Errorf("%q is not a port from 1 to 65535, or a rising range such as 8000-8100", item)
		}
		ports = append(ports, PortRange{uint16(lo), uint16(hi)})
	}
	return ports, nil
}

// Has reports whether the set holds a port.
func (p Ports) Has(port uint16) bool {
	return p == nil || slices.ContainsFunc(p, func(r PortRange) bool { return r.From <= port && port <= r.To })
}

func (p Ports) String() string {
	items := make([]string, len(p))
	for i, r := range p {
		items[i] = strconv.Itoa(int(r.From))
		if r.To != r.From {
			items[i] += "-" + strconv.Itoa(int(r.To))
		}
	}
	return strings.Join(items, ",")
}

// ranges spells out what nil means.
func (p Ports) ranges() []PortRange {
	if p == nil {
		return []PortRange{{1, 65535}}
	}
	return p
}
