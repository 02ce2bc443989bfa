package vm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// guard mounts something over each path, the outer ones first. Of two guards on one path, the stricter holds.
func (r *rootFS) guard(guards []Guard) error {
	guards = slices.SortedStableFunc(slices.Values(guards), func(a, b Guard) int {
		return cmp.Or(cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Access, b.Access))
	})
	for _, g := range slices.CompactFunc(guards, func(a, b Guard) bool { return a.Path == b.Path }) {
		if err := r.applyGuard(g); err != nil {
			return fmt.Errorf("guarding %s: %w", g.Path, err)
		}
	}
	return nil
}

func (r *rootFS) applyGuard(g Guard) error {
	target, err := openExact(r.fd, "."+g.Path)
	// What we cannot reach with our capabilities, the guest cannot without. A link on the way has taken
	// the place of a folder that was not pinned.
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	st, err := statusOf(target)
	// The kernel reuses ids: the folder above may have been given that of this guard's lost mount.
	if err != nil || st.isMountRoot && st.mount == r.guarded[g] {
		return err
	}
	var tree int
	switch {
	case g.Access == Pinned:
		tree, err = cloneMount(target, 0)
	case g.Access == ReadOnly:
		tree, err = cloneMount(target, readOnly)
	case st.kind == unix.S_IFDIR:
		tree, err = newFS("tmpfs", readOnly, "mode", "0755")
	default:
		tree, err = clonePath(r.fd, "."+cmp.Or(g.With, emptyFile), readOnly)
	}
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := attachMount(tree, target); err != nil && !errors.Is(err, unix.ENOENT) { // replaced again, and the host will say so
		return err
	}
	st, err = statusOf(tree)
	r.guarded[g] = st.mount
	return err
}
