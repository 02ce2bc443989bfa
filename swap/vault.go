package swap

import (
	"crypto/rand"
	"crypto/sha3"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"verbot/protocols"
)

// A Vault is what one workspace knows of its secrets. It outlives each policy, so that a reload keeps
// placeholders as they are, and a secret that has been replaced is still scrubbed.
type Vault struct {
	onError func(*SourceError)
	seed    *[32]byte // nil if placeholders are random

	mu           sync.Mutex
	placeholders map[string]string // by credential
	inUse        map[string]bool   // the credentials whose placeholders the guest may be holding
	caches       map[cacheKey]*cachedSecret
	known        []KnownSecret
	secrets      atomic.Pointer[finder] // of known, or nil if that has to be made anew
	overflowed   atomic.Bool            // some secret has been pushed out of known

	cookies cookieJar
	state   sync.Map // see State
}

// NewVault returns a vault that keeps the placeholders of an earlier run where they still fit.
// It calls failed when a source cannot be read.
func NewVault(placeholders map[string]string, failed func(*SourceError)) *Vault {
	v := &Vault{onError: failed, placeholders: map[string]string{}, inUse: map[string]bool{}, caches: map[cacheKey]*cachedSecret{}}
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

// A cacheKey has all that decides what a value means. A credential keeps its cached secret across a reload that leaves it the same.
type cacheKey struct {
	name, source string
	kind         *Kind
	database     protocols.Endpoint // zero if only the source says where it is
}

func (v *Vault) cacheFor(c Credential) *cachedSecret {
	key := cacheKey{name: c.Name, source: c.Source.String(), kind: c.Kind}
	if c.Database != nil {
		key.database = c.Database.At
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.caches[key] == nil {
		v.caches[key] = &cachedSecret{
			source: c.Source,
			check:  func(value Value) string { return c.Kind.check(v, value.Secret.Reveal()) },
			onRead: func(value Value, err error) { v.handleRead(&c, value, err) },
		}
	}
	return v.caches[key]
}

// handleRead has the secrets that a source has given scrubbed, or tells the user that it has failed.
func (v *Vault) handleRead(c *Credential, value Value, err error) {
	var secrets []KnownSecret
	if err == nil {
		secrets, err = c.Kind.secrets(v, c, value)
	}
	v.AddSecrets(secrets...)
	expected := c.Optional && errors.Is(err, ErrAbsent)
	if err != nil && !expected {
		v.onError(NewSourceError(c, err))
	}
}

func (v *Vault) isPlaceholder(s string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.Placeholders())), func(p string) bool {
		return s == p || strings.HasSuffix(s, placeholderSuffix(p, accessRole))
	})
}

// IssuePlaceholder returns a credential's placeholder. The token is empty if it has not been read.
func (v *Vault) IssuePlaceholder(c *Credential, token string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	old, shape := v.placeholders[c.Name], c.Shape
	if shape == (Shape{}) {
		shape = shapeOf(token)
	}
	known := c.Shape != (Shape{}) || token != ""
	outgrown := known && !v.inUse[c.Name] && !shape.matches(old)
	if len(old) < 16 || outgrown {
		v.placeholders[c.Name] = shape.issue(v.entropy(c.Name))
		v.secrets.Store(nil)
	}
	v.inUse[c.Name] = true
	return v.placeholders[c.Name]
}

// IssueKeyPair returns the placeholders of a credential that has a key id and a secret key. It keeps those of an earlier
// run if they are valid, and else generates each from its own source of randomness.
func (v *Vault) IssueKeyPair(
	credential string, valid func(id, secret string) bool, generate func(forID, forSecret io.Reader) (id, secret string),
) (id, secret string) {
	second := credential + "/secret-key" // no credential's name has a slash
	v.mu.Lock()
	defer v.mu.Unlock()
	if !valid(v.placeholders[credential], v.placeholders[second]) {
		v.placeholders[credential], v.placeholders[second] = generate(v.entropy(credential), v.entropy(second))
	}
	return v.placeholders[credential], v.placeholders[second]
}

// State returns the vault's one value of type T, which is zero at first. A Kind keeps there what must outlast a reload.
func State[T any](v *Vault) *T {
	key := reflect.TypeFor[T]()
	value, found := v.state.Load(key)
	if !found {
		value, _ = v.state.LoadOrStore(key, new(T))
	}
	return value.(*T)
}
