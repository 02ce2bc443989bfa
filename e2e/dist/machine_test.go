//go:build linux

package dist

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	repository = "../.."
	tag        = "v1.2.0-rc1"
	// userID stands in for root. It is the container's user, and has no line in /etc/passwd.
	userID = 65532
)

// publicDir returns a temporary folder that any user can read.
func publicDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "verbot-dist-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o755))
	return dir
}

// clone commits and tags the working tree as it is, in a repository of its own, and clones that by its URL.
func clone(t *testing.T) string {
	t.Helper()
	tree, err := filepath.Abs(repository)
	check(t, err)
	dir := t.TempDir()
	sh(t, dir, `export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
		unset $(git rev-parse --local-env-vars)
		git init -q --bare origin
		origin="git --git-dir=$PWD/origin -c user.name=test -c user.email=test@example.com"
		$origin -C "$1" --work-tree=. add --all
		$origin -C "$1" --work-tree=. commit -qm 'The working tree'
		$origin tag "$2"
		git clone -q "file://$PWD/origin" checkout
		rm -rf origin`, tree, tag)
	return dir + "/checkout"
}

// A user is someone who is not root, with an empty home, a project in it, and programs under a prefix.
type user struct{ home, project, prefix string }

func newUser(t *testing.T, prefix string) user {
	t.Helper()
	home := publicDir(t)
	u := user{home, home + "/project", prefix}
	check(t, os.Mkdir(u.project, 0o755))
	if os.Geteuid() == 0 {
		check(t, os.Chown(u.home, userID, userID))
		check(t, os.Chown(u.project, userID, userID))
	}
	return u
}

// sh runs a script as the user, in the project.
func (u user) sh(t *testing.T, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
	cmd.Dir = u.project
	cmd.Env = append(env, "HOME="+u.home, "PATH="+u.prefix+"/bin:/usr/bin:/bin", "LANG=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: userID, Gid: userID}}
	}
	return output(t, cmd)
}

// sh runs a script as whoever runs the tests, and apart from any make that started them.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"MAKEFLAGS", "MAKELEVEL", "VERSION", "DIST"}, name)
	})
	return output(t, cmd)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), mode))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}
