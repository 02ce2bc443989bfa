// Package hostpath reasons about paths on the host, where any symbolic link may have been made by a guest.
package hostpath

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Link is a symbolic link. The folders in its Path are resolved.
type Link struct{ Path, Target string }

// Follow resolves an absolute path, and returns the links that it passed. The path need not exist.
func Follow(path string) (resolved string, links []Link) { return LinkCache(nil).Follow(path) }

// A LinkCache remembers the target of each path that it has read, or "" if the path is not a link. It is for one pass over many
// paths in the same folders. A nil LinkCache remembers nothing.
type LinkCache map[string]string

func (m LinkCache) target(path string) string {
	target, known := m[path]
	if !known {
		target, _ = os.Readlink(path) // what cannot be read as a link is not followed
		if m != nil {
			m[path] = target
		}
	}
	return target
}

// Follow is like the function Follow, but reads each link only once.
func (m LinkCache) Follow(path string) (resolved string, links []Link) {
	const maxLinks = 40
	resolved = "/"
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		if next == resolved {
			continue
		}
		target := m.target(next)
		if target == "" || len(links) >= maxLinks {
			resolved = next
			continue
		}
		links = append(links, Link{next, target})
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, links
}

// Real resolves an absolute path, which need not exist.
func Real(path string) string {
	resolved, _ := Follow(path)
	return resolved
}

// Exists reports whether anything is at a path, even a dangling link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Within reports whether a clean path is one of the folders, or lies below one.
func Within(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, ok := strings.CutPrefix(path, dir)
		return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
	})
}

// Through reports whether a path resolves into one of the folders, or passes a link in one. Whoever can write to those folders then
// controls what it leads to.
func Through(path string, dirs ...string) bool {
	resolved, links := Follow(path)
	return Within(resolved, dirs...) || slices.ContainsFunc(links, func(l Link) bool { return Within(l.Path, dirs...) })
}

// Escapes reports whether a path leads out of the folders by a link inside them.
func Escapes(path string, dirs ...string) bool {
	return Through(path, dirs...) && !Within(Real(path), dirs...)
}
