package injection

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"verbot/internal/host/home"
	"verbot/internal/trace"
)

const maxEntries = 10_000

// A Ledger is the folder in which a workspace keeps the spans that have been refused or released, so that a conversation
// can go on in a later run. Each has a file, named by the hash of its text.
type Ledger struct {
	Dir string
	// Redact takes secrets out of what is stored.
	Redact func(string) string
}

// An Entry is one such span.
type Entry struct {
	trace.Hit
	Time     time.Time `json:"time"`
	Released bool      `json:"released"`
	// UserMessagesAfter is how many user messages followed the span when it was refused.
	UserMessagesAfter int `json:"later"`
}

func (l Ledger) path(hash string) string { return filepath.Join(l.Dir, hash+".json") }

// load treats an unreadable entry as missing, so its span is refused again.
func (l Ledger) load(hash string) (Entry, bool) {
	entry, found, err := home.Load[Entry](l.path(hash))
	if err != nil {
		return Entry{}, false
	}
	return entry, found
}

func (l Ledger) record(hash string, hit trace.Hit, later int, released bool) error {
	if old, known := l.load(hash); known {
		later = min(later, old.UserMessagesAfter)
		released = released || old.Released
	} else if files, _ := os.ReadDir(l.Dir); len(files) >= maxEntries {
		return fmt.Errorf("%s has %d entries, which is the limit; remove the folder", l.Dir, maxEntries)
	}
	hit.Tool = l.Redact(hit.Tool)
	hit.Passage = l.Redact(hit.Passage)
	return home.Save(l.path(hash), Entry{hit, time.Now().UTC(), released, later})
}

func (l Ledger) hashes() (hashes []string, err error) {
	files, err := os.ReadDir(l.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, f := range files {
		if hash, isEntry := strings.CutSuffix(f.Name(), ".json"); isEntry {
			hashes = append(hashes, hash)
		}
	}
	return hashes, nil
}

// List returns the entries, the oldest first.
func (l Ledger) List() (entries []Entry, err error) {
	hashes, err := l.hashes()
	for _, hash := range hashes {
		if entry, known := l.load(hash); known {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries, err
}

// Release lets a span pass from now on, and reports whether the ledger has it.
func (l Ledger) Release(id string) (found bool, err error) {
	hashes, err := l.hashes()
	hashes = slices.DeleteFunc(hashes, func(hash string) bool {
		return len(id) < idLength || !strings.HasPrefix(hash, strings.ToLower(id))
	})
	if len(hashes) > 1 {
		return true, fmt.Errorf("%s stands for several results; name one in full: %s", id, strings.Join(hashes, ", "))
	}
	if len(hashes) == 0 {
		return false, err
	}
	entry, _, err := home.Load[Entry](l.path(hashes[0]))
	if err != nil {
		return true, err
	}
	entry.Released = true
	return true, home.Save(l.path(hashes[0]), entry)
}
