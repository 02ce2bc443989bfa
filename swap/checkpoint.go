package swap

import "maps"

// Checkpoint returns a function that undoes the Loads from now on, for a policy that is not applied after all.
// The secrets that they have read are still scrubbed.
func (v *Vault) Checkpoint() (undo func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	placeholders, inUse, caches := maps.Clone(v.placeholders), maps.Clone(v.inUse), maps.Clone(v.caches)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.placeholders, v.inUse, v.caches = placeholders, inUse, caches
		v.secrets.Store(nil)
	}
}
