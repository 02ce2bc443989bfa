package policy

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
)

// A pin is the text of a policy file that a guest could write, as the user last trusted it.
type pin struct {
	Path    string `json:"path"`
	SHA256  string `json:"sha256"`
	Content string `json:"content"` // to show the difference
}

func sha256Hex(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }

// pinPaths returns where a file's pins are stored. It has one under the name that it was given, so that a symlink cannot be
// pointed elsewhere, and one under its real name, so that another name does not bypass the pin.
func (l Loader) pinPaths(f policyFile) []string {
	var paths []string
	for _, name := range slices.Compact([]string{f.path, hostpath.Real(f.path)}) {
		paths = append(paths, filepath.Join(l.Dirs.State, "trust", sha256Hex(name)[:32]+".json"))
	}
	return paths
}

// guestCanWrite reports whether a guest could change a file. It cannot in the config folder, which is hidden even
// where it lies in the project.
func (l Loader) guestCanWrite(p *Policy, f policyFile) bool {
	resolved, links := hostpath.Follow(f.path)
	config := hostpath.Real(l.Dirs.Config)
	return hostpath.Through(f.path, p.Host.Avoid...) && (links != nil || filepath.Dir(resolved) != config || config == l.Project)
}

// checkPin returns the pin that a file no longer matches, and whether it has any.
func (l Loader) checkPin(f policyFile) (old *pin, pinned bool, err error) {
	for _, path := range l.pinPaths(f) {
		pin, found, err := home.Load[pin](path)
		if err != nil {
			return nil, true, err
		}
		pinned = pinned || found
		if found && pin.SHA256 != sha256Hex(f.content) {
			return &pin, true, nil
		}
	}
	return nil, pinned, nil
}

func (l Loader) savePin(f policyFile) error {
	for _, path := range l.pinPaths(f) {
		if err := home.Save(path, pin{f.path, sha256Hex(f.content), f.content}); err != nil {
			return err
		}
	}
	return nil
}

// Verify refuses a policy that has a pinned file which has changed.
func (l Loader) Verify(p *Policy) error {
	for _, f := range p.files {
		for _, path := range l.pinPaths(f) {
			p.stamps[path] = stampOf(path)
		}
		old, _, err := l.checkPin(f)
		if err != nil {
			return err
		}
		if old != nil {
			return fmt.Errorf("%s has changed since it was trusted, and a guest could have changed it; "+
				"to see how and accept it, run: verbot trust %s",
				f.path, text.ShellQuote(p.Path))
		}
	}
	for _, path := range p.SourceFiles() {
		if err := p.Host.Seals.CheckPath(path); err != nil {
			p.stamps[p.Host.Seals.Dir] = stampOf(p.Host.Seals.Dir) // so that accepting it brings a reload
			return fmt.Errorf("%w; remove it, or if it is yours, run: verbot trust %s", err, text.ShellQuote(p.Path))
		}
	}
	return nil
}

// pinMissing pins as empty each file that the policy looked for and did not find, and that the running guest could create.
func (l Loader) pinMissing(p *Policy) error {
	for path, s := range p.stamps {
		f := policyFile{path: path}
		if s != (fileStamp{}) || l.NoGuest || !l.guestCanWrite(p, f) {
			continue
		}
		if err := l.pinIfNew(f); err != nil {
			return err
		}
	}
	return nil
}

func (l Loader) pinIfNew(f policyFile) error {
	if _, pinned, err := l.checkPin(f); err != nil || pinned {
		return err
	}
	return l.savePin(f)
}

// PinNew pins those of a verified policy's files that the guest could write, and that have no pin yet.
func (l Loader) PinNew(p *Policy) error {
	for _, f := range p.files {
		if l.NoGuest || !l.guestCanWrite(p, f) {
			continue
		}
		if err := l.pinIfNew(f); err != nil {
			return err
		}
		for _, path := range l.pinPaths(f) {
			p.stamps[path] = stampOf(path)
		}
	}
	return nil
}

// TrustDiff returns a diff, safe to print, of what trusting a policy would accept, and a function that accepts it. That pins
// exactly the text that the diff shows.
func (l Loader) TrustDiff(p *Policy) (diff string, accept func() error, err error) {
	var out strings.Builder
	var changed []policyFile
	for _, f := range p.files {
		old, pinned, err := l.checkPin(f)
		if err != nil {
			return "", nil, err
		}
		if old == nil && (pinned || !l.guestCanWrite(p, f)) {
			continue
		}
		if old == nil {
			old = &pin{}
		}
		changed = append(changed, f)
		for line := range strings.Lines(udiff.Unified(f.path+" (trusted)", f.path, old.Content, f.content)) {
			out.WriteString(text.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", " ")) + "\n")
		}
	}
	replaced := map[string]fs.FileInfo{}
	for _, path := range p.SourceFiles() {
		if info, err := os.Stat(path); err == nil && p.Host.Seals.Check(path, info) != nil {
			replaced[path] = info
			fmt.Fprintf(&out, "%s gives a credential, and is a new file of %s, which a guest could have written\n",
				text.Printable(path), info.ModTime().Format(time.DateTime))
		}
	}
	accept = func() error {
		for path, info := range replaced {
			if err := p.Host.Seals.Accept(path, info); err != nil {
				return err
			}
		}
		for _, f := range changed {
			if err := l.savePin(f); err != nil {
				return err
			}
		}
		return nil
	}
	return out.String(), accept, nil
}
