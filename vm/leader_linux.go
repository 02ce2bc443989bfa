package vm

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// leaderName is the name under which init starts itself again in front of an interactive command.
const leaderName = "verbot-leader"

// runSessionLeader runs a command as a shell would, in a foreground process group of its own, and stops and exits when it does. This
// is needed because the kernel discards Ctrl-Z for a command that leads its own session.
func runSessionLeader(args []string) int {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // it only hides our own program from the guest
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	pid, failed := spawn(execRequest{Args: args, Env: os.Environ(), Dir: "."}, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Foreground: true},
	})
	if failed != nil {
		fmt.Fprintln(os.Stderr, "verbot:", failed)
		return failed.Code
	}
	go func() {
		for s := range signals {
			_ = unix.Kill(-pid, s.(syscall.Signal)) // the command may have ended
		}
	}()
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || !status.Stopped():
			return exitCode(status)
		default:
			runtime.LockOSThread()
			_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGSTOP) // it returns when we have been continued
			runtime.UnlockOSThread()
			_ = unix.Kill(-pid, unix.SIGCONT)
		}
	}
}

func signalCommand(leader int, s syscall.Signal) error {
	if s == unix.SIGKILL {
		killSession(leader)
	}
	return unix.Kill(-leader, s)
}

// killSession ends what a command has started in other groups. Left stopped by a pause, those would be
// continued by the kernel once their leader had gone.
func killSession(leader int) {
	for _, pid := range processes() {
		session, err := unix.Getsid(pid)
		if err == nil && session == leader && pid != leader {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
	}
}
