package containerreg

import (
	"fmt"
	"slices"
	"strings"

	"verbot/containerreg/dockerconfig"
	"verbot/containerreg/registryauth"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// credential is the kind of credential that is a login to a registry. The guest holds nothing of it.
var credential = spec.CredentialKind{
	Name:    "registry",
	Kind:    registryauth.Kind,
	Options: []string{"hosts", "from", "env", "user", "ttl", "ask", "optional", "lazy"},
	Parse:   parseCredential,
}

func isLogin(c *swap.Credential) bool { return c.Kind == registryauth.Kind }

func isToken(c *swap.Credential) bool { return c.Kind == swap.Token || c.Kind.ForCodeHost }

func parseCredential(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
	var registries []string
	for _, h := range c.Hosts {
		if !strings.HasPrefix(h.String(), "*") {
			registries = append(registries, h.String())
		}
	}
	if slices.ContainsFunc(registries, isDockerHub) {
		for _, name := range dockerconfig.DockerHubHosts {
			host := swap.HostOf(protocols.Endpoint{Host: name})
			if !slices.Contains(c.Hosts, host) {
				c.Hosts = append(c.Hosts, host)
			}
		}
	}
	switch {
	case c.Source == nil && registries != nil:
		c.Source = dockerconfig.Source{Registries: registries, Runner: cfg.Host}
		cfg.SecretFiles = append(cfg.SecretFiles, dockerconfig.Files()...)
	case c.Source != nil && c.User == "":
		return fmt.Errorf("credential %s needs user=, the name to log in with; or leave from= out, to take both from Docker's settings",
			c.Name)
	}
	return spec.CheckSingleSecret(s, c)
}

func isDockerHub(registry string) bool {
	return slices.Contains(dockerconfig.DockerHubHosts, strings.TrimSuffix(registry, ":443"))
}

// clientSettings hides the user's own registry credentials from the clients of verbot proxy. The proxy logs in for them, and
// would refuse a request that carried a real credential.
func clientSettings(client *spec.Client) []spec.ClientSetting {
	if client.IsGuest() || !slices.ContainsFunc(client.Credentials, func(c swap.Credential) bool { return isLogin(&c) }) {
		return nil
	}
	return []spec.ClientSetting{{
		Suffix: ".docker/config.json", Variable: "REGISTRY_AUTH_FILE", FolderVariable: "DOCKER_CONFIG", Content: []byte(`{"auths":{}}`),
	}}
}
