package agentlogin

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostcmd"
	"verbot/swap"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestARefreshKeepsTheRestOfALinkedFileAndBreaksAStaleLock(t *testing.T) {
	dir, target := t.TempDir(), filepath.Join(t.TempDir(), "login.json")
	t.Setenv(claude.FolderVariable, dir)
	const saved = "\ufeff{\r\n" + `"mcpOAuth":{"a":"private"},"claudeAiOauth":{"accessToken":"old","refreshToken":"spent",` +
		`"n":12345678901234567890,"subscriptionType":"max"}}`
	stale, long := filepath.Join(dir, claude.refreshLock), time.Now().Add(-time.Hour)
	must(t, os.WriteFile(target, []byte(saved), 0o600), os.Symlink(target, claude.HostFile()), os.Mkdir(stale, 0o700),
		os.Chtimes(stale, long, long))
	store := claude.Store(oauth.NewStore(t.TempDir()), &hostcmd.Runner{})
	must(t, store.Update(t.Context(), func(s *swap.TokenSet) {
		s.Access, s.Refresh, s.Expires = swap.NewSecret("new"), swap.NewSecret("next"), time.UnixMilli(1500)
	}))
	got, err := os.ReadFile(target)
	const want = `{"claudeAiOauth":{"accessToken":"new","expiresAt":1500,"n":12345678901234567890,"refreshToken":"next",` +
		`"subscriptionType":"max"},"mcpOAuth":{"a":"private"}}`
	must(t, err)
	if string(got) != want {
		t.Errorf("got %s", got)
	}
	tokens, err := store.Load(t.Context())
	must(t, err)
	if strings.Contains(string(claude.GuestFile(tokens)), "private") {
		t.Errorf("the guest would get %s", claude.GuestFile(tokens))
	}
}

func TestCodexMayHaveAKeyAlone(t *testing.T) {
	t.Setenv(codex.FolderVariable, t.TempDir())
	store := codex.Store(oauth.NewStore(t.TempDir()), &hostcmd.Runner{})
	if _, err := store.Load(t.Context()); !errors.Is(err, swap.ErrAbsent) {
		t.Errorf("with no file: %v", err)
	}
	must(t, os.WriteFile(codex.HostFile(), []byte(`{"auth_mode":"apikey","OPENAI_API_KEY":"key","tokens":null}`), 0o600))
	tokens, err := store.Load(t.Context())
	must(t, err)
	if string(codex.GuestFile(tokens)) != `{"OPENAI_API_KEY":"key","auth_mode":"apikey"}` {
		t.Errorf("got %s", codex.GuestFile(tokens))
	}
}

// The stand-in for macOS's program keeps the item in hex, and has none at first.
const security = `#!/bin/sh
case $1 in
find-generic-password) cat "$0.item" || exit 44 ;;
-i) sed 's/.* -X //' >"$0.item" ;;
add-generic-password) echo "$8" >"$0.item" ;;
esac
`

func TestTheKeychainTakesShortAndLongDocuments(t *testing.T) {
	k := keychainOf(&claude, &hostcmd.Runner{})
	k.program = filepath.Join(t.TempDir(), "security")
	must(t, os.WriteFile(k.program, []byte(security), 0o700))
	if got, err := k.read(t.Context()); got != nil || err != nil {
		t.Errorf("with no item: %q, %v", got, err)
	}
	for _, want := range []string{`{"a":"é"}`, `{"a":"` + strings.Repeat("x", 5000) + `"}`} {
		must(t, k.write(t.Context(), []byte(want)))
		if got, err := k.read(t.Context()); string(got) != want {
			t.Errorf("got %.40q, %v", got, err)
		}
	}
}
