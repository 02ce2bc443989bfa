package image

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
)

// systemPath is searched after the user's PATH, which often lacks the first two.
var systemPath = []string{"/usr/sbin", "/sbin", "/usr/bin", "/bin"}

// hostPrograms are those that building the disks needs, each with the Debian package that has it.
var hostPrograms = [][2]string{
	{"mmdebstrap", "mmdebstrap"}, {"apt-get", "apt"}, {"apt-config", "apt"}, {"dpkg-deb", "dpkg"},
	{"fakeroot", "fakeroot"}, {"mke2fs", "e2fsprogs"}, {"tar", "tar"},
	{"xz", "xz-utils"}, {"setsid", "util-linux"},
}

// hostRunner keeps to programs that no guest can have written.
func hostRunner(store string) hostcmd.Runner {
	host := hostcmd.Runner{Avoid: []string{hostpath.Real(filepath.Join(filepath.Dir(store), "workspaces"))}}
	if cwd, err := os.Getwd(); err == nil {
		userHome, _ := os.UserHomeDir()
		// A folder with the user's home in it is never a project.
		if root := project.Find(cwd, userHome).Root; !hostpath.Within(hostpath.Real(userHome), root) {
			host.Avoid = append(host.Avoid, root)
		}
	}
	return host
}

// findPrograms names all that are missing at once.
func (b *builder) findPrograms() error {
	var missing, packages []string
	needed := slices.Clone(hostPrograms)
	switch {
	case sameRelease(hostRoot):
		needed = append(needed, [2]string{"fakechroot", "fakechroot"})
	case os.Geteuid() != 0:
		needed = append(needed, [2]string{"unshare", "util-linux"}, [2]string{"newuidmap", "uidmap"})
	}
	for _, program := range needed {
		b.programs[program[0]] = b.host.LookPath(program[0], systemPath...)
		if b.programs[program[0]] == "" {
			missing = append(missing, program[0])
			packages = append(packages, program[1])
		}
	}
	if missing == nil {
		return nil
	}
	install := "sudo apt-get install " + strings.Join(slices.Compact(packages), " ")
	if b.host.LookPath("dnf", systemPath...) != "" {
		install = strings.NewReplacer("apt-get install", "dnf install", "xz-utils", "xz", "uidmap", "shadow-utils").Replace(install)
	}
	return fmt.Errorf("building the image needs %s; run\n  %s\nor bring an image from another machine with verbot image import",
		strings.Join(missing, ", "), install)
}

// cleanEnv keeps the user's locale, Python and Perl settings, and secrets, away from the packages' scripts.
func (b *builder) cleanEnv() []string {
	path := slices.Clone(systemPath)
	for _, name := range slices.Sorted(maps.Keys(b.programs)) {
		dir := filepath.Dir(b.programs[name])
		if filepath.IsAbs(dir) && !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	env := []string{"PATH=" + strings.Join(path, ":"), "LC_ALL=C.UTF-8", "HOME=/nonexistent", "TMPDIR=" + b.temp}
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// A job is one run of a program. What it prints goes to the log, unless stdout is set.
type job struct {
	// name is for errors, where the program's own says too little.
	name string
	// wrappers are the programs that wrap it: fakechroot and fakeroot.
	wrappers []string
	args     []string
	env      []string // cleanEnv, if nil
	stdin    io.Reader
	stdout   io.Writer
}

// killOnParentExit runs a program, and kills its process group when descriptor 3 reaches its end. That happens when
// verbot closes the pipe or dies, even by SIGKILL. Pdeathsig would reach only the first process.
const killOnParentExit = `(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & umask 022; exec "$@" 3<&-`

func (b *builder) run(ctx context.Context, j job) error {
	var args []string
	for _, name := range j.wrappers {
		args = append(args, b.programs[name])
	}
	if args != nil {
		// fakeroot stays outside the group that is killed, to end its daemon, which nothing else would.
		args = append(args, b.programs["setsid"])
	}
	args = slices.Concat(args, []string{"/bin/sh", "-c", killOnParentExit, "sh"}, j.args)
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	defer ours.Close()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = "/"
	cmd.Env = j.env
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.Stdin = j.stdin
	cmd.Stdout = b.log
	cmd.Stderr = b.log
	if j.env == nil {
		cmd.Env = b.cleanEnv()
	}
	if j.stdout != nil {
		cmd.Stdout = j.stdout
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = ours.Close, 5*time.Second
	if err := cmd.Run(); err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
		return b.log.explain(fmt.Errorf("%s failed: %w", cmp.Or(j.name, filepath.Base(j.args[0])), err))
	}
	return ctx.Err()
}
