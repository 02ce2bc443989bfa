// Package testdeps finds what some tests need beside the repository: programs, and the reference corpora.
package testdeps

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// AllVariable is set by make test-all.
const AllVariable = "VERBOT_TEST_ALL"

// All reports whether the slow tests run too, and those that can take a sample take everything.
func All() bool { return os.Getenv(AllVariable) != "" }

// Slow skips a test that only make test-all runs.
func Slow(t testing.TB) {
	t.Helper()
	if !All() {
		t.Skip("it is slow; make test-all runs it")
	}
}

// NotShort skips a test under go test -short, which needs no server and takes about a minute.
func NotShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is left out by -short")
	}
}

// Program returns the path of a program that make test installs. Without it a test is skipped, or in CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	NotShort(t)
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
