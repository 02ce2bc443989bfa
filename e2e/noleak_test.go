//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// noleak -finds TEXT [-skip FOLDER] SECRET... in PATH... checks that no file below the paths holds a secret.
// The same search has to find TEXT, so that it cannot pass by looking in the wrong place.
func noLeak(ts *testscript.TestScript, _ bool, args []string) {
	var search leakSearch
	flags := flag.NewFlagSet("noleak", flag.ContinueOnError)
	flags.StringVar(&search.expected, "finds", "", "")
	flags.StringVar(&search.skip, "skip", "", "")
	ts.Check(flags.Parse(args))
	args = flags.Args()
	in := slices.Index(args, "in")
	if in < 1 {
		ts.Fatalf("usage: noleak -finds TEXT [-skip FOLDER] SECRET... in PATH...")
	}
	search.secrets = args[:in]
	for _, path := range args[in+1:] {
		search.paths = append(search.paths, ts.MkAbs(path))
	}
	ts.Check(search.run())
}

type leakSearch struct {
	secrets, paths []string
	expected       string // a text that is known to be in one of the files
	skip           string // the name of folders to leave out
}

func (s leakSearch) run() error {
	if s.expected == "" || slices.Contains(s.secrets, "") {
		return errors.New("a text to search for is empty")
	}
	found := false
	for _, root := range s.paths {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && entry.Name() == s.skip:
				return fs.SkipDir
			case !entry.Type().IsRegular():
				return nil
			}
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			found = found || bytes.Contains(content, []byte(s.expected))
			for _, secret := range s.secrets {
				if bytes.Contains(content, []byte(secret)) {
					return fmt.Errorf("%s holds %q", path, secret)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("the search did not find %q, so it proves nothing", s.expected)
	}
	return nil
}

func TestLeakSearchCanFail(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/state", []byte("placeholder hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		search leakSearch
		passes bool
	}{
		"no leak":          {leakSearch{secrets: []string{"other"}, paths: []string{dir}, expected: "placeholder"}, true},
		"a leak":           {leakSearch{secrets: []string{"other", "hunter2"}, paths: []string{dir}, expected: "placeholder"}, false},
		"a missing path":   {leakSearch{secrets: []string{"other"}, paths: []string{dir, dir + "/absent"}, expected: "placeholder"}, false},
		"the wrong folder": {leakSearch{secrets: []string{"other"}, paths: []string{t.TempDir()}, expected: "placeholder"}, false},
		"an unset secret":  {leakSearch{secrets: []string{""}, paths: []string{dir}, expected: "placeholder"}, false},
	} {
		if err := test.search.run(); (err == nil) != test.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
