package audit

import (
	"cmp"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/survey"
)

// rules returns the policy's rules about an endpoint.
func (s *run) rules(to protocols.Endpoint) (about []firewall.Rule) {
	for _, r := range s.policy.Firewall.Rules() {
		if r.IsFor(to) {
			about = append(about, r)
		}
	}
	return about
}

func (s *run) Reaches(to protocols.Endpoint) bool {
	switch {
	case s.proxyPolicy.Firewall.Flow(to).Closed:
		s.Note("no rule lets anything reach %s, so it is not asked", to)
	case s.judge.Firewall.Flow(to).Uninspected:
		s.Note("a tcp rule passes %s unread, so the credential is never sent there", to)
	default:
		return true
	}
	return false
}

// Sites takes from the trace what a wildcard stands for.
func (s *run) Sites() (sites []survey.Site) {
	add := func(to protocols.Endpoint) {
		if slices.ContainsFunc(sites, func(at survey.Site) bool { return at.To.Canonical() == to.Canonical() }) || !s.Reaches(to) {
			return
		}
		at := survey.Site{Scheme: "https", To: to}
		addr, _ := to.Addr()
		if addr.IsLoopback() && slices.ContainsFunc(s.usage.at(to), func(u *use) bool { return u.scheme == "http" }) {
			at.Scheme = "http"
		}
		sites = append(sites, at)
	}
	for _, u := range s.usage.of(s.Credential.Name) {
		if s.Credential.IsFor(u.To) {
			add(u.To)
		}
	}
	for _, h := range s.Credential.Hosts {
		to, err := protocols.ParseEndpoint(h.String(), 0)
		if err != nil || strings.HasPrefix(h.String(), "*") {
			s.Note("of %s, only the hosts in the trace are asked", h)
			continue
		}
		for _, r := range s.policy.Firewall.Rules() {
			if to.Port == 0 && r.Verdict != firewall.Deny && r.Host.Matches(to) && !r.Ports.Has(443) && r.Ports[0].From == r.Ports[0].To {
				to.Port = r.Ports[0].From
			}
		}
		to.Port = cmp.Or(to.Port, 443)
		add(to)
	}
	return sites
}

func (s *run) Names(to protocols.Endpoint, protocol string, nameIn func(string) string, names ...string) []string {
	add := func(resource string) {
		name := nameIn(resource)
		odd := strings.ContainsAny(name, "*?{}") ||
			slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.Trim(part, "._") == "" })
		if !odd && len(names) <= survey.MaxNames && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, r := range s.rules(to) {
		if r.Protocol == protocol {
			add(r.On.String())
		}
	}
	for _, u := range s.usage.at(to) {
		for _, a := range u.actionsIn(protocol, s.judge.Decoders.HTTP[protocol]) {
			add(a.Resource)
		}
	}
	return s.LimitNames(to, names)
}

func (s *run) CanAsk(to protocols.Endpoint) bool {
	return s.Credential.IsFor(to) && !s.proxyPolicy.Firewall.Flow(to).Closed
}

func (s *run) Speaks(to protocols.Endpoint, protocol string) bool {
	return slices.Contains(s.judge.Firewall.Decoders(to), protocol)
}

func (s *run) IsModel(to protocols.Endpoint) bool { return s.policy.IsModelHost(to) }

func (s *run) UsedPaths(to protocols.Endpoint) (paths []string) {
	for _, u := range s.usage.at(to) {
		paths = append(paths, u.Path)
	}
	return paths
}

func (s *run) VerbOf(p *survey.Probe) (verb string, refusedByBase bool) {
	return probe{p}.operation(s.judge).Verb, probe{p}.judge(s.proxyPolicy.Judge, nil).Verdict == firewall.Deny
}
