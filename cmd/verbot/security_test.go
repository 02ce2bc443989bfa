package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestTheTestsThatSecurityNamesExist(t *testing.T) {
	root, exists, declaration := os.DirFS("../.."), map[string]bool{}, regexp.MustCompile(`(?m)^func (\w+)\(`)
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Dir(name) == "testdata/scripts" {
			exists[path.Base(name)] = true
		} else if err == nil && strings.HasSuffix(name, "_test.go") {
			var code []byte
			code, err = fs.ReadFile(root, name)
			for _, m := range declaration.FindAllSubmatch(code, -1) {
				exists[string(m[1])] = true
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	doc, err := fs.ReadFile(root, "docs/security.md")
	named := regexp.MustCompile("`((?:Test|Fuzz)\\w+|[\\w-]+\\.txt)`").FindAllSubmatch(doc, -1)
	if len(named) == 0 {
		t.Fatalf("it names no test (%v)", err)
	}
	for _, m := range named {
		if !exists[string(m[1])] {
			t.Errorf("there is no %s", m[1])
		}
	}
}
