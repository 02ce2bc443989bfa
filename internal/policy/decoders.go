package policy

import (
	"slices"

	"verbot/aws"
	"verbot/containerreg"
	"verbot/git"
	"verbot/git/forge"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
	"verbot/protocols/packages"
	"verbot/sql/postgres"
	"verbot/swap"
)

// Decoders returns the decoder of each protocol, with what the policy's credentials tell it.
func (p *Policy) Decoders() map[string]protocols.Decoder {
	prefixes := map[protocols.Endpoint][]string{}
	for _, c := range p.Clusters() {
		prefixes[c.At.Canonical()] = append(prefixes[c.At.Canonical()], c.Server.Path)
	}
	// names reports whether a credential of one of some kinds names an endpoint.
	names := func(to protocols.Endpoint, kinds ...swap.Kind) bool {
		return slices.ContainsFunc(p.Credentials, func(c swap.Credential) bool { return slices.Contains(kinds, c.Kind) && c.IsFor(to) })
	}
	return map[string]protocols.Decoder{
		k8s.Protocol: k8s.Decoder{Prefixes: prefixes},
		aws.Protocol: p.awsDecoder(),
		containerreg.Protocol: containerreg.Decoder{
			Locations:   new(containerreg.Locations),
			Allows:      p.allows,
			LeaksTokens: func(to protocols.Endpoint) bool { return names(to, swap.Token, swap.Git) && !names(to, swap.Registry) },
		},
		postgres.Protocol: postgres.Decoder{},
		git.Protocol:      git.Decoder{},
		forge.Protocol:    forge.Decoder{},
		mcp.Protocol:      &p.mcp,
		model.Protocol:    model.Decoder{},
		packages.Protocol: p.packagesDecoder(),
	}
}

// decoders know each protocol's verbs.
var decoders = new(Policy).Decoders()
