package workspace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/wire"
	"verbot/internal/workspace/terminal"
)

// ExitFailure is the status of a run that verbot itself could not carry out.
const ExitFailure = 125

// joinTimeout is how long to wait for a workspace that another run is starting or ending.
const joinTimeout = time.Minute

// Run runs a command in the workspace, which it starts unless it is running, and returns the status to exit with.
func (w *Workspace) Run(args []string) (int, error) {
	if err := w.checkProject(); err != nil {
		return ExitFailure, err
	}
	if hostpath.Through(w.TracePath, "/proc") {
		return ExitFailure, errors.New("a workspace can outlast this run, so its trace cannot go to one of the run's streams; " +
			"name a file, and read it with verbot trace show --follow")
	}
	cwd, err := os.Getwd()
	if err != nil {
		return ExitFailure, err
	}
	relay, err := terminal.New()
	if err != nil {
		return ExitFailure, err
	}
	defer relay.Close()
	req := request{Op: opRun, Workspace: *w, Args: args, Env: os.Environ(), Dir: hostpath.Real(cwd), Attended: relay.HasTerminal()}
	req.Rows, req.Cols = relay.Size()
	var files []*os.File
	req.Terminal, files = wire.PackStdio(relay.Guest)
	deadline := time.Now().Add(joinTimeout)
	prepared := false
	for ; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		conn, isNew, err := w.connect()
		if errors.Is(err, errRunning) {
			continue
		}
		if err != nil {
			return ExitFailure, err
		}
		// A new supervisor starts in this folder, and its errors name the policy as the user did.
		req.Workspace.PolicyPath = w.PolicyPath
		if !isNew && w.PolicyPath != "" && !filepath.IsAbs(w.PolicyPath) {
			req.Workspace.PolicyPath = filepath.Join(cwd, w.PolicyPath)
		}
		a := attachment{workspace: w, conn: conn, relay: relay}
		last := a.run(req, files)
		conn.Close()
		switch {
		case last.Kind == reportExited:
			relay.Finish(last.Text, last.Warning)
			return last.Code, nil
		case last.Kind == reportFailed:
			relay.Finish("", last.Warning)
			return last.Code, errors.New(last.Text)
		case last.Kind == reportNeedsImage && !prepared:
			if err := w.prepareImage(last.Recipe); err != nil {
				return ExitFailure, err
			}
			prepared = true
			deadline = time.Now().Add(joinTimeout)
		case last.Kind == reportNeedsImage:
			return last.Code, errors.New(last.Text)
		case isNew || a.started.Load():
			return ExitFailure, fmt.Errorf("the workspace's own process has ended, and the guest with it; if it crashed, %s says why",
				w.path("log"))
		}
	}
	return ExitFailure, fmt.Errorf("workspace %s is held by another verbot that does not answer", w.Name)
}

// connect reaches the workspace's supervisor, and starts it if there is none.
func (w *Workspace) connect() (conn *clientConn, isNew bool, err error) {
	if conn, err := w.dial(); err == nil {
		return conn, false, nil
	}
	lock, err := w.lock()
	if err != nil {
		return nil, false, err
	}
	defer lock.Close()
	self, err := os.Executable()
	if err != nil {
		return nil, false, err
	}
	log, err := os.OpenFile(w.path("log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, false, err
	}
	defer log.Close()
	conn, theirs, err := wire.Pair[report, request]()
	if err != nil {
		return nil, false, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{supervisorName, w.Name}, Stderr: log,
		ExtraFiles: []*os.File{theirs, lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, false, errors.Join(err, conn.Close())
	}
	return conn, true, cmd.Process.Release()
}
