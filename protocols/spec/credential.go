package spec

import (
	"errors"
	"fmt"
	"strings"

	"verbot/protocols"
	"verbot/swap"
	"verbot/swap/source"
)

// A CredentialKind is what may follow the name in a credential statement.
type CredentialKind struct {
	Name string
	// Kind is how the credential is put on the wire.
	Kind *swap.Kind
	// Options are the keys that it takes. The policy itself reads the common ones into the credential:
	// hosts, from, env, header, query, path, user, shape, ttl, ask, attach, optional and lazy.
	Options []string
	// Parse completes a credential. One that it leaves with no source is dropped. It may run no program, since
	// the user has not trusted the policy yet.
	Parse func(cfg *Config, s Statement, c *swap.Credential) error
	// NeedsDecoder marks a credential for servers where a method and a path say little of what a request does.
	NeedsDecoder bool
}

// ParseToken is the Parse of a token, which the guest sends as a placeholder or which verbot attaches.
func ParseToken(_ *Config, s Statement, c *swap.Credential) error {
	if err := CheckSingleSecret(s, c); err != nil {
		return err
	}
	switch {
	case c.Attach && c.Env != "":
		return errors.New("with attach the guest gets nothing, so env= has no meaning; drop one of them")
	case c.User != "" && c.InURL():
		return errors.New("user= is for a login in a header, and with query= or path= the token goes in the URL; drop user=")
	case c.User != "" && !c.Attach:
		return errors.New("user= goes with attach; otherwise the client sends its own user name")
	case !c.Attach && !UseSourceVariable(s, c):
		s.Warn(fmt.Errorf("the guest cannot use credential %s; add env=NAME or attach", c.Name))
	}
	return nil
}

// CheckSingleSecret checks what every credential needs that is one secret from one source.
func CheckSingleSecret(s Statement, c *swap.Credential) error {
	switch {
	case c.Hosts == nil:
		return fmt.Errorf("credential %s needs hosts=, the hosts that it may be sent to", c.Name)
	case c.Source == nil:
		return fmt.Errorf("credential %s needs from=, where its secret is read", c.Name)
	case c.Env != "":
		return s.Once("env=" + c.Env)
	}
	return nil
}

// UseSourceVariable puts the placeholder in the variable that the secret is read from, unless env= names another.
// It reports whether the placeholder has a variable.
func UseSourceVariable(s Statement, c *swap.Credential) bool {
	variable, fromEnv := c.Source.(source.Env)
	if c.Env == "" && fromEnv && s.Once("env="+string(variable)) == nil {
		c.Env = string(variable)
	}
	return c.Env != ""
}

// CredentialHosts returns the hosts of all the policy's credentials of one kind, as rules write them.
func CredentialHosts(s Statement, kind *swap.Kind) (hosts []string) {
	for _, c := range s.AllCredentials() {
		if c.Kind != kind {
			continue
		}
		for _, h := range c.Hosts {
			host := h.String()
			if to, err := protocols.ParseEndpoint(host, 0); err == nil { // a wildcard is no endpoint, and stays as it is
				host = strings.TrimSuffix(to.RuleHost(), ":0")
			}
			hosts = append(hosts, host)
		}
	}
	return hosts
}
