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
	// skippedFolders are folders that a program fills. Codex puts its own skills into .system.
	skippedFolders = []string{".git", ".system", ".venv", "__pycache__", "node_modules"}
	// textExtensions are the kinds of file that an agent reads itself, and may not read with a byte order mark.
	textExtensions = []string{".md", ".json", ".toml", ".yaml", ".rules"}

	errTooManyFiles = fmt.Errorf("it and the files after it are past the limit of %d files and %d MiB", maxFiles, maxSize>>20)
)

// A copiedFile records a file that was copied into a home.
type copiedFile struct {
	// Stamp changes when the user's file does. It is not a hash of the content, against which a masked password could be guessed.
	Stamp string `json:"stamp"`
	// Sum is the hash of what was written.
	Sum string `json:"sum"`
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data))[:32] }

func (t *settingsCopier) copyFiles() {
	for _, pattern := range t.files {
		dir := path.Dir(pattern)
		matches, _ := fs.Glob(os.DirFS(filepath.Dir(t.hostPath(pattern))), path.Base(pattern)) // the patterns are valid
		for _, match := range matches {
			if !t.copyTree(path.Join(dir, match), nil) {
				return
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.record.Files)) {
		if t.seen[name] {
			continue
		}
		if t.isUnchangedCopy(name) {
			_ = t.guestHome.RemoveHome(name) // else it stays, as the agent's own
		}
		delete(t.record.Files, name)
	}
}

// copyTree copies a file or a folder, and reports whether the limits allow more. above are its parent folders, resolved.
func (t *settingsCopier) copyTree(name string, above []string) bool {
	resolved, err := t.resolve(t.hostPath(name))
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case err != nil, slices.Contains(skippedFolders, path.Base(name)), slices.Contains(above, resolved):
	case len(t.seen) >= maxFiles || t.size > maxSize:
		err = errTooManyFiles
	case info.IsDir():
		t.seen[name+"/"] = true
		var entries []fs.DirEntry
		entries, err = os.ReadDir(resolved)
		for _, e := range entries {
			if !t.copyTree(name+"/"+e.Name(), append(above, resolved)) {
				return false
			}
		}
	case info.Mode().IsRegular():
		t.seen[name] = true
		t.size += min(info.Size(), maxFileSize)
		err = t.copyFile(name, resolved, hashOf(fmt.Append(nil, resolved, info.Size(), info.ModTime().UnixNano())))
	}
	if err != nil {
		t.warn("%s is left out of the workspace: %v", t.label(name), withoutPath(err))
	}
	return !errors.Is(err, errTooManyFiles)
}

func (t *settingsCopier) copyFile(name, resolved, stamp string) error {
	if t.Exposes(filepath.Join(t.Home, name)) {
		return nil
	}
	current, readErr := t.guestHome.ReadHome(name)
	missing := errors.Is(readErr, fs.ErrNotExist)
	if t.record.Files[name].Stamp == stamp && !missing {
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
	case missing, readErr == nil && hashOf(current) == t.record.Files[name].Sum:
		if err := t.guestHome.WriteHome(name, content); err != nil {
			return err
		}
	case readErr != nil || !slices.Equal(current, content):
		t.warn("the workspace has its own ~/%s, which is kept; remove it there to get yours at the next start", name)
		return nil
	}
	t.record.Files[name] = copiedFile{stamp, hashOf(content)}
	return nil
}

func (t *settingsCopier) isUnchangedCopy(name string) bool {
	if !filepath.IsLocal(name) || t.Exposes(filepath.Join(t.Home, name)) {
		return false
	}
	current, err := t.guestHome.ReadHome(name)
	return err == nil && hashOf(current) == t.record.Files[name].Sum
}

func (t *settingsCopier) withoutSecrets(name string, content []byte) ([]byte, error) {
	decoded, err := text.Decode(content)
	if err != nil {
		decoded = string(content)
	}
	masked := secrets.Mask(t.Scrub(decoded))
	switch {
	case strings.Contains(decoded, "PRIVATE KEY-----"), err != nil && masked != decoded:
		return nil, errors.New("it holds a secret")
	case masked != decoded:
		t.warn("%s holds what looks like a secret, which is masked in the workspace's copy", t.label(name))
		return []byte(masked), nil
	case slices.Contains(textExtensions, path.Ext(name)):
		return []byte(decoded), nil
	}
	return content, nil
}

// resolve follows the user's links, but refuses any by which a guest could choose which file is copied.
func (t *settingsCopier) resolve(path string) (string, error) {
	resolved := hostpath.Real(path)
	switch {
	case hostpath.Escapes(path, t.GuestWritable...):
		return "", errors.New("it passes a link that a guest could have made")
	case hostpath.Within(resolved, t.Private...), hostpath.Within(t.Home, resolved):
		return "", errors.New("it leads to where secrets are kept")
	default:
		return resolved, nil
	}
}

func (t *settingsCopier) read(resolved string) ([]byte, error) {
	open := os.OpenFile
	i := slices.IndexFunc(t.GuestWritable, func(dir string) bool { return hostpath.Within(filepath.Dir(resolved), dir) })
	if i >= 0 {
		root, err := os.OpenRoot(t.GuestWritable[i]) // a guest may have put a link on the path since it was resolved
		if err != nil {
			return nil, err
		}
		defer root.Close()
		open = root.OpenFile
		resolved = "." + strings.TrimPrefix(resolved, t.GuestWritable[i])
	}
	return home.ReadRegular(open, resolved, maxFileSize)
}

// withoutPath leaves out a path that the warning has named already.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
