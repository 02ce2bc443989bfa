package policy

import (
	"cmp"
	"slices"
	"strings"

	"verbot/containerreg/dockerconfig"
	"verbot/swap"
)

func (p *parser) gitCredential(c *draft, at position) *Problem {
	c.User = cmp.Or(c.User, "x-access-token") // a forge looks only at the token
	if strings.ContainsAny(c.User, ":\n") {
		return problem(at, "a user's name cannot hold a colon")
	}
	if err := p.checkToken(c, at); err != nil {
		return err
	}
	p.defaultEnv(c, at)
	return nil
}

func (p *parser) registryCredential(c *draft, at position) *Problem {
	var registries []string
	for _, h := range c.Hosts {
		if !strings.HasPrefix(h.String(), "*") {
			registries = append(registries, h.String())
		}
	}
	if slices.ContainsFunc(registries, func(name string) bool { return slices.Contains(dockerconfig.Hub, strings.TrimSuffix(name, ":443")) }) {
		for _, name := range dockerconfig.Hub {
			if host, _ := swap.ParseHost(name); !slices.Contains(c.Hosts, host) { // they are valid
				c.Hosts = append(c.Hosts, host)
			}
		}
	}
	switch {
	case c.Source == nil && registries != nil:
		c.Source = dockerconfig.Login{Registries: registries, Host: p.policy.host}
		p.policy.SecretFiles = append(p.policy.SecretFiles, dockerconfig.Files()...)
	case c.Source != nil && c.User == "":
		return problem(at, "credential %s needs user=, the name to log in with; or leave from= out, to take both from Docker's settings", c.Name)
	}
	return p.checkToken(c, at)
}
