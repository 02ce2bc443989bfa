package swap

import (
	"cmp"
	"slices"
)

// A KnownSecret is a real secret, and the credential that it belongs to.
type KnownSecret struct {
	Secret     Secret
	Credential string
	// Placeholder replaces it in a response. When empty, that is the credential's placeholder.
	Placeholder string
	// WholeOnly says that parts of it are no secret, and may be shared with others.
	WholeOnly bool
	// Role keeps the values of one kind from pushing out those of another.
	Role string
}

// maxKnownSecrets bounds the values kept for scrubbing of a credential whose source keeps minting new ones.
const maxKnownSecrets = 16

// AlwaysScrub keeps a secret that belongs to no credential out of responses and traces.
func (v *Vault) AlwaysScrub(s Secret) {
	if len(s.Reveal()) >= MinSecretLength {
		v.AddSecrets(KnownSecret{Secret: s})
	}
}

// AddSecrets has secrets scrubbed from now on.
func (v *Vault) AddSecrets(secrets ...KnownSecret) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range secrets {
		v.addLocked(h)
	}
}

func (v *Vault) addLocked(h KnownSecret) {
	var sameRole []int
	for i, old := range v.known {
		if old.Credential != h.Credential || old.Role != h.Role {
			continue
		}
		if old.Secret.Reveal() == h.Secret.Reveal() {
			return
		}
		sameRole = append(sameRole, i)
	}
	if len(sameRole) >= maxKnownSecrets {
		v.known = slices.Delete(v.known, sameRole[0], sameRole[0]+1)
		v.overflowed.Store(true)
	}
	v.known = append(v.known, h)
	v.secrets.Store(nil)
}

// secretFinder returns a finder of every secret that the vault holds.
func (v *Vault) secretFinder() *finder {
	if f := v.secrets.Load(); f != nil {
		return f
	}
	return v.secretFinderWith(nil)
}

// secretFinderWith is secretFinder with some secrets sure to be in it, however many others are being issued meanwhile.
func (v *Vault) secretFinderWith(secrets []KnownSecret) *finder {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range secrets {
		v.addLocked(h)
	}
	if f := v.secrets.Load(); f != nil {
		return f
	}
	var patterns []pattern
	for _, h := range v.known {
		placeholder := cmp.Or(h.Placeholder, v.placeholders[h.Credential], MaskOf(h.Secret))
		makePatterns := secretPatterns
		if h.WholeOnly {
			makePatterns = patternsOf
		}
		patterns = append(patterns, makePatterns(h.Secret.Reveal(), placeholder, h.Credential)...)
	}
	f := newFinder(patterns)
	v.secrets.Store(f)
	return f
}

// MaskOf returns a mask of a secret's length.
func MaskOf(s Secret) string { return padOrCut(mask, len(s.Reveal()), '*') }
