package workspace

import (
	"cmp"

	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/proxy"
	"verbot/swap"
)

// ProxyPolicy returns the part of a policy by which the proxy judges. It reads no secret.
func ProxyPolicy(p *policy.Policy) *proxy.Policy {
	trust := map[protocols.Endpoint]proxy.Trust{}
	for _, c := range p.Clusters() {
		at := c.At.Canonical()
		earlier, shared := trust[at]
		trust[at] = proxy.Trust{
			CAs: append(earlier.CAs, c.CAs...), ServerName: cmp.Or(earlier.ServerName, c.Cluster.TLSServerName),
			// Contexts with one server share its connections, so one of them cannot waive the check for another.
			Insecure: c.Cluster.InsecureSkipTLSVerify && (!shared || earlier.Insecure),
		}
	}
	return &proxy.Policy{
		Hash: p.Hash, Firewall: p.Firewall, Decoders: p.Decoders(), Routes: p.Routes, UpstreamCAs: p.UpstreamCAs, Trust: trust, IsModel: p.IsModel,
		LegacyTLS: p.AllowsLegacyTLS, TraceFull: p.TraceFull, Offers: p.Offers(),
	}
}

// OwnPolicy returns the policy of a proxy that serves verbot's own questions: it reaches the hosts that a guest
// could, in the same way. The caller adds the credentials.
func OwnPolicy(p *policy.Policy, vault *swap.Vault) (own *proxy.Policy, err error) {
	own = ProxyPolicy(p)
	own.Firewall = p.Reach()
	own.Parent, err = parentOf(p, vault)
	return own, err
}
