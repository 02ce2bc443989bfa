package oauth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/zalando/go-keyring"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/swap"
)

const (
	keyringService = "verbot"
	keyringTimeout = 30 * time.Second // long enough to unlock it
)

// A Store keeps named records: in the keyring where there is one, or else in files that only the user can read.
type Store struct{ dir string }

// NewStore returns the store in verbot's state folder, which no guest sees.
func NewStore(state string) Store { return Store{filepath.Join(state, "logins")} }

// Login returns the record of that name, which need not exist yet.
func (s Store) Login(name string) Login { return s.LoginIn(name, recordFile(s.path(name, ".json"))) }

// LoginIn returns a record that lies elsewhere, such as in an agent's own file. The name is that of its lock.
func (s Store) LoginIn(name string, b Backend) Login { return Login{s.path(name, ".lock"), b} }

func (s Store) path(name, ext string) string { return filepath.Join(s.dir, url.PathEscape(name)+ext) }

// Names lists the records, in order.
func (s Store) Names() ([]string, error) {
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, f := range files {
		if base, ok := strings.CutSuffix(f.Name(), ".json"); ok {
			if name, err := url.PathUnescape(base); err == nil {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// A recordFile is the path of a file that holds a record, or names the keyring entry that does. Only the file says which, so a
// process that cannot reach the keyring never mistakes an older copy for the current one.
type recordFile string

type recordFileContent struct {
	Keyring string        `json:"keyring,omitempty"`
	Tokens  *storedTokens `json:"tokens,omitempty"`
}

// storedTokens is a Record as it is stored.
type storedTokens struct {
	Access  string            `json:"access,omitempty"`
	Refresh string            `json:"refresh,omitempty"`
	Expires time.Time         `json:"expires,omitzero"`
	Extra   map[string]string `json:"extra,omitempty"`
}

func tokensOf(r Record) *storedTokens {
	return &storedTokens{r.Access.Reveal(), r.Refresh.Reveal(), r.Expires, r.Extra}
}

func (s recordFile) Load(ctx context.Context) (Record, error) {
	file, _, err := home.Load[recordFileContent](string(s))
	if err != nil {
		return Record{}, err
	}
	t := file.Tokens
	if file.Keyring != "" {
		data, err := callKeyring(ctx, func() (string, error) { return keyring.Get(keyringService, file.Keyring) })
		switch {
		case errors.Is(err, keyring.ErrNotFound):
		case err != nil:
			return Record{}, fmt.Errorf("the login is in the keyring, which cannot be opened: %w", err)
		case json.Unmarshal([]byte(data), &t) != nil:
			return Record{}, fmt.Errorf("the keyring's entry %s is damaged", file.Keyring)
		}
	}
	if t == nil {
		return Record{}, nil
	}
	return Record{swap.NewSecret(t.Access), swap.NewSecret(t.Refresh), t.Expires, t.Extra}, nil
}

func (s recordFile) Save(ctx context.Context, r Record) error {
	old, _, _ := home.Load[recordFileContent](string(s)) // a damaged file is replaced
	if r.IsZero() {
		return s.remove(ctx, old)
	}
	t := tokensOf(r)
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	entry := old.Keyring
	if entry == "" {
		// Use a new name, so that a write which has timed out cannot later overwrite a newer one.
		entry = "login:" + strings.TrimSuffix(filepath.Base(string(s)), ".json") + ":" + rand.Text()[:8]
	}
	_, err = callKeyring(ctx, func() (string, error) { return "", keyring.Set(keyringService, entry, string(data)) })
	switch {
	case err != nil: // there is none, it is locked, or the record is too long for it
		err = s.write(recordFileContent{Tokens: t})
		if err == nil && old.Keyring != "" {
			_ = deleteFromKeyring(ctx, old.Keyring) // nothing names it any longer
		}
	case entry != old.Keyring:
		if err = s.write(recordFileContent{Keyring: entry}); err != nil {
			_ = deleteFromKeyring(ctx, entry) // nothing names it
		}
	}
	return err
}

// write syncs the file, since a power cut would otherwise bring back a spent token.
func (s recordFile) write(file recordFileContent) error {
	if err := home.Save(string(s), file); err != nil {
		return err
	}
	for _, path := range []string{string(s), filepath.Dir(string(s))} {
		if f, err := os.Open(path); err == nil {
			_ = f.Sync() // not every file system can
			f.Close()
		}
	}
	return nil
}

func (s recordFile) remove(ctx context.Context, old recordFileContent) error {
	if old.Keyring != "" {
		if err := deleteFromKeyring(ctx, old.Keyring); err != nil {
			return fmt.Errorf("the login is in the keyring, which cannot be opened: %w", err)
		}
	}
	if err := os.Remove(string(s)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func deleteFromKeyring(ctx context.Context, entry string) error {
	_, err := callKeyring(ctx, func() (string, error) { return "", keyring.Delete(keyringService, entry) })
	if errors.Is(err, keyring.ErrNotFound) {
		return nil
	}
	return err
}

// callKeyring runs a keyring call with a timeout, since it may wait for ever on a prompt that nobody sees.
func callKeyring(ctx context.Context, call func() (string, error)) (string, error) {
	// Without a session bus the library would start one, and leave it running.
	if runtime.GOOS == "linux" && os.Getenv("DBUS_SESSION_BUS_ADDRESS") == "" &&
		!hostpath.Exists(fmt.Sprintf("/run/user/%d/bus", os.Getuid())) {
		return "", errors.New("this session has no D-Bus")
	}
	ctx, cancel := context.WithTimeout(ctx, keyringTimeout)
	defer cancel()
	type result struct {
		value string
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return "", fmt.Errorf("it did not answer: %w", ctx.Err())
	}
}
