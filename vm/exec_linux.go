package vm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"verbot/internal/host/wire"
)

// startCommand runs a command, as the caller unless it is given a user. The reply has its process id, and the master
// of its terminal if it has one.
func startCommand(e execRequest, files []*os.File, user *syscall.Credential) (r initReply, err error) {
	attr := &syscall.ProcAttr{Dir: e.Dir, Env: e.Env, Sys: &syscall.SysProcAttr{Setsid: true, Credential: user}}
	var terminal *os.File
	if first := slices.Index(e.Terminal[:], true); first >= 0 {
		master, slave, err := pty.Open()
		if err != nil {
			return r, fmt.Errorf("opening a terminal: %w", err)
		}
		defer slave.Close()
		r.files = []*os.File{master}
		terminal = slave
		attr.Sys.Setctty, attr.Sys.Ctty = true, first
		if err := setUpTerminal(int(slave.Fd()), e); err != nil {
			return r, fmt.Errorf("setting up the terminal: %w", err)
		}
	}
	stdio, extra := wire.UnpackStdio(e.Terminal, files)
	for _, f := range append(stdio[:], extra...) {
		attr.Files = append(attr.Files, cmp.Or(f, terminal).Fd())
	}
	if _, err := os.Stat(e.Dir); err != nil {
		return r, fmt.Errorf("the working directory is not in the workspace: %w", err)
	}
	if e.Terminal[0] {
		r.PID, err = syscall.ForkExec("/proc/self/exe", append([]string{leaderName}, e.Args...), attr)
		return r, err
	}
	pid, failed := spawn(e, attr)
	r.PID = pid
	if failed != nil {
		r.Code = failed.Code
		return r, failed
	}
	return r, nil
}

func spawn(e execRequest, attr *syscall.ProcAttr) (pid int, failed *StartError) {
	path, err := lookPath(e)
	if err == nil {
		pid, err = syscall.ForkExec(path, e.Args, attr)
	}
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line, as a shell would run it
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, e.Args[1:]...), attr)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && slices.Contains(e.Env, machineMarker):
		return 0, &StartError{
			e.Args[0] + ": command not found in the virtual machine, or its interpreter is not; " +
				"install it there, or name its Debian package with set image-packages", 127,
		}
	case errors.Is(err, fs.ErrNotExist):
		return 0, &StartError{
			e.Args[0] + ": command not found in the workspace, or its interpreter is not; " +
				"what is outside PATH and the project needs a share line in the policy", 127,
		}
	case err != nil:
		return 0, &StartError{fmt.Sprintf("%s: %v", e.Args[0], err), 126}
	}
	return pid, nil
}

// reapChildren yields each child that has stopped or ended since it was last called.
func reapChildren(yield func(pid int, event Event) bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
		if !errors.Is(err, unix.EINTR) && (pid <= 0 || !yield(pid, Event{Stopped: status.Stopped(), Code: exitCode(status)})) {
			return
		}
	}
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func setUpTerminal(fd int, e execRequest) error {
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	// The user's terminal stops turning "\n" into "\r\n" only when it is ours alone.
	modes.Iflag |= unix.IUTF8
	if !e.Terminal[0] || !e.Terminal[1] {
		modes.Oflag &^= unix.OPOST
	}
	return errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS, modes),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: e.Rows, Col: e.Cols}))
}

// lookPath searches the command's own PATH, which os/exec cannot.
func lookPath(e execRequest) (string, error) {
	if strings.Contains(e.Args[0], "/") {
		return e.Args[0], nil
	}
	for _, entry := range e.Env {
		list, isPath := strings.CutPrefix(entry, "PATH=")
		if !isPath {
			continue
		}
		for _, dir := range filepath.SplitList(list) {
			if !filepath.IsAbs(dir) {
				dir = filepath.Join(e.Dir, dir)
			}
			path := filepath.Join(dir, e.Args[0])
			info, err := os.Stat(path)
			if err == nil && !info.IsDir() && unix.Access(path, unix.X_OK) == nil {
				return path, nil
			}
		}
	}
	return "", fs.ErrNotExist
}
