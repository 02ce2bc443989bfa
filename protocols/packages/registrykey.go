package packages

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/packages/registry"
	"verbot/protocols/spec"
	"verbot/swap"
)

// keyPlaceholder is what the guest's settings have in place of a key in a registry's URL.
const keyPlaceholder = "key-added-by-verbot"

// hideRegistryKeys takes the keys in registries' paths out of the guest's settings. The proxy puts them back.
func hideRegistryKeys(cfg *spec.Config, use spec.Statement, settings *registry.Settings) {
	for _, address := range slices.Clone(settings.URLs) {
		to, ok := protocols.EndpointOfURL(address)
		if !ok {
			continue
		}
		u, _ := url.Parse(address) // it has just been parsed
		if key, declared := declaredKey(use.AllCredentials(), to, u.EscapedPath()); declared {
			settings.ReplaceKey(key, keyPlaceholder)
			continue
		}
		if key, found := registry.FindPathKey(u); found {
			settings.ReplaceKey(key, keyPlaceholder)
			attachRegistryKey(cfg, use, to, key)
		}
	}
}

// declaredKey returns what a path has in the slot of one of the user's own credentials.
func declaredKey(credentials []swap.Credential, to protocols.Endpoint, path string) (registry.PathKey, bool) {
	for _, c := range credentials {
		if c.Paths == nil || !c.IsFor(to) {
			continue
		}
		filled, _ := c.PutInURL("", "", keyPlaceholder)
		before, after, _ := strings.Cut(filled, keyPlaceholder)
		rest, ok := strings.CutPrefix(path+"/", before)
		value, _, _ := strings.Cut(rest, "/")
		if ok && value != "" && strings.HasSuffix(before, "/") && strings.HasPrefix(rest[len(value):], after) {
			return registry.PathKey{Value: value}, true
		}
	}
	return registry.PathKey{}, false
}

// attachRegistryKey adds the credential that puts a key into requests, once for all the presets that have it.
func attachRegistryKey(cfg *spec.Config, use spec.Statement, to protocols.Endpoint, key registry.PathKey) {
	pattern := key.Before + "{}" + key.After
	name := fmt.Sprintf("registry-key-%.4x", sha256.Sum256([]byte(to.String()+pattern)))
	if use.InBaseRules() || use.Once("credential "+name) != nil {
		return
	}
	slot, err := swap.ParsePathSlot(pattern)
	if err != nil {
		use.Warn(fmt.Errorf("the registry at %s cannot be used, since the key in its URL cannot be kept from the guest: %w", to.Host, err))
		return
	}
	value, _ := url.PathUnescape(key.Value) // it comes from a parsed URL
	cfg.Credentials = append(cfg.Credentials, swap.Credential{
		Name: name, Kind: swap.Token, Hosts: []swap.Host{swap.HostOf(to)}, Paths: []swap.PathSlot{slot}, Attach: true,
		Source: registryKey{swap.NewSecret(value)},
	})
	use.Describe(fmt.Sprintf("credential %s attaches the key in the URL of your registry: hosts=%s path=%s", name, to, pattern))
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
