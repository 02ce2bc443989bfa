package setup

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

// guestWrites reports whether a guest could decide what is in one of the files.
func (s *survey) guestWrites(paths ...string) bool {
	for _, path := range paths {
		if path, err := filepath.Abs(path); err != nil || hostpath.Through(path, s.host.Avoid...) {
			return true
		}
	}
	return false
}

// usersFile returns the text of a file that only the user can have written, or "".
func (s *survey) usersFile(path string) string {
	if hostpath.Exists(path) && s.guestWrites(path) {
		s.note("%s is left out, since a guest can write to it", s.label(path))
		return ""
	}
	return s.read(s.label(path), os.OpenFile, path, maxUsersFile)
}

// projectsFile returns the text of a file below one of the project's folders, or "". It follows no link out of that.
func (s *survey) projectsFile(dir, name string) string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "" // there is no project, or no repository
	}
	defer root.Close()
	return s.read("the project's "+name, root.OpenFile, name, maxProjectsFile)
}

func (s *survey) read(label string, open home.Opener, path string, limit int64) string {
	content, err := home.ReadText(open, path, limit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		s.note("%s cannot be read: %v", label, err)
	}
	return content
}

// broken notes a file that does not parse. A parser's own message may quote a secret.
func (s *survey) broken(label, format string) {
	s.note("%s is left out, since it is not the %s that was expected", label, format)
}
