package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/swap/secrets"
)

const (
	maxFiles    = 5000
	maxFileSize = 8 << 20
	maxSize     = 64 << 20
)

var (
	// skipped are folders that a program fills. Codex puts its own skills into .system.
	skipped = []string{".git", ".system", ".venv", "__pycache__", "node_modules"}
	// parsed are the kinds of file that an agent reads itself, and may not read with a byte order mark.
	parsed = []string{".md", ".json", ".toml", ".yaml", ".rules"}

	errFull = fmt.Errorf("it and the files after it are past the limit of %d files and %d MiB", maxFiles, maxSize>>20)
)

// copied is what is known of a file that a home has been given.
type copied struct {
	// Stamp changes with the user's file. It is no hash of that, against which a masked password could be guessed.
	Stamp string `json:"stamp"`
	// Sum is the hash of what was written.
	Sum string `json:"sum"`
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:32] }

func (t *transfer) copyFiles() {
	for _, pattern := range t.files {
		dir := path.Dir(pattern)
		matches, _ := fs.Glob(os.DirFS(filepath.Dir(t.source(pattern))), path.Base(pattern)) // the patterns are valid
		for _, match := range matches {
			if !t.walk(path.Join(dir, match), nil) {
				return
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.given.Files)) {
		if t.seen[name] {
			continue
		}
		if t.isAsGiven(name) {
			_ = t.to.RemoveHome(name) // else it stays, as the agent's own
		}
		delete(t.given.Files, name)
	}
}

// walk copies a file or a folder, and reports whether there is room for more. above are the folders that it is in, resolved.
func (t *transfer) walk(name string, above []string) bool {
	resolved, err := t.resolve(t.source(name))
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case err != nil, slices.Contains(skipped, path.Base(name)), slices.Contains(above, resolved):
	case len(t.seen) >= maxFiles || t.size > maxSize:
		err = errFull
	case info.IsDir():
		t.seen[name+"/"] = true
		var entries []fs.DirEntry
		entries, err = os.ReadDir(resolved)
		for _, e := range entries {
			if !t.walk(name+"/"+e.Name(), append(above, resolved)) {
				return false
			}
		}
	case info.Mode().IsRegular():
		t.seen[name], t.size = true, t.size+min(info.Size(), maxFileSize)
		err = t.copyFile(name, resolved, sum(fmt.Append(nil, resolved, info.Size(), info.ModTime().UnixNano())))
	}
	if err != nil {
		t.warn("%s is left out of the workspace: %v", t.label(name), cause(err))
	}
	return !errors.Is(err, errFull)
}

func (t *transfer) copyFile(name, resolved, stamp string) error {
	if t.Shows(filepath.Join(t.Home, name)) {
		return nil
	}
	current, readErr := t.to.ReadHome(name)
	missing := errors.Is(readErr, fs.ErrNotExist)
	if t.given.Files[name].Stamp == stamp && !missing {
		return nil
	}
	if secrets.Likely(path.Base(name)) || secrets.Likely(filepath.Base(resolved)) {
		return errors.New("files of that name hold secrets")
	}
	content, err := t.read(resolved)
	if err == nil {
		content, err = t.withoutSecrets(name, content)
	}
	if err != nil {
		return err
	}
	switch {
	case missing, readErr == nil && sum(current) == t.given.Files[name].Sum:
		if err := t.to.WriteHome(name, content); err != nil {
			return err
		}
	case readErr != nil || !slices.Equal(current, content):
		t.warn("the workspace has its own ~/%s, which is kept; remove it there to get yours at the next start", name)
		return nil
	}
	t.given.Files[name] = copied{stamp, sum(content)}
	return nil
}

func (t *transfer) isAsGiven(name string) bool {
	if !filepath.IsLocal(name) || t.Shows(filepath.Join(t.Home, name)) {
		return false
	}
	current, err := t.to.ReadHome(name)
	return err == nil && sum(current) == t.given.Files[name].Sum
}

func (t *transfer) withoutSecrets(name string, content []byte) ([]byte, error) {
	decoded, err := text.Decode(content)
	if err != nil {
		decoded = string(content)
	}
	switch masked := secrets.Mask(t.Scrub(decoded)); {
	case strings.Contains(decoded, "PRIVATE KEY-----"), err != nil && masked != decoded:
		return nil, errors.New("it holds a secret")
	case masked != decoded:
		t.warn("%s holds what looks like a secret, which is masked in the workspace's copy", t.label(name))
		return []byte(masked), nil
	case slices.Contains(parsed, path.Ext(name)):
		return []byte(decoded), nil
	}
	return content, nil
}

// resolve follows the user's links, but none by which a guest could choose what it is given.
func (t *transfer) resolve(path string) (string, error) {
	switch resolved := hostpath.Real(path); {
	case hostpath.Escapes(path, t.GuestWritten...):
		return "", errors.New("it passes a link that a guest could have made")
	case hostpath.Within(resolved, t.Private...), hostpath.Within(t.Home, resolved):
		return "", errors.New("it leads to where secrets are kept")
	default:
		return resolved, nil
	}
}

func (t *transfer) read(resolved string) ([]byte, error) {
	open := os.OpenFile
	i := slices.IndexFunc(t.GuestWritten, func(dir string) bool { return hostpath.Within(filepath.Dir(resolved), dir) })
	if i >= 0 {
		root, err := os.OpenRoot(t.GuestWritten[i]) // a guest may have put a link on the path since it was resolved
		if err != nil {
			return nil, err
		}
		defer root.Close()
		open, resolved = root.OpenFile, "."+strings.TrimPrefix(resolved, t.GuestWritten[i])
	}
	return home.ReadRegular(open, resolved, maxFileSize)
}

// cause leaves out a path that the warning has named already.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
