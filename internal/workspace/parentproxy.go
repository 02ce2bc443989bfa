package workspace

import (
	"errors"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/proxy"
	"verbot/swap"
)

var defaultParentPorts = map[string]uint16{"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

// A parentSelector returns the proxy through which an endpoint is reached, with TLS or without, or nil.
type parentSelector = func(to protocols.Endpoint, encrypted bool) *proxy.Parent

// selectParent returns the policy's parentSelector, and has the vault guard the proxies' passwords. A server's dedicated proxy takes
// precedence. The selector is nil if there is no parent proxy at all.
func selectParent(p *policy.Policy, vault *swap.Vault) (parentSelector, error) {
	general, err := defaultParent(p, vault)
	if err != nil {
		return nil, err
	}
	dedicated := map[protocols.Endpoint]*proxy.Parent{}
	for at, address := range p.DedicatedProxies {
		parent, err := parseAndGuardParent(address.Reveal(), vault)
		if err != nil {
			return nil, err
		}
		parent.Dedicated = true
		dedicated[at] = parent
	}
	if len(dedicated) == 0 {
		return general, nil
	}
	return func(to protocols.Endpoint, encrypted bool) *proxy.Parent {
		if parent := dedicated[to.Canonical()]; parent != nil || general == nil {
			return parent
		}
		return general(to, encrypted)
	}, nil
}

// defaultParent returns the selector for the proxy that the policy or the environment names.
func defaultParent(p *policy.Policy, vault *swap.Vault) (parentSelector, error) {
	config := httpproxy.FromEnvironment()
	set := p.ParentProxy.Reveal()
	switch set {
	case "off":
		return nil, nil
	case "":
	default:
		config.HTTPProxy, config.HTTPSProxy = set, set
	}
	if config.HTTPProxy == "" {
		config.HTTPProxy = config.HTTPSProxy // a machine that needs a proxy for HTTPS has no direct route for HTTP either
	}
	parents := map[bool]*proxy.Parent{}
	for encrypted, address := range map[bool]string{false: config.HTTPProxy, true: config.HTTPSProxy} {
		if address == "" {
			continue
		}
		parent, err := parseAndGuardParent(address, vault)
		if err != nil {
			return nil, err
		}
		parents[encrypted] = parent
	}
	// The library is only asked about NO_PROXY.
	applies := (&httpproxy.Config{HTTPProxy: "parent", NoProxy: config.NoProxy}).ProxyFunc()
	return func(to protocols.Endpoint, encrypted bool) *proxy.Parent {
		if parents[encrypted] == nil {
			return nil
		}
		if u, _ := applies(&url.URL{Scheme: "http", Host: to.String()}); u == nil {
			return nil
		}
		return parents[encrypted]
	}, nil
}

func parseAndGuardParent(address string, vault *swap.Vault) (*proxy.Parent, error) {
	parent, err := parseParent(address)
	if err != nil {
		return nil, err
	}
	// The password alone may be a common word, so it is guarded in the form in which it is sent: user:password.
	if password := parent.Password.Reveal(); password != "" {
		vault.AlwaysScrub(swap.NewSecret(parent.User + ":" + password))
	}
	return parent, nil
}

func parseParent(address string) (*proxy.Parent, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// No error quotes the address, which may hold a password.
	invalid := errors.New(`the parent proxy in HTTPS_PROXY, HTTP_PROXY or the policy is not an http, https or socks5 URL; ` +
		`correct it, or write "set parent-proxy off"`)
	u, err := url.Parse(address)
	if err != nil || defaultParentPorts[u.Scheme] == 0 {
		return nil, invalid
	}
	at, err := protocols.ParseEndpoint(u.Host, defaultParentPorts[u.Scheme])
	if err != nil {
		return nil, invalid
	}
	password, _ := u.User.Password()
	return &proxy.Parent{
		Scheme: strings.TrimSuffix(u.Scheme, "h"), At: at, User: u.User.Username(), Password: swap.NewSecret(password),
	}, nil
}
