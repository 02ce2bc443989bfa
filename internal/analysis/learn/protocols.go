package learn

import (
	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// protocolOrder returns the order of a host's rules. A web rule would decide a request before a later decoder could.
func protocolOrder() []string {
	order := []string{firewall.TCP}
	for _, p := range builtin.Protocols {
		order = append(order, p.Name)
	}
	return append(order, protocols.WebProtocol)
}

// webHints keep a path's first segment, and allow reads on the whole host.
var webHints = spec.Learning{Split: func(a *protocols.Action) spec.ResourceParts {
	return spec.ResourceParts{Stem: spec.FirstSegments(a.Resource, 2), IsFolder: true}
}}

// hintsOf returns what a protocol says about learning its rules. A recording may name any protocol.
func hintsOf(protocol string) *spec.Learning {
	if protocol == protocols.WebProtocol {
		return &webHints
	}
	if p := builtin.Protocols.Named(protocol); p != nil {
		return &p.Learning
	}
	return new(spec.Learning)
}
