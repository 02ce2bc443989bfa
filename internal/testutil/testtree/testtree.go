// Package testtree makes trees of files for tests.
package testtree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Files are contents by relative path. A path that ends in "/" is a folder. A content that starts with "-> " is a
// symbolic link's target, and one that starts with "#!" or "ELF" is executable. $ROOT stands for the tree's root.
type Files map[string]string

// New writes the files to a temporary folder, and returns its resolved path.
func New(t *testing.T, files Files) (root string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := create(root+"/"+name, strings.ReplaceAll(content, "$ROOT", root)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func create(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	target, isLink := strings.CutPrefix(content, "-> ")
	switch {
	case strings.HasSuffix(path, "/"):
		return nil
	case isLink:
		return os.Symlink(target, path)
	case strings.HasPrefix(content, "#!"), strings.HasPrefix(content, "ELF"):
		return os.WriteFile(path, []byte(content), 0o755)
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
