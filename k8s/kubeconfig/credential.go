package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// Credential is the kind of credential that is one context of the user's kubeconfig.
var Credential = spec.CredentialKind{
	Name:         "kubeconfig",
	Kind:         Kind,
	Options:      []string{"file", "context", "ttl", "ask", "optional", "lazy"},
	Parse:        parseCredential,
	NeedsDecoder: true,
}

// Contexts returns the contexts of a policy's kubeconfig credentials.
func Contexts(cfg *spec.Config) (contexts []*Context) {
	for _, c := range cfg.Credentials {
		if context, ok := c.Source.(*Context); ok {
			contexts = append(contexts, context)
		}
	}
	return contexts
}

func parseCredential(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
	file := s.Option("file")
	if file != "" {
		file = s.Path(file)
	}
	context, err := Load(file, s.Option("context"))
	if err != nil { // hide the files anyway, or a guest could create one and name a plugin in it
		files := slices.DeleteFunc(Files(file), func(path string) bool { return path == os.DevNull })
		cfg.SecretFiles = append(cfg.SecretFiles, files...)
	}
	switch {
	case c.Optional && (errors.Is(err, ErrNoKubeconfig) || errors.Is(err, swap.ErrAbsent)):
		return nil
	case c.Optional && err != nil, errors.Is(err, ErrNoKubeconfig):
		s.Warn(fmt.Errorf("credential %s is left out, since %w", c.Name, err))
		return nil
	case err != nil:
		return fmt.Errorf("credential %s: %w", c.Name, err)
	}
	if err := context.addServerTo(cfg); err != nil {
		return err
	}
	context.Runner, context.Unconfined = cfg.Host, cfg.NoGuest
	c.Source = context
	c.Hosts = []swap.Host{swap.HostOf(context.Endpoint)}
	c.Prefix = context.Server.Path
	c.Identity = context.ImpersonationHeaders()
	c.Lazy = c.Lazy || context.UsesExecPlugin()

	description := fmt.Sprintf("context %s, at %s", context.Name, context.Server)
	if proxy := context.Proxy(); proxy != "" {
		description += ", through " + proxy
	}
	s.Describe(description)
	cfg.SecretFiles = append(cfg.SecretFiles, context.SecretFiles()...)
	for _, path := range context.Files {
		s.PinFile(path, context.Summary())
	}
	if context.Cluster.InsecureSkipTLSVerify {
		s.Warn(fmt.Errorf("context %s has insecure-skip-tls-verify, so its credential goes to whoever answers at %s",
			context.Name, context.Endpoint))
	}
	return nil
}

// addServerTo records in cfg how to reach the context's server and verify its certificate.
func (c *Context) addServerTo(cfg *spec.Config) error {
	at := c.Endpoint.Canonical()
	// The guest names a cluster by its address alone, and behind two proxies one address may be two clusters.
	for _, other := range Contexts(cfg) {
		if other.Endpoint.Canonical() == at && other.Proxy() != c.Proxy() {
			return fmt.Errorf("contexts %s and %s reach %s by different proxy-urls; use them in separate policies",
				other.Name, c.Name, c.Endpoint)
		}
	}
	if c.Cluster.ProxyURL != "" {
		cfg.DedicatedProxies[at] = swap.NewSecret(c.Cluster.ProxyURL)
		cfg.OwnRequests = true
	}
	earlier, shared := cfg.Trust[at]
	cfg.Trust[at] = protocols.ServerTrust{
		CAs:        append(earlier.CAs, c.CAs...),
		ServerName: cmp.Or(earlier.ServerName, c.Cluster.TLSServerName),
		// Contexts with one server share its connections, so one of them cannot waive the check for another.
		Insecure: c.Cluster.InsecureSkipTLSVerify && (!shared || earlier.Insecure),
	}
	return nil
}

// ClientSettings returns a kubeconfig with a context and a placeholder for each credential.
func ClientSettings(client *spec.Client) []spec.ClientSetting {
	var contexts []GuestContext
	for _, c := range client.Credentials {
		token, _ := client.Placeholders.Placeholder(c.Name)
		if context, ok := c.Source.(*Context); ok && token != "" {
			contexts = append(contexts, GuestContext{Context: context, Credential: c.Name, Token: token})
		}
	}
	if contexts == nil {
		return nil
	}
	content := GuestConfig(contexts, client.CA, client.ProxyURL)
	return []spec.ClientSetting{{Path: ".kube/config", Suffix: ".kubeconfig", Variable: "KUBECONFIG", Content: content}}
}

// Kind describes a bearer token, a client certificate or both, which are sent where the guest sends its placeholder.
var Kind = &swap.Kind{Check: func(v *swap.Vault, token string) string {
	if token == "" {
		return ""
	}
	return v.CheckToken(token)
}}
