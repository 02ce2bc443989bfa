package policy

import (
	"slices"

	"verbot/aws"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/swap"
)

// Decoders returns the decoder of each protocol, with what the policy's credentials tell it.
func (p *Policy) Decoders() map[string]protocols.Decoder {
	prefixes := map[protocols.Endpoint][]string{}
	for _, c := range p.Clusters() {
		prefixes[c.At.Canonical()] = append(prefixes[c.At.Canonical()], c.Server.Path)
	}
	return map[string]protocols.Decoder{
		k8s.Protocol: k8s.Decoder{Prefixes: prefixes},
		aws.Protocol: aws.Decoder{SwapsKeys: func(to protocols.Endpoint) bool {
			return slices.ContainsFunc(p.Credentials, func(c swap.Credential) bool { return c.Kind == swap.AWS && c.IsFor(to) })
		}},
	}
}

// decoders know each protocol's verbs.
var decoders = new(Policy).Decoders()
