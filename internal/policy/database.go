package policy

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"verbot/internal/source"
	"verbot/internal/swap"
)

func parseDatabaseURL(c *draft, value word) *Problem {
	u, err := url.Parse(value.text)
	if err != nil || u.Host == "" {
		return problem(value.at, "url= takes a URL such as postgres://USER@HOST:5432/DATABASE")
	}
	if _, has := u.User.Password(); has || u.Query().Has("password") || u.Query().Has("sslpassword") {
		return problem(value.at, "a password never goes in a policy; take it out of url=, and name its source with from=")
	}
	c.namesDatabase = true
	if c.Database, err = swap.ParseDatabase(value.text); err != nil {
		return problem(value.at, "url=: %v", err)
	}
	return nil
}

// postgresCredential finds where the database is, if that takes no program: none may run before the policy is trusted.
func (p *parser) postgresCredential(c *draft, at position) *Problem {
	if c.Source == nil {
		return problem(at, "credential %s needs from=, where its URL is read", c.Name)
	}
	_, fromEnv := c.Source.(source.Env)
	file, fromFile := c.Source.(source.File)
	if fromFile { // reading a pipe would use it up
		info, err := os.Stat(file.Path)
		fromFile = err != nil || info.Mode().IsRegular()
	}
	if c.Database == nil && (fromEnv || fromFile) {
		value, err := c.Source.Read(context.Background())
		switch {
		case err == nil:
			if c.Database, err = swap.ParseDatabase(value.Secret.Reveal()); err != nil {
				return problem(at, "credential %s cannot use %s: %v", c.Name, c.Source, err)
			}
		case !c.Optional || !errors.Is(err, swap.ErrAbsent):
			p.warn(problem(at, "credential %s will not work: %v", c.Name, err))
		}
	} else if c.Database == nil && c.Lazy {
		return problem(at, "credential %s needs url= to be lazy, since the guest is told of its database at the start", c.Name)
	}
	if d := c.Database; d != nil {
		c.Hosts, c.found = []swap.Host{d.Host()}, fmt.Sprintf("user %s of database %s, at %s", d.User, d.Name, d.At)
	}
	if c.Env != "" {
		return p.once("env="+c.Env, at)
	} else if c.namesDatabase {
		return nil // its variable holds a password, and not a URL
	}
	p.defaultEnv(c, at)
	return nil
}
