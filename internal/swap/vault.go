package swap

import (
	"cmp"
	"crypto/rand"
	"crypto/sha3"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verbot/internal/protocols"
)

// A Vault is what one workspace knows of its secrets. It outlives each policy, so that a reload keeps
// placeholders as they are, and a secret that has been replaced is still scrubbed.
type Vault struct {
	failed func(*SourceError)
	seed   *[32]byte // nil if placeholders are random

	mu           sync.Mutex
	placeholders map[string]string // by credential
	inUse        map[string]bool   // the credentials whose placeholders the guest may be holding
	cells        map[[2]string]*cell
	held         []held
	secrets      atomic.Pointer[finder]
	sessions     []*session // the oldest first

	cookies    cookieJar
	registries registries
}

// A held is a real secret, and the credential that it belongs to.
type held struct {
	secret     Secret
	credential string
	// standIn replaces it in a response. When empty, that is the credential's placeholder.
	standIn string
	// whole says that parts of it are no secret, and may be shared with others.
	whole bool
	// role keeps the values of one kind from pushing out those of another.
	role string
}

const (
	// startPatience is how long a source may hold up the start. A slower one carries on behind it.
	startPatience = time.Second
	// maxHeld bounds the values kept for scrubbing of a credential whose source keeps minting new ones.
	maxHeld = 16
)

// NewVault returns a vault that keeps the placeholders of an earlier run where they still fit.
// It calls failed when a source cannot be read.
func NewVault(placeholders map[string]string, failed func(*SourceError)) *Vault {
	v := &Vault{failed: failed, placeholders: map[string]string{}, inUse: map[string]bool{}, cells: map[[2]string]*cell{}}
	v.registries.basic, v.registries.realms = map[protocols.Endpoint]bool{}, map[realm]protocols.Endpoint{}
	maps.Copy(v.placeholders, placeholders)
	return v
}

// Placeholders returns the placeholder of each credential, for a later NewVault.
func (v *Vault) Placeholders() map[string]string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.placeholders)
}

// Seed makes each new placeholder follow from a secret seed, its credential's name and its shape, so that
// another process issues the same ones. It must come before Load.
func (v *Vault) Seed(seed [32]byte) { v.seed = &seed }

func (v *Vault) entropy(name string) io.Reader {
	if v.seed == nil {
		return rand.Reader
	}
	stream := sha3.NewSHAKE256()
	_, _ = stream.Write(append(v.seed[:], name...)) // a hash takes all
	return stream
}

// Guard keeps a secret that belongs to no credential out of responses and traces.
func (v *Vault) Guard(s Secret) {
	if len(s.Reveal()) >= gramSize {
		v.hold(held{secret: s})
	}
}

func (v *Vault) hold(h held) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var kin []int
	for i, old := range v.held {
		if old.credential == h.credential && old.role == h.role {
			if old.secret.Reveal() == h.secret.Reveal() {
				return
			}
			kin = append(kin, i)
		}
	}
	if len(kin) >= maxHeld {
		v.held = slices.Delete(v.held, kin[0], kin[0]+1)
	}
	v.held = append(v.held, h)
	v.secrets.Store(nil)
}

// scrubList returns a finder of every secret that the vault has held.
func (v *Vault) scrubList() *finder {
	if f := v.secrets.Load(); f != nil {
		return f
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	var needles []needle
	for _, h := range v.held {
		standIn, formsOf := cmp.Or(h.standIn, v.placeholders[h.credential], masked(h.secret)), secretForms
		if h.whole {
			formsOf = forms
		}
		needles = append(needles, formsOf(h.secret.Reveal(), standIn, h.credential)...)
	}
	f := newFinder(needles)
	v.secrets.Store(f)
	return f
}

func masked(s Secret) string { return fit(mask, len(s.Reveal()), '*') }

// Load returns the set of a policy's credentials. It reads their sources, waiting only briefly.
func (v *Vault) Load(credentials []Credential) *Set {
	s := &Set{vault: v, byName: map[string]*issued{}, byHost: map[string][]*issued{}}
	readings := make([]*reading, len(credentials))
	for i, c := range credentials {
		s.all = append(s.all, &issued{Credential: c, cell: v.cell(c)})
		switch c.Kind {
		case AWS:
			s.all[i].placeholder, s.all[i].secretKey = v.issueKeys(c.Name)
		case OAuth:
			s.all[i].addTokenHost()
		}
		if !c.Lazy {
			readings[i] = s.all[i].cell.current(c.TTL)
		}
	}
	patience := make(chan struct{})
	defer time.AfterFunc(startPatience, func() { close(patience) }).Stop()
	var needles []needle
	for i, c := range s.all {
		var known Secret
		if r := readings[i]; r != nil {
			if c.Kind == Postgres && c.Database == nil {
				<-r.ready // only the source can say where the database is
			}
			select {
			case <-r.ready:
			case <-patience:
			}
			if r.finished() && r.err == nil && c.Kind == Postgres {
				if d, _, err := c.databaseOf(r.value); err == nil && c.Database == nil {
					c.Database, c.Hosts = d, []Host{d.Host()}
				}
			} else if r.finished() && r.err == nil {
				known = r.value.Secret
			} else if r.finished() {
				c.absent = c.Optional && c.Kind != OAuth // whose login may come at any time
			}
		}
		if c.Kind != AWS {
			c.placeholder = v.issue(&c.Credential, known.Reveal())
		} else if !c.absent {
			needles = append(needles, tripNeedles(c.secretKey, c.Name)...)
		}
		s.index(c)
		if !c.Attach && !c.absent {
			needles = append(needles, tripNeedles(c.placeholder, c.Name)...)
		}
	}
	s.placeholders = newFinder(needles)
	return s
}

func (v *Vault) cell(c Credential) *cell {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := [2]string{c.Name, c.Source.String()}
	if v.cells[key] == nil {
		v.cells[key] = &cell{source: c.Source, kind: c.Kind, isPlaceholder: v.isPlaceholder, done: func(value Value, err error) {
			switch {
			case err == nil && c.Kind == AWS:
				id, secretKey := v.issueKeys(c.Name)
				v.holdKeys(c.Name, value, keys{id: id, secret: secretKey})
			case err == nil && c.Kind == Postgres:
				if d, password, err := c.databaseOf(value); err != nil {
					v.failed(sourceError(&c, err))
				} else if d.distinctive(password.Reveal()) {
					v.hold(held{secret: password, credential: c.Name, whole: true})
				}
			case err == nil && c.Kind == OAuth:
				v.holdTokens(&c, value.account.TokenSet)
			case err == nil && value.Secret.Reveal() == "":
			case err == nil:
				v.hold(held{secret: value.Secret, credential: c.Name})
			case !c.Optional || !errors.Is(err, ErrAbsent):
				v.failed(sourceError(&c, err))
			}
		}}
	}
	return v.cells[key]
}

func (v *Vault) isPlaceholder(s string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.Placeholders())), func(p string) bool {
		return s == p || strings.HasSuffix(s, ending(p, accessRole))
	})
}

// issue returns a credential's placeholder. The token is empty if it has not been read.
func (v *Vault) issue(c *Credential, token string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	old, shape := v.placeholders[c.Name], c.Shape
	if shape == (Shape{}) {
		shape = shapeOf(token)
	}
	unknown := c.Shape == (Shape{}) && token == ""
	if len(old) < 16 || !v.inUse[c.Name] && !unknown && !shape.fits(old) {
		v.placeholders[c.Name] = shape.issue(v.entropy(c.Name))
		v.secrets.Store(nil)
	}
	v.inUse[c.Name] = true
	return v.placeholders[c.Name]
}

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
		if c.cell.forget(); !c.Lazy {
			c.cell.current(c.TTL) // so that the new value is scrubbed before its first use
		}
	}
}

// Env returns the guest's variables, as NAME=PLACEHOLDER.
func (s *Set) Env() []string {
	var env []string
	for _, c := range s.all {
		if c.Env != "" && !c.Attach && !c.absent && c.Kind != Postgres {
			env = append(env, c.Env+"="+c.placeholder)
		}
	}
	return env
}
