package policy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/packages/registry"
	"verbot/swap"
)

// keyStandIn is what the guest's settings have in place of a key in a registry's URL.
const keyStandIn = "key-added-by-verbot"

// hideRegistryKeys takes the keys in registries' paths out of the guest's settings. The proxy puts them back.
func (p *parser) hideRegistryKeys(s statement, settings *registry.Settings) {
	for _, address := range slices.Clone(settings.URLs) {
		to, ok := endpointOf(address)
		if !ok {
			continue
		}
		u, _ := url.Parse(address) // it has just been parsed
		if key, declared := p.declaredKey(to, u.EscapedPath()); declared {
			settings.Replace(key, keyStandIn)
		} else if key, found := registry.FindPathKey(u); found {
			settings.Replace(key, keyStandIn)
			p.attachRegistryKey(s, to, key)
		}
	}
}

// declaredKey returns what a path has in the slot of one of the user's own credentials.
func (p *parser) declaredKey(to protocols.Endpoint, path string) (registry.PathKey, bool) {
	for _, c := range p.foreseen {
		if c.Paths == nil || !c.IsFor(to) {
			continue
		}
		filled, _ := c.PutInURL("", "", keyStandIn)
		before, after, _ := strings.Cut(filled, keyStandIn)
		rest, ok := strings.CutPrefix(path+"/", before)
		value, _, _ := strings.Cut(rest, "/")
		if ok && value != "" && strings.HasSuffix(before, "/") && strings.HasPrefix(rest[len(value):], after) {
			return registry.PathKey{Value: value}, true
		}
	}
	return registry.PathKey{}, false
}

// attachRegistryKey adds the credential that puts a key into requests, once for all the presets that have it.
func (p *parser) attachRegistryKey(s statement, to protocols.Endpoint, key registry.PathKey) {
	pattern := key.Before + "{}" + key.After
	name := fmt.Sprintf("registry-key-%.4x", sha256.Sum256([]byte(to.String()+pattern)))
	if p.inBase || p.once("credential "+name, s.at()) != nil {
		return
	}
	slot, err := swap.ParsePathSlot(pattern)
	if err != nil {
		p.warn(problem(s.at(), "the registry at %s cannot be used, since the key in its URL cannot be kept from the guest: %v", to.Host, err))
		return
	}
	host, _ := swap.ParseHost(to.String())  // an endpoint is a valid host
	value, _ := url.PathUnescape(key.Value) // it comes from a parsed URL
	p.policy.Credentials = append(p.policy.Credentials, swap.Credential{
		Name: name, Kind: swap.Token, Hosts: []swap.Host{host}, Paths: []swap.PathSlot{slot}, Attach: true,
		Source: registryKey{swap.NewSecret(value)},
	})
	p.credentialAt = append(p.credentialAt, s.at())
	p.emit(s, fmt.Sprintf("# credential %s attaches the key in the URL of your registry: hosts=%s path=%s", name, to, pattern))
}

// A registryKey is a swap.Source for a key that was found in the user's own settings.
type registryKey struct{ secret swap.Secret }

func (k registryKey) Read(context.Context) (swap.Value, error) {
	return swap.Value{Secret: k.secret}, nil
}

func (registryKey) Advice() string {
	return "on the host, check the registry's URL in your tool's settings"
}

// String differs from key to key, so that a reload notices a new one.
func (k registryKey) String() string {
	return fmt.Sprintf("registry-url:%.2x", sha256.Sum256([]byte(k.secret.Reveal())))
}
