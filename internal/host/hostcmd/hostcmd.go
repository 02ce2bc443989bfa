// Package hostcmd runs programs on the host, out of reach of what a guest may have written.
package hostcmd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/seal"
	"verbot/internal/host/text"
)

// A Runner runs programs so that no guest-writable folder is their working directory or on their PATH.
type Runner struct {
	// Avoid are the folders that a guest can write to, resolved.
	Avoid []string
	// Seals detect files in those folders that a guest may have replaced.
	Seals seal.Store
}

func (r Runner) path() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || hostpath.Through(dir, r.Avoid...)
	})
}

// LookPath finds a program on the PATH or else in some other folders, and returns "" if there is none.
func (r Runner) LookPath(name string, otherDirs ...string) string {
	for _, dir := range append(r.path(), otherDirs...) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && !hostpath.Through(path, r.Avoid...) {
			return path
		}
	}
	return ""
}

// Command returns a program that is ready to run. env is added to the environment; an entry with no "=" is
// taken out of it. If the context can end, the program is killed with its process group when it does, or when verbot does.
func (r Runner) Command(ctx context.Context, env []string, name string, args ...string) (*exec.Cmd, error) {
	path := name
	if !filepath.IsAbs(name) {
		path = r.LookPath(name)
		if path == "" {
			return nil, fmt.Errorf("%s: %w", name, exec.ErrNotFound)
		}
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = "/"
	// An empty PATH would mean the working directory.
	cmd.Env = append(append(cmd.Environ(), env...), "PATH="+strings.Join(append(r.path(), "/usr/bin", "/bin"), ":"))
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(env, name)
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second // for an agent that the program starts, and that keeps its output open
	if ctx.Done() == nil {
		return cmd, nil
	}
	group, err := newProcessGroup(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s could not be started: %w", name, err)
	}
	cmd.SysProcAttr.Pgid = group
	cmd.Cancel = func() error {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // there is such a group only if the program has made one, as timeout does
		return syscall.Kill(-group, syscall.SIGKILL)
	}
	return cmd, nil
}

// newProcessGroup makes a process group that is killed if verbot ends before the context does, even by SIGKILL.
// Its leader is a shell that waits for the end of a pipe, which only verbot holds open.
func newProcessGroup(ctx context.Context) (int, error) {
	leader := exec.Command("/bin/sh", "-c", "read -r _; kill -KILL 0")
	leader.Dir = "/"
	leader.Env = []string{}
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return 0, err
	}
	if err := leader.Start(); err != nil {
		return 0, err
	}
	// Only the leader goes, since a program that has finished may have left an agent running.
	context.AfterFunc(ctx, func() {
		_ = leader.Process.Kill() // it may be gone already
		_ = leader.Wait()         // which reports that kill
	})
	return leader.Process.Pid, nil
}

// maxOutput is how much is kept of each stream that a program prints to.
const maxOutput = 1 << 20

// Output runs a program as Command sets it up, and returns what it printed.
func (r Runner) Output(ctx context.Context, env []string, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd, err := r.Command(ctx, env, name, args...)
	if err != nil {
		return nil, err
	}
	stdout, stderr := text.HeadBuffer{Limit: maxOutput}, text.HeadBuffer{Limit: maxOutput}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	message := strings.TrimSpace(string(stderr.Bytes))
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return bytes.TrimSpace(stdout.Bytes), nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it did not finish in time: %w", ctx.Err())
	case message != "":
		return nil, fmt.Errorf("%w: %s", err, text.Truncate(message, 300))
	}
	return nil, err
}
