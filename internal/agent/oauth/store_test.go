package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zalando/go-keyring"

	"verbot/internal/host/home"
	"verbot/swap"
)

var errNoKeyring = errors.New("no keyring")

func TestMain(m *testing.M) {
	keyring.MockInitWithError(errNoKeyring) // and never the user's own
	m.Run()
}

func withKeyring(t *testing.T) {
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unused")
	keyring.MockInit()
	t.Cleanup(func() { keyring.MockInitWithError(errNoKeyring) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func wantRefresh(t *testing.T, l Login, want string) {
	t.Helper()
	if r, err := l.Load(t.Context()); err != nil || r.Refresh.Reveal() != want {
		t.Fatalf("the stored refresh token is %q (%v), want %q", r.Refresh.Reveal(), err, want)
	}
}

func TestStoredFormats(t *testing.T) {
	withKeyring(t)
	var sample struct {
		Data struct{ Tokens json.RawMessage }
	}
	data, err := os.ReadFile("../../../testdata/formats/login-v1.json")
	must(t, errors.Join(err, json.Unmarshal(data, &sample)))
	must(t, keyring.Set("verbot", "login:sample:QM3XT7PL", string(sample.Data.Tokens)))
	for _, file := range []string{"login-v1.json", "login-keyring-v1.json"} {
		state := t.TempDir()
		data, err := os.ReadFile("../../../testdata/formats/" + file)
		must(t, errors.Join(err, home.WriteFile(state+"/logins/mcp+issues+1709c89468dd9b33.json", data)))
		s := Server{Name: "issues", URL: "https://mcp.example.com/mcp", Store: NewStore(state)}
		if v, err := s.Read(t.Context()); err != nil || v.Secret.Reveal() != "sample-access-token" {
			t.Errorf("%s: %q, %v", file, v.Secret.Reveal(), err)
		}
		wantRefresh(t, s.login(), "sample-refresh-token")
	}
}

func TestStoredTokensOfAnOAuthCredential(t *testing.T) {
	store := NewStore(t.TempDir())
	data, err := os.ReadFile("../../../testdata/formats/login-oauth-v1.json")
	must(t, errors.Join(err, home.WriteFile(store.path("app", ".json"), data)))
	got, err := store.InFile("app").TokenStore().Load(t.Context())
	must(t, err)
	if got.Access.Reveal() != "sample-access-token" || got.ID.Reveal() != "sample-id-token" || got.Key.Reveal() != "sample-api-key" ||
		got.Scope != "read write" || got.Notes["plan"] != "team" || got.RefreshExpires.Year() != 2127 {
		t.Errorf("got %+v", got)
	}
}

func TestKeyringOrPrivateFile(t *testing.T) {
	store := NewStore(t.TempDir())
	login, path := store.Login("../a"), store.path("../a", ".json")
	saveIn := func(token string, inFile bool) {
		t.Helper()
		must(t, login.Replace(t.Context(), Record{Refresh: swap.NewSecret(token)}))
		wantRefresh(t, login, token)
		data, _ := os.ReadFile(path)
		info, _ := os.Stat(path)
		if info.Mode() != 0o600 || strings.Contains(string(data), token) != inFile {
			t.Fatalf("mode %v: %s", info.Mode(), data)
		}
	}
	saveIn("first", true)
	withKeyring(t)
	saveIn("second", false)
	keyring.MockInitWithError(errNoKeyring)
	_, err := login.Load(t.Context())
	wantError(t, err, "in the keyring, which cannot be opened")
	saveIn("third", true)
	if names, _ := store.Names(); len(names) != 1 || names[0] != "../a" {
		t.Errorf("names: %q", names)
	}

	must(t, os.WriteFile(path, []byte("{"), 0o600))
	_, err = login.Load(t.Context())
	wantError(t, err, "damaged")
	saveIn("fourth", true)
	must(t, login.Replace(t.Context(), Record{}))
	wantRefresh(t, login, "")
}

func TestUpdatesTakeTurns(t *testing.T) {
	store := NewStore(t.TempDir())
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			store.Login("a").Update(t.Context(), func(_ context.Context, r *Record) error {
				r.Refresh = swap.NewSecret(r.Refresh.Reveal() + "x")
				return nil
			})
		})
	}
	all.Wait()
	wantRefresh(t, store.Login("a"), "xxxxxxxx")
}

type fullDisk struct {
	Backend
	full *atomic.Bool
}

func (d fullDisk) Save(ctx context.Context, r Record) error {
	if d.full.Load() {
		return errors.New("no space")
	}
	return d.Backend.Save(ctx, r)
}

func TestFailedSaveLosesNothing(t *testing.T) {
	store := NewStore(t.TempDir())
	disk := fullDisk{store.Login("a").backend, new(atomic.Bool)}
	disk.full.Store(true)
	_, err := store.LoginIn("a", disk).Update(t.Context(), func(_ context.Context, r *Record) error {
		r.Refresh = swap.NewSecret("the only one")
		return nil
	})
	wantError(t, err, "cannot be saved")
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = store.Login("a").Update(soon, func(context.Context, *Record) error { return errors.New("it saw the spent token") })
	wantError(t, err, "still renewing or saving")
	if WaitForUpdates(0) {
		t.Error("settled with a token unsaved")
	}
	disk.full.Store(false)
	if !WaitForUpdates(time.Minute) {
		t.Fatal("it was never saved")
	}
	wantRefresh(t, store.Login("a"), "the only one")
}
