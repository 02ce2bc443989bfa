package swap

import (
	"cmp"
	"slices"
	"time"

	"verbot/protocols"
)

// A Set is the credentials of one policy. It is safe for concurrent use.
type Set struct {
	vault            *Vault
	all              []*Issued
	byName           map[string]*Issued
	byHost           map[string][]*Issued // wildcards are under ""
	placeholders     *finder
	anyNeedsApproval bool // some credential needs approval
}

// An Issued is a credential and its placeholder.
type Issued struct {
	Credential
	Placeholder string
	// SecretKey is the second placeholder of a pair of keys. Placeholder is then that of the key's id.
	SecretKey string
	// Absent marks an optional credential whose source holds nothing.
	Absent bool

	cache     *cachedSecret
	resources []Host // those of an OAuth credential's hosts that take its access token
}

// SameSource reports whether two credentials are one, perhaps from before and after a reload.
func (c *Issued) SameSource(other *Issued) bool { return c.cache == other.cache }

// SecretsOf returns what has to be scrubbed of a reading, which may be nil.
func (v *Vault) SecretsOf(c *Issued, r *Reading) []KnownSecret {
	value, read := r.Result()
	if !read {
		return nil
	}
	secrets, _ := c.Kind.secrets(v, &c.Credential, value) // the user was told of an error when the value was read
	return secrets
}

// maxStartDelay is how long a source may hold up the start. A slower one carries on behind it.
const maxStartDelay = time.Second

// Load returns the set of a policy's credentials. It reads their sources, waiting only briefly.
func (v *Vault) Load(credentials []Credential) *Set {
	s := &Set{vault: v, byName: map[string]*Issued{}, byHost: map[string][]*Issued{}}
	readings := make([]*Reading, len(credentials))
	for i, c := range credentials {
		c.Kind = cmp.Or(c.Kind, Token)
		s.all = append(s.all, &Issued{Credential: c, cache: v.cacheFor(c)})
		if !c.Lazy {
			readings[i] = s.all[i].cache.current(c.TTL)
		}
	}
	timedOut := make(chan struct{})
	defer time.AfterFunc(maxStartDelay, func() { close(timedOut) }).Stop()
	var patterns []pattern
	for i, c := range s.all {
		if readings[i] != nil {
			select {
			case <-readings[i].ready:
			case <-timedOut:
			}
		}
		c.Kind.issue(v, c, readings[i])
		s.index(c)
		patterns = append(patterns, c.tripwirePatterns()...)
	}
	s.placeholders = newFinder(patterns)
	return s
}

// tripwirePatterns returns those of the placeholders that the guest is given.
func (c *Issued) tripwirePatterns() (patterns []pattern) {
	if c.Absent {
		return nil
	}
	if c.SecretKey != "" {
		patterns = tripwirePatterns(c.SecretKey, c.Name)
	}
	if !c.Attach {
		patterns = append(patterns, tripwirePatterns(c.Placeholder, c.Name)...)
	}
	return patterns
}

func (s *Set) index(c *Issued) {
	s.byName[c.Name] = c
	s.anyNeedsApproval = s.anyNeedsApproval || c.Ask
	for _, h := range c.Hosts {
		key := h.At.Canonical().Host
		if h.Wildcard {
			key = ""
		}
		s.byHost[key] = append(s.byHost[key], c)
	}
}

// issuedFor returns the credentials that name an endpoint.
func (s *Set) issuedFor(to protocols.Endpoint) []*Issued {
	var found []*Issued
	for _, key := range []string{to.Canonical().Host, ""} {
		for _, c := range s.byHost[key] {
			if c.IsFor(to) && !slices.Contains(found, c) {
				found = append(found, c)
			}
		}
	}
	return found
}

// HasCredentialFor reports whether a credential names an endpoint, which then takes no other.
func (s *Set) HasCredentialFor(to protocols.Endpoint) bool {
	isFor := func(c *Issued) bool { return c.IsFor(to) }
	return slices.ContainsFunc(s.byHost[to.Canonical().Host], isFor) || slices.ContainsFunc(s.byHost[""], isFor)
}

// Placeholder returns what the guest holds for a credential: a token, or a key id and a secret key.
// They are empty if the credential is absent.
func (s *Set) Placeholder(name string) (token, secretKey string) {
	if c := s.byName[name]; c != nil && !c.Absent {
		return c.Placeholder, c.SecretKey
	}
	return "", ""
}

// Reread is for a credential whose source is known to have changed. Its placeholder stays.
func (s *Set) Reread(name string) {
	if c := s.byName[name]; c != nil {
		c.cache.forget()
		if !c.Lazy {
			c.cache.current(c.TTL) // so that the new value is scrubbed before its first use
		}
	}
}

// Env returns the guest's variables, as NAME=PLACEHOLDER. That of a database holds a whole URL: see Databases.
func (s *Set) Env() []string {
	var env []string
	for _, c := range s.all {
		if c.Env != "" && !c.Attach && !c.Absent && c.Database == nil && c.Kind.DatabaseEnv == nil {
			env = append(env, c.Env+"="+c.Placeholder)
		}
	}
	return env
}

// AcceptsDelegations reports whether Delegate would do anything. The set may be nil.
func (s *Set) AcceptsDelegations() bool {
	return s != nil && slices.ContainsFunc(s.all, func(c *Issued) bool { return c.Kind.Delegate != nil })
}

// Delegate lets requests that an allowed server has signed pass with that signature, for their URL and method only.
func (s *Set) Delegate(requests []protocols.Request) {
	for _, sameKind := range groupByKind(s.all) {
		if delegate := sameKind[0].Kind.Delegate; delegate != nil {
			delegate(s.vault, requests)
		}
	}
}

// groupByKind keeps the order in which the kinds first appear.
func groupByKind(credentials []*Issued) (groups [][]*Issued) {
	for _, c := range credentials {
		i := slices.IndexFunc(groups, func(group []*Issued) bool { return group[0].Kind == c.Kind })
		if i < 0 {
			groups = append(groups, []*Issued{c})
		} else {
			groups[i] = append(groups[i], c)
		}
	}
	return groups
}

// Vault returns the vault that the set was loaded from.
func (s *Set) Vault() *Vault { return s.vault }
