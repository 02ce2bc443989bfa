// Package testdeps finds what some tests need beside the repository: programs, and the reference corpora.
package testdeps

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Program returns the path of a program that make test installs. Without it a test is skipped, or in CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", name)
	} else if err != nil {
		t.Skipf("%s is not installed; make test installs it", name)
	}
	return path
}

// Corpus returns the path of a part of the corpora. They lie beside the repository, and a test is skipped where
// they are absent.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(filepath.Dir(string(goMod)), "../shared/corpora", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the corpus %s is absent", name)
	}
	return path
}

// Rows returns the rows of a corpus of tab-separated values, each by its columns' names.
func Rows(t testing.TB, name string) (rows []map[string]string) {
	t.Helper()
	data, err := os.ReadFile(Corpus(t, name))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
	columns := strings.Split(lines[0], "\t")
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, value := range strings.Split(line, "\t") {
			row[columns[i]] = value
		}
		rows = append(rows, row)
	}
	return rows
}
