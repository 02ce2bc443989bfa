package policy

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
)

// ErrChanged says that a policy is no longer the one that an edit was made for.
var ErrChanged = errors.New("the policy has changed since it was read, so nothing was saved; look at it again")

// A Document is a policy that is open for editing.
type Document struct {
	Policy *Policy
	// Path is where it is saved. For the built-in policy that is the workspace's file, which does not exist yet.
	Path string
	// Version changes when any of its files does.
	Version string
	// TrustErr is set if a guest may have changed the policy, which then cannot be edited.
	TrustErr error

	loader   Loader
	original []byte
	content  string
	lines    []rawLine
	bom      string
}

// Open reads the policy for editing.
func (l Loader) Open() (*Document, error) {
	p, err := l.Load()
	if err != nil {
		return nil, err
	}
	d := &Document{Policy: p, Path: p.Path, TrustErr: l.Verify(p), loader: l}
	if p.Path == "" {
		_, statements, _ := strings.Cut(builtinRules, "\n")
		d.Path = filepath.Join(l.Dirs.Config, l.Workspace+".rules")
		d.original = []byte("# The policy of workspace " + l.Workspace + ", which began as the built-in one.\n" + statements)
	} else {
		d.original, err = home.ReadRegular(os.OpenFile, p.Path, maxFileSize)
		if err != nil {
			return nil, ErrChanged // it has just been loaded
		}
	}
	// What is edited must be the very text that has been verified.
	d.content, err = text.Decode(d.original)
	if err != nil || p.Path != "" && d.content != p.files[0].content {
		return nil, ErrChanged
	}
	decoded, err := text.EncodingOf(d.original).NewDecoder().String(string(d.original))
	if rest, marked := strings.CutPrefix(decoded, "\ufeff"); marked {
		d.bom, decoded = "\ufeff", rest
	}
	d.lines = splitRawLines(decoded)
	d.Version = sha256Hex(fmt.Sprintf("%q %q %q", d.Path, d.original, p.files))
	return d, err
}

// A Draft is a document after an edit, which the parser has accepted.
type Draft struct {
	Policy *Policy

	document *Document
	data     []byte
	content  string
}

// Draft applies an edit, and saves nothing.
func (d *Document) Draft(e Edit) (*Draft, error) {
	if d.TrustErr != nil {
		return nil, d.TrustErr
	}
	lines, err := e.apply(d.lines)
	if err != nil {
		return nil, err
	}
	whole := []byte(d.bom)
	for _, l := range lines {
		whole = append(append(whole, l.text...), l.ending...)
	}
	next := &Draft{document: d}
	next.data, err = text.EncodingOf(d.original).NewEncoder().Bytes(whole)
	if err != nil {
		return nil, fmt.Errorf("the encoding of %s cannot hold this text; save the file as UTF-8 first", d.Path)
	}
	next.content, err = text.Decode(next.data)
	if err != nil {
		return nil, err
	}
	l := d.loader
	l.Path, l.Text = d.Path, next.content+"\n" // with no text at all, the file itself would be read
	next.Policy, err = l.Load()
	if err != nil {
		return nil, err
	}
	return next, nil
}

// Diff returns the change to the file, as a unified diff with no heading.
func (d *Draft) Diff() string {
	diff := udiff.Unified("", "", withoutPasswords(d.document.content), withoutPasswords(d.content))
	return diff[max(0, strings.Index(diff, "@@")):]
}

// Save replaces the file in one step, unless it has changed. If the file is pinned, it pins the draft's own text,
// and never what is then on the disk.
func (d *Draft) Save() error {
	l, path := d.document.loader, d.document.Path
	old, pinned, err := l.checkPin(policyFile{path, d.document.content})
	if err != nil {
		return err
	}
	if old != nil && d.document.Policy.Path != "" {
		return ErrChanged
	}
	err = d.write()
	if errors.Is(err, ErrChanged) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%s cannot be saved, and stays as it was: %w", path, err)
	}
	if !pinned {
		return nil
	}
	return l.savePin(policyFile{path, d.content})
}

// write keeps the folder open, so that a guest who swaps a symlink in the path cannot make it replace a different file from the
// one that it compared.
func (d *Draft) write() error {
	folder, name := filepath.Split(hostpath.Real(d.document.Path))
	isNew := d.document.Policy.Path == ""
	if isNew {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	} else if err := unix.Access(folder+name, unix.W_OK); errors.Is(err, fs.ErrPermission) {
		return errors.New("it is read-only")
	}
	dir, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	temporary := "." + name + "." + rand.Text()
	f, err := dir.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dir.Remove(temporary) //nolint:errcheck // it is gone once it has been renamed
	defer f.Close()
	if _, err := f.Write(d.data); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if isNew {
		err = dir.Link(temporary, name)
		if errors.Is(err, fs.ErrExist) {
			return ErrChanged
		}
		return err
	}
	info, err := dir.Stat(name)
	if err != nil {
		return ErrChanged
	}
	onDisk, err := home.ReadRegular(dir.OpenFile, name, maxFileSize)
	if err != nil || !bytes.Equal(onDisk, d.document.original) {
		return ErrChanged
	}
	owner := info.Sys().(*syscall.Stat_t)
	_ = f.Chown(int(owner.Uid), int(owner.Gid)) // only root can give a file away
	if err := f.Chmod(info.Mode().Perm()); err != nil {
		return err
	}
	return dir.Rename(temporary, name)
}
