package learn

import (
	"net/http"
	"slices"

	"verbot/internal/analysis/replay"
	"verbot/internal/builtin"
	"verbot/protocols"
	"verbot/protocols/spec"
)

const maxHosts = 10_000

// A protocolDetector has, for each endpoint, what its traffic shows of the protocols that it speaks.
type protocolDetector map[protocols.Endpoint]*hostEvidence

type hostEvidence struct {
	// proven are the protocols whose decoder has read a request, or that know the host as their own.
	proven map[string]bool
	signs  map[*spec.Sign]bool
}

func (s protocolDetector) add(item *replay.Item) {
	to, ok := endpointOf(item)
	if !ok || s[to] == nil && len(s) == maxHosts {
		return
	}
	if s[to] == nil {
		s[to] = &hostEvidence{proven: map[string]bool{}, signs: map[*spec.Sign]bool{}}
	}
	host, r := s[to], item.Record
	for _, a := range r.Actions {
		if builtin.Protocols.Named(a.Protocol) != nil {
			host.proven[a.Protocol] = true
		}
	}
	if item.LoggedBy != nil {
		host.proven[item.LoggedBy.Name] = true
		return
	}
	req := item.Request()
	if req == nil {
		return
	}
	// A guest can send any path to any host, so a sign counts only if the server made sense of it.
	understood := dispositionOf(r) != passed || r.Status < http.StatusBadRequest || r.Status == http.StatusUnauthorized
	for _, p := range builtin.Protocols {
		for _, sign := range p.Signs {
			if !host.signs[sign] && (understood || sign.NamesHost()) && sign.Matches(req) {
				host.signs[sign] = true
				host.proven[p.Name] = host.proven[p.Name] || sign.Proves != nil
			}
		}
	}
}

// shows reports whether there is a proof of a protocol, a strong sign of it, or two weak ones.
func (h *hostEvidence) shows(p *spec.Protocol) bool {
	weak := 0
	for _, sign := range p.Signs {
		if h.signs[sign] && !sign.Weak {
			return true
		}
		if h.signs[sign] {
			weak++
		}
	}
	return h.proven[p.Name] || weak >= 2
}

// protocolsAt returns the protocols of an endpoint, in the order of their rules. Beside an exclusive one, only proven ones count.
func (s protocolDetector) protocolsAt(to protocols.Endpoint) (names []string) {
	host := s[to]
	exclusive := slices.IndexFunc(builtin.Protocols, func(p *spec.Protocol) bool { return p.Learning.Exclusive && host.shows(p) })
	for i, p := range builtin.Protocols {
		if host.proven[p.Name] || i == exclusive || exclusive < 0 && host.shows(p) {
			names = append(names, p.Name)
		}
	}
	return names
}

// presets returns those that a protocol's signs at an endpoint point to.
func (s protocolDetector) presets(to protocols.Endpoint, protocol string) (names []string) {
	p := builtin.Protocols.Named(protocol)
	if p == nil {
		return nil
	}
	for _, sign := range p.Signs {
		if s[to].signs[sign] && sign.Preset != "" {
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
