package policy

import (
	"verbot/firewall/judge"
	"verbot/protocols"
)

// Decoders returns a new decoder of each protocol, with what the policy tells it.
func (p *Policy) Decoders() protocols.Decoders { return p.Protocols.Decoders(p.Config) }

// Judge returns what decides on requests by this policy.
func (p *Policy) Judge() *judge.Judge {
	return &judge.Judge{Hash: p.Hash, Firewall: p.Firewall, Decoders: p.Decoders(), Routes: p.Routes, Offers: p.Offers()}
}
