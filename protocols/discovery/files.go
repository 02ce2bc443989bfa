package discovery

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
)

const (
	maxUsersFile    = 64 << 20 // Claude Code keeps its history among its settings
	maxProjectsFile = 1 << 20
)

// GuestCanWrite reports whether a guest could decide what is in one of the files.
func (f *Finder) GuestCanWrite(paths ...string) bool {
	for _, path := range paths {
		if path, err := filepath.Abs(path); err != nil || hostpath.Through(path, f.Host.Avoid...) {
			return true
		}
	}
	return false
}

// UserFile returns the text of a file that only the user can have written, or "".
func (f *Finder) UserFile(path string) string {
	if hostpath.Exists(path) && f.GuestCanWrite(path) {
		f.Note("%s is left out, since a guest can write to it", f.DisplayPath(path))
		return ""
	}
	return f.read(f.DisplayPath(path), os.OpenFile, path, maxUsersFile)
}

// ProjectFile returns the text of a file below one of the project's folders, or "". It follows no link out of that.
func (f *Finder) ProjectFile(dir, name string) string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "" // there is no project, or no repository
	}
	defer root.Close()
	return f.read("the project's "+name, root.OpenFile, name, maxProjectsFile)
}

func (f *Finder) read(label string, open home.Opener, path string, limit int64) string {
	content, err := home.ReadText(open, path, limit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		f.Note("%s cannot be read: %v", label, err)
	}
	return content
}

// NoteMalformed notes a file that does not parse. A parser's own message may quote a secret.
func (f *Finder) NoteMalformed(label, format string) {
	f.Note("%s is left out, since it is not the %s that was expected", label, format)
}
