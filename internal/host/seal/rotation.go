package seal

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"verbot/internal/host/home"
)

// A change is something that has happened at a sealed path.
type change uint8

const (
	written change = iota
	renamedOnto
	// lost stands for a removal, and for changes that could not be followed.
	lost
)

// A state says what the changes so far tell of the file at a sealed path.
type state uint8

const (
	// hidden is a file that the guest can neither write nor replace, so the next change is the host's.
	hidden state = iota
	// rotated is a file that the host has renamed onto the hidden one, and that nobody has touched since.
	rotated
	// tampered is a rotated file that has changed before it was hidden.
	tampered
	// missing is a file that has been removed, so that anyone can make the next.
	missing
)

func (s state) after(c change) state {
	switch {
	case s == hidden && c == renamedOnto:
		return rotated
	case s == hidden && c == lost:
		return missing
	case s == rotated:
		return tampered
	}
	return s
}

// FollowRotations calls hide, which must hide the files anew. It then moves each seal to the file that the host has renamed
// into place, if that did not change while the guest could reach it.
func FollowRotations(seals []*Seal, hide func()) {
	before := make([]state, len(seals))
	for i, seal := range seals {
		seal.readChanges()
		before[i] = seal.state
	}
	hide()
	for i, seal := range seals {
		if before[i] != hidden {
			seal.settle()
		}
	}
}

// readChanges reports whether there were any.
func (s *Seal) readChanges() bool {
	changes := s.changes.drain()
	for _, c := range changes {
		s.state = s.state.after(c)
	}
	return changes != nil
}

// settle is called when whatever has taken the sealed file's place has been hidden. If a record cannot be saved, the file stays refused.
func (s *Seal) settle() {
	file, err := os.Lstat(s.resolved)
	if s.readChanges() && s.state != tampered {
		return
	}
	isFile := err == nil && file.Mode().IsRegular()
	switch {
	case s.state == tampered:
		_ = home.Save(s.record, record{Path: s.path}) // another workspace may have taken it for rotated
	case s.state == rotated && isFile && file.Sys().(*syscall.Stat_t).Nlink == 1: // the guest could write by another name
		s.moveTo(file)
	}
	s.state = missing
	if isFile && s.store.Check(s.path, file) == nil { // as it is after verbot trust, too
		s.state = hidden
		s.holdOpen()
	}
}

// moveTo changes the records that name the old file, which leaves out those of workspaces that have found tampering.
func (s *Seal) moveTo(file fs.FileInfo) {
	old, err := s.file.Stat()
	if err != nil {
		return
	}
	for _, name := range s.store.records(s.path) {
		if sealed, _, _ := home.Load[record](name); sealed.Inode == inodeOf(old) {
			_ = home.Save(name, record{Path: s.path, Inode: inodeOf(file)})
		}
	}
}

// Await is Check, but gives a running workspace the time to follow a rotation that has only just happened.
func (s Store) Await(path string, file fs.FileInfo) error {
	const tries, pause = 20, 50 * time.Millisecond
	err := s.Check(path, file)
	for try := 0; err != nil && try < tries; try++ {
		time.Sleep(pause)
		err = s.Check(path, file)
	}
	return err
}

// AwaitPath is Await for whatever is at a path now.
func (s Store) AwaitPath(path string) error { return atPath(path, s.Await) }
