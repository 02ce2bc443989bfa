package swap

import (
	"slices"
	"time"

	"verbot/protocols"
)

// A Set is the credentials of one policy. It is safe for concurrent use.
type Set struct {
	vault        *Vault
	all          []*issued
	byName       map[string]*issued
	byHost       map[string][]*issued // wildcards are under ""
	placeholders *finder
	asks         bool // some credential needs approval
}

// An issued is a credential and its placeholder.
type issued struct {
	Credential
	cell        *cell
	placeholder string
	secretKey   string // the placeholder of AWS's secret key; the other is that of its id
	absent      bool
	resources   []Host // those of an OAuth credential's hosts that take its access token
}

// startPatience is how long a source may hold up the start. A slower one carries on behind it.
const startPatience = time.Second

// Load returns the set of a policy's credentials. It reads their sources, waiting only briefly.
func (v *Vault) Load(credentials []Credential) *Set {
	s := &Set{vault: v, byName: map[string]*issued{}, byHost: map[string][]*issued{}}
	readings := make([]*reading, len(credentials))
	for i, c := range credentials {
		s.all = append(s.all, &issued{Credential: c, cell: v.cell(c)})
		if !c.Lazy {
			readings[i] = s.all[i].cell.current(c.TTL)
		}
	}
	patience := make(chan struct{})
	defer time.AfterFunc(startPatience, func() { close(patience) }).Stop()
	var needles []needle
	for i, c := range s.all {
		if readings[i] != nil {
			select {
			case <-readings[i].ready:
			case <-patience:
			}
		}
		c.keeper().issue(v, c, readings[i])
		s.index(c)
		needles = append(needles, c.tripNeedles()...)
	}
	s.placeholders = newFinder(needles)
	return s
}

// tripNeedles returns those of the placeholders that the guest is given.
func (c *issued) tripNeedles() (needles []needle) {
	if c.absent {
		return nil
	}
	if c.secretKey != "" {
		needles = tripNeedles(c.secretKey, c.Name)
	}
	if !c.Attach {
		needles = append(needles, tripNeedles(c.placeholder, c.Name)...)
	}
	return needles
}

func (s *Set) index(c *issued) {
	s.byName[c.Name], s.asks = c, s.asks || c.Ask
	for _, h := range c.Hosts {
		key := h.at.Canonical().Host
		if h.wildcard {
			key = ""
		}
		s.byHost[key] = append(s.byHost[key], c)
	}
}

// issuedFor returns the credentials that name an endpoint.
func (s *Set) issuedFor(to protocols.Endpoint) []*issued {
	var found []*issued
	for _, key := range []string{to.Canonical().Host, ""} {
		for _, c := range s.byHost[key] {
			if c.IsFor(to) && !slices.Contains(found, c) {
				found = append(found, c)
			}
		}
	}
	return found
}

// Names reports whether a credential names an endpoint, which then takes no other.
func (s *Set) Names(to protocols.Endpoint) bool {
	isFor := func(c *issued) bool { return c.IsFor(to) }
	return slices.ContainsFunc(s.byHost[to.Canonical().Host], isFor) || slices.ContainsFunc(s.byHost[""], isFor)
}

// Placeholder returns what the guest holds for a credential: a token, or AWS's key id and secret key.
// They are empty if the credential is absent.
func (s *Set) Placeholder(name string) (token, secretKey string) {
	if c := s.byName[name]; c != nil && !c.absent {
		return c.placeholder, c.secretKey
	}
	return "", ""
}

// Reread is for a credential whose source is known to have changed. Its placeholder stays.
func (s *Set) Reread(name string) {
	if c := s.byName[name]; c != nil {
		c.cell.forget()
		if !c.Lazy {
			c.cell.current(c.TTL) // so that the new value is scrubbed before its first use
		}
	}
}

// Env returns the guest's variables, as NAME=PLACEHOLDER. That of a database holds a whole URL: see Databases.
func (s *Set) Env() []string {
	var env []string
	for _, c := range s.all {
		if c.Env != "" && !c.Attach && !c.absent && c.Kind != Postgres {
			env = append(env, c.Env+"="+c.placeholder)
		}
	}
	return env
}
