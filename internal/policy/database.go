package policy

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"verbot/swap"
	"verbot/swap/source"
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
	switch {
	case c.Database != nil:
	case canPeek(c.Source):
		if err := p.peekDatabase(c, at); err != nil {
			return err
		}
	case c.Lazy:
		return problem(at, "credential %s needs url= to be lazy, since the guest is told of its database at the start", c.Name)
	}
	if d := c.Database; d != nil {
		c.Hosts, c.found = []swap.Host{d.Host()}, fmt.Sprintf("user %s of database %s, at %s", d.User, d.Name, d.At)
	}
	if c.Env != "" {
		return p.once("env="+c.Env, at)
	}
	if !c.namesDatabase { // with url=, the source's variable holds a password, and not a URL
		p.defaultEnv(c, at)
	}
	return nil
}

// canPeek reports whether a source can be read with no effect. A command would run, and a pipe would be used up.
func canPeek(from swap.Source) bool {
	switch from := from.(type) {
	case source.Env:
		return true
	case source.File:
		info, err := os.Stat(from.Path)
		return err != nil || info.Mode().IsRegular()
	}
	return false
}

func (p *parser) peekDatabase(c *draft, at position) *Problem {
	value, err := c.Source.Read(context.Background())
	if err != nil {
		if !c.Optional || !errors.Is(err, swap.ErrAbsent) {
			p.warn(problem(at, "credential %s will not work: %v", c.Name, err))
		}
		return nil
	}
	if c.Database, err = swap.ParseDatabase(value.Secret.Reveal()); err != nil {
		return problem(at, "credential %s cannot use %s: %v", c.Name, c.Source, err)
	}
	return nil
}
