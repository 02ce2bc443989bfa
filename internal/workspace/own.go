package workspace

import (
	"verbot/internal/policy"
	"verbot/internal/proxy"
	"verbot/internal/swap"
)

// OwnPolicy returns the policy of a proxy that serves verbot's own questions: it reaches the hosts that a guest
// could, in the same way. The caller adds the credentials.
func OwnPolicy(p *policy.Policy, vault *swap.Vault) (own *proxy.Policy, err error) {
	own = ProxyPolicy(p)
	own.Firewall = p.Reach()
	own.Parent, err = parentOf(p, vault)
	return own, err
}
