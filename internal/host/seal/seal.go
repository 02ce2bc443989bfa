// Package seal tells whether a guest could have supplied a file that the host reads a credential from.
//
// A mount hides such a file from the guest, but only the very file that was there: when the host removes or replaces it, the
// guest can put its own in that place. So a workspace notes which file it has hidden, and any other is refused until the user accepts it.
// That holds for a file that the host has renamed into place, too: the guest may have written it, or still have it open.
package seal

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"verbot/internal/host/home"
)

// A Store is a folder of seals, out of every guest's reach. The zero Store has none.
type Store struct{ Dir string }

// A record is a seal as it is stored.
type record struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
	// Created is Seal.created, for the workspace that ends last, or that starts after one was killed.
	Created []string `json:"made,omitempty"`
}

func inodeOf(file fs.FileInfo) uint64 { return file.Sys().(*syscall.Stat_t).Ino }

func prefixOf(path string) string { return fmt.Sprintf("%.16x.", sha256.Sum256([]byte(path))) }

// recordPaths returns where the seals of a path are kept: there is one for each workspace.
func (s Store) recordPaths(path string) (found []string) {
	entries, _ := os.ReadDir(s.Dir) // there is no such folder before the first seal
	prefix := prefixOf(path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), ".json") {
			found = append(found, filepath.Join(s.Dir, entry.Name()))
		}
	}
	return found
}

// A BrokenError says that a file is not the one that was hidden from a guest.
type BrokenError struct{ Path string }

func (e *BrokenError) Error() string {
	return e.Path + " was replaced while a guest could write to its folder"
}

// Check returns a *BrokenError if a path is sealed, and has led to another file.
func (s Store) Check(path string, file fs.FileInfo) error {
	for _, name := range s.recordPaths(path) {
		sealed, found, err := home.Load[record](name)
		if err != nil {
			return err
		}
		if found && sealed.Inode != inodeOf(file) {
			return &BrokenError{path}
		}
	}
	return nil
}

// CheckPath is Check for the file that is at a path now. A missing file passes.
func (s Store) CheckPath(path string) error {
	file, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // whoever reads it reports that
	}
	return s.Check(path, file)
}

// Accept seals a file in place of the one that was at its path.
func (s Store) Accept(path string, file fs.FileInfo) error {
	for _, name := range s.recordPaths(path) {
		if err := home.Save(name, record{Path: path, Inode: inodeOf(file)}); err != nil {
			return err
		}
	}
	return nil
}

// A Seal records which file one running workspace has hidden at a path.
type Seal struct {
	store                      Store
	path, resolved, recordPath string
	// file is held open so that its inode's number is not given to another.
	file *os.File
	// created are the empty file and the folders that were made for a missing file, the innermost last.
	created []string
}

// Place seals the file at a path, which leads to resolved. If there is none, it makes an empty one, which a mount can hide and
// the user can fill. It returns nil for what is no regular file.
func (s Store) Place(workspace, path, resolved string) (*Seal, error) {
	seal := &Seal{store: s, path: path, resolved: resolved, recordPath: filepath.Join(s.Dir, prefixOf(path)+workspace+".json")}
	seal.makeEmpty(resolved)
	info, err := os.Stat(resolved)
	switch {
	case err != nil: // verbot could not make it, and a seal with no inode refuses whatever appears
		return seal, home.Save(seal.recordPath, record{Path: path})
	case !info.Mode().IsRegular():
		return nil, nil
	case slices.Contains(seal.created, resolved):
		err = s.Accept(path, info) // a workspace that was killed may have left the seal of an earlier file
	default:
		seal.created = s.createdByOthers(path, info)
		err = s.Check(path, info)
	}
	if err != nil {
		return nil, err
	}
	seal.file, _ = os.OpenFile(resolved, os.O_RDONLY|syscall.O_NONBLOCK, 0) // one that cannot be read gives no credential
	return seal, home.Save(seal.recordPath, record{path, inodeOf(info), seal.created})
}

// createdByOthers returns the paths that another workspace has created, if file is its empty stub.
func (s Store) createdByOthers(path string, file fs.FileInfo) []string {
	for _, name := range s.recordPaths(path) {
		sealed, _, _ := home.Load[record](name) // Check reports one that is damaged
		if sealed.Created != nil && sealed.Inode == inodeOf(file) && file.Size() == 0 {
			return sealed.Created
		}
	}
	return nil
}

// IsStub reports whether verbot has created the file, because there was none.
func (s *Seal) IsStub() bool { return slices.Contains(s.created, s.resolved) }

// Resolved returns where the sealed path led when it was sealed.
func (s *Seal) Resolved() string { return s.resolved }

// makeEmpty makes a missing file and its folders.
func (s *Seal) makeEmpty(path string) {
	var missing []string
	for current := path; ; current = filepath.Dir(current) {
		if _, err := os.Lstat(current); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append([]string{current}, missing...)
	}
	for _, current := range missing {
		if create(current, current == path) != nil {
			return
		}
		s.created = append(s.created, current)
	}
}

func create(path string, isFile bool) error {
	if !isFile {
		return os.Mkdir(path, 0o755)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// Remove removes an intact seal, and its empty stub. The guest must have ended. A broken seal stays, and is returned as the error.
func (s *Seal) Remove() error {
	defer s.file.Close()
	if err := s.store.CheckPath(s.path); err != nil {
		return err
	}
	if err := os.Remove(s.recordPath); err != nil {
		return err
	}
	if s.store.recordPaths(s.path) != nil {
		return nil // another workspace still hides the file
	}
	for _, path := range slices.Backward(s.created) {
		info, err := os.Lstat(path)
		if err == nil && (info.IsDir() || info.Size() == 0) {
			_ = os.Remove(path) // a folder that has been filled stays
		}
	}
	return nil
}
