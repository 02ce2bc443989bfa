package firewall

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Table is the ordered rules of one policy and its default, indexed by host and by the segments that each
// pattern spells, so that rules about other things cost a decision nothing.
type Table struct {
	rules    []Rule
	fallback Rule
	hosts    map[Host]*node
	// prefixBits are the lengths of the address ranges in use.
	prefixBits []int
	// inspectingAddressRules are the address rules whose verdict depends on the request.
	inspectingAddressRules []int
	// hasGrants spares a policy that has none the search for them.
	hasGrants bool
	// hasHandshakeRules does the same for rules that name a verb of the handshake.
	hasHandshakeRules bool
}

// A node holds rules by their place in the table, in order. A host's node has a child for each first segment
// of a stem, and so on down.
type node struct {
	// Of the rules whose stem ends at this node, keyed has those that spell a later segment, under one such segment.
	// here has the others.
	here  []int
	keyed map[string][]int
	// all has both, and the rules of all nodes below.
	all      []int
	children map[string]*node
	// decoded has, at a host's own node, the ports on which rules name each decoder.
	decoded map[string][]PortRange
}

// NewTable indexes rules. Of the fallback, only the verdict, source and text count.
func NewTable(rules []Rule, fallback Rule) *Table {
	t := &Table{rules: slices.Clone(rules), hosts: map[Host]*node{}}
	t.fallback = Rule{Verdict: fallback.Verdict, Protocol: Any, Source: fallback.Source, Text: fallback.Text}
	for i := range t.rules {
		r := &t.rules[i]
		if t.hosts[r.Host] == nil {
			t.hosts[r.Host] = &node{}
		}
		t.hosts[r.Host].add(i, r.On)
		t.hasGrants = t.hasGrants || r.IsGrant()
		t.hasHandshakeRules = t.hasHandshakeRules || len(r.HandshakeVerbs) > 0
		if r.judgedProtocol() != protocols.WebProtocol {
			t.hosts[r.Host].addDecoder(r.Protocol, r.Ports)
		}
		if r.Host.kind != addresses {
			continue
		}
		if bits := r.Host.prefix.Bits(); !slices.Contains(t.prefixBits, bits) {
			t.prefixBits = append(t.prefixBits, bits)
		}
		if r.inspects() {
			t.inspectingAddressRules = append(t.inspectingAddressRules, i)
		}
	}
	return t
}

func (n *node) add(rule int, on Pattern) {
	stem := on.stem()
	for segment := range segments(stem) {
		n.all = append(n.all, rule)
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[segment] == nil {
			n.children[segment] = &node{}
		}
		n = n.children[segment]
	}
	n.all = append(n.all, rule)

	key := "" // the segment that the fewest rules are under so far
	for segment := range segments(on.text[len(stem):]) {
		if !strings.Contains(segment, "*") && (key == "" || len(n.keyed[segment]) < len(n.keyed[key])) {
			key = segment
		}
	}
	if key == "" {
		n.here = append(n.here, rule)
		return
	}
	if n.keyed == nil {
		n.keyed = map[string][]int{}
	}
	n.keyed[key] = append(n.keyed[key], rule)
}

// segments yields those of a resource or a glob that are not empty, in lower case.
func segments(s string) iter.Seq[string] {
	return func(yield func(string) bool) { // unlike strings.FieldsFuncSeq, this is inlined and allocates nothing
		for rest := strings.ToLower(s); rest != ""; {
			var segment string
			segment, rest, _ = strings.Cut(rest, "/")
			if segment != "" && !yield(segment) {
				return
			}
		}
	}
}

// isUnindexed reports whether the index cannot tell the node's rules apart.
func (n *node) isUnindexed() bool { return n.children == nil && n.keyed == nil }

func (n *node) addDecoder(protocol string, ports Ports) {
	if n.decoded == nil {
		n.decoded = map[string][]PortRange{}
	}
	for _, r := range ports.ranges() {
		if !slices.Contains(n.decoded[protocol], r) {
			n.decoded[protocol] = append(n.decoded[protocol], r)
		}
	}
}

// decoders appends the protocols that the rules of these nodes name on a port.
func decoders(names []string, nodes []*node, port uint16) []string {
	for _, n := range nodes {
		for name, ports := range n.decoded {
			if Ports(ports).Has(port) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// listsForStem appends the lists of rules whose pattern could match a resource that starts with a stem.
func (n *node) listsForStem(lists [][]int, stem string) [][]int {
	for segment := range segments(stem) {
		lists = append(lists, n.here)
		for _, list := range n.keyed {
			lists = append(lists, list)
		}
		n = n.children[segment]
		if n == nil {
			return lists
		}
	}
	return append(lists, n.all)
}

// listsForResource appends the lists of rules whose pattern could match a resource, or contain a glob.
func (n *node) listsForResource(lists [][]int, resource string) [][]int {
	lists = n.ownLists(lists, resource)
	if n.children == nil {
		return lists
	}
	for segment := range segments(resource) {
		n = n.children[segment]
		if n == nil {
			break
		}
		lists = n.ownLists(lists, resource)
	}
	return lists
}

// ownLists is listsForResource for the rules whose stem ends at this node.
func (n *node) ownLists(lists [][]int, resource string) [][]int {
	lists = append(lists, n.here)
	if n.keyed == nil {
		return lists
	}
	for segment := range segments(resource) {
		if list := n.keyed[segment]; list != nil {
			lists = append(lists, list)
		}
	}
	return lists
}

func (t *Table) lookup(nodes []*node, hosts ...Host) []*node {
	for _, h := range hosts {
		if n := t.hosts[h]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// nodesFor returns the nodes of every host that matches an endpoint.
func (t *Table) nodesFor(to protocols.Endpoint) []*node {
	if addr, ok := to.Addr(); ok {
		return t.lookup(t.rangeNodes(netip.PrefixFrom(addr, addr.BitLen())), Host{})
	}
	return t.appendParentDomains(t.nodesNaming(to.Host), to.Host)
}

// nodesNaming returns the nodes of the rules that spell out this very name.
func (t *Table) nodesNaming(name string) []*node {
	return t.lookup(nil, Host{kind: exactName, name: name}, Host{kind: domain, name: name})
}

// appendParentDomains appends the nodes that match a name as a subdomain, or by "*".
func (t *Table) appendParentDomains(nodes []*node, name string) []*node {
	for {
		var more bool
		_, name, more = strings.Cut(name, ".")
		if !more {
			return t.lookup(nodes, Host{})
		}
		nodes = t.lookup(nodes, Host{kind: domain, name: name}, Host{kind: subdomains, name: name})
	}
}

// rangeNodes returns the nodes of the address ranges that contain p.
func (t *Table) rangeNodes(p netip.Prefix) []*node {
	var nodes []*node
	for _, bits := range t.prefixBits {
		if wider, err := p.Addr().Prefix(bits); err == nil && bits <= p.Bits() {
			nodes = t.lookup(nodes, Host{kind: addresses, prefix: wider})
		}
	}
	return nodes
}

// firstRule returns the first rule of these nodes that is about a port and that pick accepts, or nil.
func (t *Table) firstRule(nodes []*node, port uint16, pick func(*Rule) bool) *Rule {
	best := len(t.rules)
	for _, n := range nodes {
		for _, i := range n.all {
			if i >= best {
				break
			}
			if r := &t.rules[i]; r.Ports.Has(port) && pick(r) {
				best = i
			}
		}
	}
	if best == len(t.rules) {
		return nil
	}
	return &t.rules[best]
}
