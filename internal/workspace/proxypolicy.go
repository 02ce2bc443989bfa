package workspace

import (
	"verbot/internal/policy"
	"verbot/proxy"
	"verbot/swap"
)

// proxyPolicy returns the part of a policy by which the proxy judges and connects. It reads no secret.
func proxyPolicy(p *policy.Policy) *proxy.Policy {
	return &proxy.Policy{
		Judge: p.Judge(), Connectors: p.Protocols.Connectors(), UpstreamCAs: p.UpstreamCAs, Trust: p.Trust, LegacyTLS: p.AllowsLegacyTLS,
		IsModel: p.IsModelHost, TraceFull: p.TraceFull,
	}
}

// OwnPolicy returns the policy of a proxy for verbot's own requests: it reaches the hosts that a guest could, in the same way. The
// caller adds the credentials.
func OwnPolicy(p *policy.Policy, vault *swap.Vault) (own *proxy.Policy, err error) {
	own = proxyPolicy(p)
	own.Firewall = p.HostOnlyFirewall()
	own.Parent, err = selectParent(p, vault)
	return own, err
}
