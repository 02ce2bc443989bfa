package image

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var debianHost fs.FS = mapFS(map[string]string{
	"etc/os-release": bookworm, "etc/apt/sources.list": "deb http://m.example/debian bookworm main\n",
})

// standIns puts scripts in the place of the host's programs, and returns their folder.
func standIns(t *testing.T, mmdebstrap string) string {
	t.Helper()
	dir := t.TempDir()
	scripts := map[string]string{
		"mmdebstrap": "cd " + dir + "\n" + mmdebstrap, "fakechroot": `exec "$@"`, "fakeroot": `"$@"; exit`,
		"go":      `while [ "$1" != -o ]; do shift; done; echo guest >"$2"`,
		"apt-get": "", "apt-config": "", "dpkg-deb": "", "mke2fs": "", "xz": "",
	}
	for name, script := range scripts {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	t.Setenv("PATH", dir+":/usr/bin:/bin")
	replace(t, &hostRoot, debianHost)
	return dir
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

const hangs = "sleep 60 & echo $! >pid.new; mv pid.new pid; wait"

// grandchild waits for the stand-in to hang, and returns a test of whether its own child has ended.
func grandchild(t *testing.T, dir string) (ended func() bool) {
	t.Helper()
	var pid []byte
	eventually(t, "the build starts", func() bool { pid, _ = os.ReadFile(filepath.Join(dir, "pid")); return pid != nil })
	return func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	}
}

func TestMissingProgramsAreNamedAtOnce(t *testing.T) {
	// Those in the project do not count.
	t.Chdir(standIns(t, ""))
	t.Setenv("PATH", strings.TrimSuffix(os.Getenv("PATH"), ":/usr/bin:/bin"))
	t.Setenv("GOROOT", "")
	replace(t, &systemPath, nil)
	replace(t, &goInstallDirs, nil)
	_, err := Store{t.TempDir()}.Prepare(t.Context(), Recipe{}, io.Discard)
	wantError(t, err, "mke2fs", "fakechroot", "sudo apt-get install mmdebstrap apt dpkg", "e2fsprogs", "install Go")
}

func TestFailures(t *testing.T) {
	for script, says := range map[string]string{
		"echo 'E: Unable to locate package jqq' >&2; exit 1":       "no Debian package named jqq",
		"printf 'E: no http://me:hunter2@m.example/x' >&2; exit 1": "E: no http://m.example/x",
	} {
		standIns(t, script)
		s := Store{t.TempDir()}
		_, err := s.Prepare(t.Context(), Recipe{}, io.Discard)
		wantError(t, err, says, "build.log")
		wantNothingLeft(t, s)
	}
}

func TestInterruptedBuild(t *testing.T) {
	dir, s := standIns(t, hangs), Store{t.TempDir()}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { _, err := s.Prepare(ctx, Recipe{}, io.Discard); result <- err }()
	ended := grandchild(t, dir)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	eventually(t, "the build's programs end", ended)
	wantNothingLeft(t, s)
}

func TestKilledBuild(t *testing.T) {
	if dir := os.Getenv("TEST_STORE"); dir != "" {
		hostRoot = debianHost
		Store{dir}.Prepare(t.Context(), Recipe{}, io.Discard)
		return
	}
	dir, s := standIns(t, hangs), Store{t.TempDir()}
	builder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledBuild$")
	builder.Env = append(os.Environ(), "TEST_STORE="+s.Dir)
	must(t, builder.Start())
	ended := grandchild(t, dir)
	builder.Process.Kill()
	builder.Wait()
	eventually(t, "the build's programs end", ended)
	if _, err := s.Find(Recipe{}); !errors.Is(err, ErrMissing) {
		t.Errorf("got %v", err)
	}
	standIns(t, "exit 1")
	s.Prepare(t.Context(), Recipe{}, io.Discard)
	wantNothingLeft(t, s)
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestASecondBuilderWaitsAndFinds(t *testing.T) {
	standIns(t, "exit 1")
	built, s, id := storeWith(t, Recipe{}.manifest()), Store{t.TempDir()}, Recipe{}.ID()
	_, release, err := s.lock(t.Context(), newDisplay(nil))
	must(t, err)
	// The first builder finishes when the second says that it waits.
	finish := sync.OnceFunc(func() {
		must(t, os.Rename(filepath.Join(built.Dir, id), filepath.Join(s.Dir, id)))
		release()
	})
	_, err = s.Prepare(t.Context(), Recipe{}, onWrite(finish))
	must(t, err)
}
