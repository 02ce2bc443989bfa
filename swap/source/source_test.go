package source

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zalando/go-keyring"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/seal"
	"verbot/internal/testutil/testtree"
	"verbot/swap"
)

func TestRead(t *testing.T) {
	root := testtree.New(t, testtree.Files{
		"plain":        "token\n",
		"windows":      "\xff\xfet\x00o\x00k\x00e\x00n\x00\r\x00\n\x00",
		"pasted":       "\u200b token\u00a0\n",
		"blank":        " \n",
		"binary":       "tok\x00en",
		"large":        strings.Repeat("x", maxFile+1),
		"link":         "-> plain",
		"project/link": "-> ../plain",
	})
	host := &hostcmd.Runner{Avoid: []string{root + "/project"}}
	file := func(name string) File { return File{Path: root + "/" + name, Host: host} }
	t.Setenv("TEST_TOKEN", " token\n")
	t.Setenv("TEST_EMPTY", "")
	keyring.MockInit()
	if err := Keyring("saved").Store([]byte("token\n")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		from swap.Source
		// wantError is empty for a source that gives "token".
		wantError string
		absent    bool
	}{
		{from: Env("TEST_TOKEN")},
		{from: Env("TEST_EMPTY"), wantError: "$TEST_EMPTY", absent: true},
		{from: file("plain")},
		{from: file("windows")},
		{from: file("pasted")},
		{from: file("link")},
		{from: file("blank"), wantError: "it is empty", absent: true},
		{from: file("missing"), wantError: "there is no file", absent: true},
		{from: file("binary"), wantError: "NUL bytes"},
		{from: file("large"), wantError: "limit of 1 MiB"},
		{from: file("project/link"), wantError: "a link that a guest could have made"},
		{from: Command{Line: "echo token; echo noise >&2", Host: host}},
		{from: Command{Line: "true", Host: host}, wantError: "it is empty", absent: true},
		{from: Command{Line: "echo token; echo locked >&2; exit 3", Host: host}, wantError: "echo ...: exit status 3: locked"},
		{from: Keyring("saved")},
		{from: Keyring("other"), wantError: "no entry other", absent: true},
	} {
		value, err := c.from.Read(t.Context())
		if c.wantError == "" {
			if err != nil || value.Secret.Reveal() != "token" {
				t.Errorf("%s: got %q, %v", c.from, value.Secret.Reveal(), err)
			}
			continue
		}
		if err == nil || !strings.Contains(err.Error(), c.wantError) || errors.Is(err, swap.ErrAbsent) != c.absent {
			t.Errorf("%s: got %v, want %q with absent=%t", c.from, err, c.wantError, c.absent)
		}
	}
}

func TestAReplacedFileIsRefused(t *testing.T) {
	root := testtree.New(t, testtree.Files{"token": "mine", "new": "another"})
	path := root + "/token"
	host := &hostcmd.Runner{Seals: seal.Store{Dir: t.TempDir()}}
	if _, err := host.Seals.Place("w", path, path); err != nil {
		t.Fatal(err)
	}
	sources := []swap.Source{File{Path: path, Host: host}, Command{Line: "cat '" + path + "'", Host: host}}
	for _, from := range sources {
		if value, err := from.Read(t.Context()); value.Secret.Reveal() != "mine" {
			t.Fatalf("%s, while the seal is intact: %v", from, err)
		}
	}
	if err := os.Rename(root+"/new", path); err != nil {
		t.Fatal(err)
	}
	for _, from := range sources {
		if _, err := from.Read(t.Context()); err == nil || !strings.Contains(err.Error(), "run verbot trust") {
			t.Errorf("%s: got %v", from, err)
		}
	}
}

func TestTheFilesThatACommandNames(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	for line, want := range map[string][]string{
		"gh auth token":                nil,
		"cat relative/file":            nil,
		"cat /etc/*.key /$NAME":        nil,
		"/bin/cat ~/a $HOME/b":         {"/bin/cat", "/home/u/a", "/home/u/b"},
		`cat "$HOME/my key" '/my key'`: {"/home/u/my key", "/my key"},
		"tool --file=/a/../b </c|head": {"/b", "/c"},
	} {
		if got := (Command{Line: line}).Paths(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAdviceQuotesNoSecretOfACommand(t *testing.T) {
	for line, want := range map[string]string{
		"gh auth token":             "gh auth token",
		"/opt/bin/op read op://v/k": "op read ...",
		"vault kv get secret":       "vault kv get ...",
		"echo hunter":               "echo ...",
		"PASSWORD=hunter tool":      "its command",
	} {
		if got := (Command{Line: line}).Advice(); got != "on the host, run "+want+" to see why" {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestHasNoSideEffect(t *testing.T) {
	root := testtree.New(t, testtree.Files{"file": "token"})
	if err := syscall.Mkfifo(root+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	for from, want := range map[swap.Source]bool{
		Env("TOKEN"):                  true,
		File{Path: root + "/file"}:    true,
		File{Path: root + "/missing"}: true,
		File{Path: root + "/pipe"}:    false,
		Command{Line: "true"}:         false,
		Keyring("name"):               false,
	} {
		if got := HasNoSideEffect(from); got != want {
			t.Errorf("%s: got %t", from, got)
		}
	}
}
