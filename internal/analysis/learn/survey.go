package learn

import (
	"net/http"
	"slices"

	"verbot/aws"
	"verbot/internal/analysis/replay"
	"verbot/internal/policy/signs"
	"verbot/k8s"
	"verbot/protocols"
)

// audited is the scheme of an item from an audit log.
const audited = "audit"

const maxHosts = 10_000

// A survey has the signs that each endpoint has shown of what it speaks.
type survey map[protocols.Endpoint]map[*signs.Sign]bool

// proofs are the signs that need no expression: a decoder has read the request, or AWS's knows the host.
var proofs = func() map[string]*signs.Sign {
	all := map[string]*signs.Sign{}
	for _, protocol := range protocolOrder {
		all[protocol] = &signs.Sign{Protocol: protocol}
	}
	return all
}()

func (s survey) add(item *replay.Item) {
	r := item.Record
	to, ok := endpointOf(item)
	if !ok || s[to] == nil && len(s) == maxHosts {
		return
	} else if s[to] == nil {
		s[to] = map[*signs.Sign]bool{}
	}
	shown := s[to]
	for _, a := range r.Actions {
		if a.Protocol != protocols.WebProtocol && proofs[a.Protocol] != nil {
			shown[proofs[a.Protocol]] = true
		}
	}
	req := item.Request()
	switch {
	case req == nil:
		return
	case r.Scheme == audited:
		shown[proofs[k8s.Name]] = true
		return
	case signs.IsAWS(req):
		shown[proofs[aws.Name]] = true
	}
	// A guest can send any path to any host, so a sign counts only if the server made sense of it.
	answered := fateOf(r) != passed || r.Status < http.StatusBadRequest || r.Status == http.StatusUnauthorized
	for _, sign := range signs.All() {
		if !shown[sign] && (answered || sign.NamesHost()) && sign.Matches(req) {
			shown[sign] = true
		}
	}
}

// speaks returns the protocols of an endpoint, in the order of their rules.
func (s survey) speaks(to protocols.Endpoint) []string {
	const sure = 2 // the weight of a strong sign, or of two weak ones
	weight := map[string]int{}
	for sign := range s[to] {
		if sign.Weak {
			weight[sign.Protocol]++
		} else {
			weight[sign.Protocol] += sure
		}
	}
	// These claim every request, so that a guess at another protocol could only loosen them.
	for _, whole := range []string{k8s.Name, aws.Name} {
		if weight[whole] >= sure {
			return slices.DeleteFunc(slices.Clone(protocolOrder), func(p string) bool { return p != whole && !s[to][proofs[p]] })
		}
	}
	return slices.DeleteFunc(slices.Clone(protocolOrder), func(p string) bool { return weight[p] < sure })
}

// presets returns those for the kinds of registry that an endpoint has been used as.
func (s survey) presets(to protocols.Endpoint) (names []string) {
	for _, sign := range signs.All() {
		if s[to][sign] && sign.Preset != "" {
			names = append(names, sign.Preset)
		}
	}
	return slices.Compact(names)
}

// endpointOf returns where an item went, if a rule can name that place.
func endpointOf(item *replay.Item) (protocols.Endpoint, bool) {
	to := item.To()
	host, err := protocols.ParseHost(to.Host)
	return protocols.Endpoint{Host: host, Port: to.Port}.Canonical(), err == nil && to.Port != 0
}
