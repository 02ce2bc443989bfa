package seal

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"verbot/internal/host/home"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func isBroken(err error) bool {
	_, broken := errors.AsType[*BrokenError](err)
	return broken
}

func TestOnlyTheSealedFilePasses(t *testing.T) {
	store, path := Store{t.TempDir()}, filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(path, []byte("the user's"), 0o600))
	seal, err := store.Place("w", path, path)
	must(t, err)
	must(t, os.WriteFile(path, []byte("rotated in place"), 0o600))
	must(t, store.CheckPath(path))

	must(t, os.Remove(path))
	must(t, os.WriteFile(path, []byte("the guest's"), 0o600))
	if !isBroken(store.CheckPath(path)) || !isBroken(seal.Remove()) {
		t.Error("a new file passes")
	}
	if _, err := store.Place("other", path, path); !isBroken(err) {
		t.Errorf("a later workspace takes the new file: %v", err)
	}
	info, err := os.Stat(path)
	must(t, err)
	must(t, store.Accept(path, info))
	must(t, store.CheckPath(path))
}

func TestAnEmptyFileHoldsThePlaceOfAMissingOne(t *testing.T) {
	for content, stays := range map[string]bool{"": false, "saved by the user": true} {
		store, path := Store{t.TempDir()}, filepath.Join(t.TempDir(), "keys", "token")
		seal, err := store.Place("w", path, path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		must(t, seal.Remove())
		if _, err := os.Stat(filepath.Dir(path)); (err == nil) != stays || store.recordPaths(path) != nil {
			t.Errorf("with %q in it: the folder gives %v, and the seals are %v", content, err, store.recordPaths(path))
		}
	}
}

func TestTheLastWorkspaceRemovesTheEmptyFile(t *testing.T) {
	for _, firstEnds := range []bool{true, false} {
		store, path := Store{t.TempDir()}, filepath.Join(t.TempDir(), "keys", "token")
		first, err := store.Place("first", path, path)
		must(t, err)
		name := map[bool]string{true: "second", false: "first"}[firstEnds] // one that was killed is started again
		last, err := store.Place(name, path, path)
		must(t, err)
		if firstEnds {
			must(t, first.Remove())
		}
		must(t, last.Remove())
		if _, err := os.Stat(filepath.Dir(path)); err == nil {
			t.Errorf("the workspace %s leaves the file's folder behind", name)
		}
	}
}

func TestSealFormat1(t *testing.T) {
	sealed, _, err := home.Load[record]("../../../testdata/formats/seal-v1.json")
	want := (record{Path: "/home/user/project/api.token", Inode: 1234567})
	if err != nil || !reflect.DeepEqual(sealed, want) {
		t.Errorf("got %v, %v", sealed, err)
	}
}
