package audit

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// rules returns the policy's rules about an endpoint.
func (s *survey) rules(to protocols.Endpoint) (about []firewall.Rule) {
	for _, r := range s.Policy.Firewall.Rules() {
		if r.Host.Matches(to) && r.Ports.Has(to.Port) {
			about = append(about, r)
		}
	}
	return about
}

// reaches reports whether a guest could use the credential at an endpoint, and notes why not.
func (s *survey) reaches(to protocols.Endpoint) bool {
	switch {
	case s.reach.Firewall.Flow(to).Closed:
		s.note("no rule lets anything reach %s, so it is not asked", to)
	case s.judge.Firewall.Flow(to).Uninspected:
		s.note("a tcp rule passes %s unread, so the credential is never sent there", to)
	default:
		return true
	}
	return false
}

// sites returns the credential's hosts that a guest can reach. The trace shows what a wildcard stands for.
func (s *survey) sites() (sites []site) {
	add := func(to protocols.Endpoint) {
		if slices.ContainsFunc(sites, func(at site) bool { return at.to.Canonical() == to.Canonical() }) || !s.reaches(to) {
			return
		}
		at := site{"https", to}
		addr, _ := to.Addr()
		if addr.IsLoopback() && slices.ContainsFunc(s.Usage.at(to), func(u *use) bool { return u.scheme == "http" }) {
			at.scheme = "http"
		}
		sites = append(sites, at)
	}
	for _, u := range s.Usage.of(s.credential.Name) {
		if s.credential.IsFor(u.To) {
			add(u.To)
		}
	}
	for _, h := range s.credential.Hosts {
		to, err := protocols.ParseEndpoint(h.String(), 0)
		if err != nil || strings.HasPrefix(h.String(), "*") {
			s.note("of %s, only the hosts in the trace are asked", h)
			continue
		}
		for _, r := range s.Policy.Firewall.Rules() {
			if to.Port == 0 && r.Verdict != firewall.Deny && r.Host.Matches(to) && !r.Ports.Has(443) && r.Ports[0].From == r.Ports[0].To {
				to.Port = r.Ports[0].From
			}
		}
		to.Port = cmp.Or(to.Port, 443)
		add(to)
	}
	return sites
}

// named returns the namespaces or repositories that the policy and the trace name, after those that are given.
// nameIn finds one in a pattern or a resource of some protocol, or returns "".
func (s *survey) named(to protocols.Endpoint, protocol string, nameIn func(string) string, names ...string) []string {
	add := func(resource string) {
		name := nameIn(resource)
		odd := strings.ContainsAny(name, "*?{}") ||
			slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.Trim(part, "._") == "" })
		if !odd && len(names) <= maxNames && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, r := range s.rules(to) {
		if r.Protocol == protocol {
			add(r.On.String())
		}
	}
	for _, u := range s.Usage.at(to) {
		for _, a := range u.actionsIn(protocol, s.judge.Decoders.HTTP[protocol]) {
			add(a.Resource)
		}
	}
	return s.fewOf(to, names)
}

func (s *survey) fewOf(to protocols.Endpoint, names []string) []string {
	if len(names) > maxNames {
		s.note("%s is asked about the first %d names only, which is the limit", to, maxNames)
	}
	return names[:min(len(names), maxNames)]
}

// forRest adds probes that stand for all resources but those of some globs.
func (s *survey) forRest(except []string, add func()) {
	first := len(s.probes)
	add()
	for i := range s.probes[first:] {
		s.probes[first+i].except = except
	}
}

// repositoryIn cuts the ref, tag or digest off a resource or a pattern.
func repositoryIn(resource string) string {
	if i := strings.IndexAny(resource, ":@"); i >= 0 {
		return resource[:i]
	}
	return strings.TrimSuffix(resource, "/**")
}
