package policy

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"

	"verbot/internal/host/hostpath"
)

func draftOf(t *testing.T, l Loader, e Edit) (*Draft, error) {
	t.Helper()
	d, err := l.Open()
	if err != nil {
		t.Fatal(err)
	}
	return d.Draft(e)
}

func saveEdit(t *testing.T, l Loader, e Edit) {
	t.Helper()
	draft, err := draftOf(t, l, e)
	if err == nil {
		err = draft.Save()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q, not %q", path, got, want)
	}
}

func TestEditsKeepComments(t *testing.T) {
	const head, a, b, tail = "# ours\n", "allow a.test\n", "# about b\n  allow web b.test on \"/x #y\"  # why\n", "\nset ask-timeout 1m\n"
	for edit, want := range map[Edit]string{
		{Text: "deny c.test"}:                                     head + a + b + "deny c.test\n" + tail,
		{Text: "deny c.test", Before: 2}:                          head + "deny c.test\n" + a + b + tail,
		{Text: "deny c.test", Before: 4}:                          head + a + "deny c.test\n" + b + tail,
		{Line: 4, Text: "ask b.test"}:                             head + a + "# about b\n  ask b.test  # why\n" + tail,
		{Line: 4, Text: `allow web b.test on "/x #y"`, Before: 2}: head + b + a + tail,
		{Line: 2, Text: "allow a.test", Before: AfterAllRules}:    head + b + a + tail,
		{Line: 2, Text: "allow a.test", Before: 4}:                head + a + b + tail,
		{Line: 2}: head + b + tail,
		{Line: 4}: head + a + "# about b\n  # why\n" + tail,
	} {
		l := loader(t, head+a+b+tail)
		saveEdit(t, l, edit)
		wantFile(t, "p.rules", want)
	}
}

func TestEditsKeepTheFileAsItWasSaved(t *testing.T) {
	for _, e := range []encoding.Encoding{
		utf.UTF8, utf.UTF8BOM, charmap.Windows1252, utf.UTF16(utf.LittleEndian, utf.UseBOM), utf.UTF16(utf.BigEndian, utf.IgnoreBOM),
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			encode := func(s string) string {
				s, _ = e.NewEncoder().String(strings.ReplaceAll(s, "\n", end))
				return s
			}
			l := loader(t, encode("allow a.test # café\ndefault deny"))
			err := errors.Join(os.Rename("p.rules", "real"), os.Symlink("real", "p.rules"), os.Chmod("real", 0o664))
			if err != nil {
				t.Fatal(err)
			}
			saveEdit(t, l, Edit{Text: "deny b.test", Before: 1})
			wantFile(t, "real", encode("deny b.test\nallow a.test # café\ndefault deny\n"))
			target, _ := os.Readlink("p.rules")
			entries, _ := os.ReadDir(".")
			info, _ := os.Stat("real")
			if target != "real" || info.Mode() != 0o664 || len(entries) != 2 {
				t.Errorf("the link leads to %q, the mode is %v, and the folder has %v", target, info.Mode(), entries)
			}
		}
	}
}

func TestEditsThatAreRefused(t *testing.T) {
	l := loader(t, "allow a.test\nset ask-timeout 1m\n")
	for edit, says := range map[Edit]string{
		{Text: "allow web b.test readonly"}:     `p.rules:2:18: "readonly"`,
		{Text: "deny a.test"}:                   "never be reached",
		{Text: "allow b.test\nshare /"}:         "one line",
		{Text: "credential c token from=cmd:x"}: "edit the file itself",
		{Text: "include other.rules"}:           "edit the file itself",
		{Text: `allow "b.test`}:                 "never closed",
		{Line: 2}:                               "holds no rule",
		{Line: 9}:                               "holds no rule",
		{Line: -1, Text: "allow b.test"}:        "write a rule",
		{}:                                      "write a rule",
	} {
		_, err := draftOf(t, l, edit)
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v: %v", edit, err)
		}
	}
	draft, _ := draftOf(t, l, Edit{Text: "allow b.test"})
	write(t, "p.rules", "default ask\n")
	if err := draft.Save(); !errors.Is(err, ErrChanged) {
		t.Errorf("saving over a change: %v", err)
	}
	wantFile(t, "p.rules", "default ask\n")
}

func TestAnEditTrustsOnlyItself(t *testing.T) {
	l := loader(t, "include more.rules\n")
	write(t, "more.rules", "allow a.test\n")
	cwd, _ := os.Getwd()
	l.Project = hostpath.Real(cwd)
	verify := func() error {
		p, err := l.Load()
		if err != nil {
			t.Fatal(err)
		}
		return errors.Join(l.Verify(p), l.PinNew(p))
	}
	if err := verify(); err != nil {
		t.Fatal(err)
	}
	saveEdit(t, l, Edit{Text: "allow b.test"})
	if verify() != nil {
		t.Errorf("the user's edit is not trusted: %v", verify())
	}
	draft, _ := draftOf(t, l, Edit{Text: "allow c.test"})
	write(t, "more.rules", "allow guest.test\n")
	if err := draft.Save(); err != nil || verify() == nil {
		t.Errorf("the guest's include is trusted, or saving has failed: %v", err)
	}
	_, err := draftOf(t, l, Edit{Text: "allow d.test"})
	if err == nil || !strings.Contains(err.Error(), "verbot trust") {
		t.Errorf("editing what is not trusted: %v", err)
	}
}

func TestEditingTheBuiltinPolicy(t *testing.T) {
	l := loader(t, "")
	t.Setenv("PATH", "") // so that no package tool is asked for its registry
	l.Path, l.Workspace = "", "shop"
	late, _ := draftOf(t, l, Edit{Text: "allow late.test"})
	saveEdit(t, l, Edit{Text: "allow a.test"})
	if err := late.Save(); !errors.Is(err, ErrChanged) {
		t.Errorf("saving over a file that has appeared: %v", err)
	}
	d, _ := l.Open()
	if d.Policy.Path != filepath.Join(l.Dirs.Config, "shop.rules") ||
		!strings.Contains(d.content, "use github\nallow a.test\n\ncredential anthropic") {
		t.Errorf("%s holds %s", d.Policy.Path, d.content)
	}
}

func TestOutline(t *testing.T) {
	l := loader(t, "use github\ninclude more.rules\nallow web a.test GET,PUT on /x/** # why\n"+
		"set parent-proxy http://me:hunter2@proxy.test:3128\n")
	write(t, "more.rules", "default ask\ndeny b.test\n")
	write(t, "base.rules", "deny c.test\n")
	l.Base = "base.rules"
	d, err := l.Open()
	if err != nil {
		t.Fatal(err)
	}
	o := d.Outline()
	if len(o.Entries) != 3 || len(o.Entries[0].Rows) < 2 || o.Entries[1].Rows[0].Source != "more.rules:2" ||
		o.Entries[2].Rows[0] != (Row{"allow", "web", "a.test", "GET,PUT", "/x/**", "p.rules:3"}) ||
		o.Default != "ask" || o.DefaultLine != 0 || len(o.Base) != 1 || !strings.Contains(o.Text, "http://me:***@proxy.test") {
		t.Errorf("%+v", o)
	}
}

func TestAnEditCannotEmptyThePolicy(t *testing.T) {
	_, err := draftOf(t, loader(t, "allow a.test\n"), Edit{Line: 1})
	if err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("got %v", err)
	}
}
