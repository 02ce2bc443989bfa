package swap

import (
	"cmp"
	"slices"
)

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

// maxHeld bounds the values kept for scrubbing of a credential whose source keeps minting new ones.
const maxHeld = 16

// Guard keeps a secret that belongs to no credential out of responses and traces.
func (v *Vault) Guard(s Secret) {
	if len(s.Reveal()) >= gramSize {
		v.hold(held{secret: s})
	}
}

// hold has secrets scrubbed from now on.
func (v *Vault) hold(secrets ...held) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range secrets {
		v.holdLocked(h)
	}
}

func (v *Vault) holdLocked(h held) {
	var kin []int
	for i, old := range v.held {
		if old.credential != h.credential || old.role != h.role {
			continue
		}
		if old.secret.Reveal() == h.secret.Reveal() {
			return
		}
		kin = append(kin, i)
	}
	if len(kin) >= maxHeld {
		v.held = slices.Delete(v.held, kin[0], kin[0]+1)
		v.overflowed.Store(true)
	}
	v.held = append(v.held, h)
	v.secrets.Store(nil)
}

// scrubList returns a finder of every secret that the vault holds.
func (v *Vault) scrubList() *finder {
	if f := v.secrets.Load(); f != nil {
		return f
	}
	return v.scrubListWith(nil)
}

// scrubListWith is scrubList with some secrets sure to be in it, however many others are being issued meanwhile.
func (v *Vault) scrubListWith(secrets []held) *finder {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range secrets {
		v.holdLocked(h)
	}
	if f := v.secrets.Load(); f != nil {
		return f
	}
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
