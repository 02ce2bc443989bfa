package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"verbot/internal/host/hostpath"
	"verbot/protocols/spec"
	"verbot/sql/postgres/pgauth"
	"verbot/swap"
	"verbot/swap/source"
)

// credential is the kind of credential that is a database's URL, or its password alone.
var credential = spec.CredentialKind{
	Name:    "postgres",
	Kind:    pgauth.Kind,
	Options: []string{"from", "url", "env", "ttl", "ask", "optional", "lazy"},
	Parse:   parseCredential,
}

// parseCredential finds where the database is, if that takes no program.
func parseCredential(cfg *spec.Config, s spec.Statement, c *swap.Credential) (err error) {
	address := s.Option("url")
	if address != "" {
		c.Database, err = parseURLOption(address)
		if err != nil {
			return err
		}
	}
	switch {
	case c.Source == nil:
		return fmt.Errorf("credential %s needs from=, where its URL is read", c.Name)
	case c.Database != nil:
	case source.HasNoSideEffect(c.Source):
		if err := readDatabase(s, c); err != nil {
			return err
		}
	case c.Lazy:
		return fmt.Errorf("credential %s needs url= to be lazy, since the guest is told of its database at the start", c.Name)
	}
	if d := c.Database; d != nil {
		c.Hosts = []swap.Host{swap.HostOf(d.At)}
		s.Describe(fmt.Sprintf("user %s of database %s, at %s", d.User, d.Name, d.At))
	}
	protectLoginFiles(cfg, c)
	if c.Env != "" {
		return s.Once("env=" + c.Env)
	}
	if address == "" { // with url=, the source's variable holds a password, and not a URL
		spec.UseSourceVariable(s, c)
	}
	return nil
}

// protectLoginFiles keeps the guest from the files that are known by now, and lets a login refuse any other that it can write to.
func protectLoginFiles(cfg *spec.Config, c *swap.Credential) {
	certificates, secrets := pgauth.LoginFiles(c.Database)
	cfg.InputFiles = append(cfg.InputFiles, certificates...)
	cfg.SecretFiles = append(cfg.SecretFiles, secrets...)
	protected := slices.Concat(certificates, secrets)
	c.GuestCanChange = func(path string) bool {
		return !cfg.NoGuest && !slices.Contains(protected, path) && hostpath.Through(path, cfg.Host.Avoid...)
	}
}

func parseURLOption(address string) (*swap.Database, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil, spec.ErrorAt("url", "url= takes a URL such as postgres://USER@HOST:5432/DATABASE")
	}
	_, hasPassword := u.User.Password()
	if hasPassword || u.Query().Has("password") || u.Query().Has("sslpassword") {
		return nil, spec.ErrorAt("url", "a password never goes in a policy; take it out of url=, and name its source with from=")
	}
	d, err := pgauth.ParseURL(address)
	if err != nil {
		return nil, spec.ErrorAt("url", "url=: %w", err)
	}
	return d, nil
}

// readDatabase takes the database from the URL in a credential's source.
func readDatabase(s spec.Statement, c *swap.Credential) error {
	value, err := c.Source.Read(context.Background())
	if err != nil {
		if !c.Optional || !errors.Is(err, swap.ErrAbsent) {
			s.Warn(fmt.Errorf("credential %s will not work: %w", c.Name, err))
		}
		return nil
	}
	c.Database, err = pgauth.ParseURL(value.Secret.Reveal())
	if err != nil {
		return fmt.Errorf("credential %s cannot use %s: %w", c.Name, c.Source, err)
	}
	return nil
}
