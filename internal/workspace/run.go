package workspace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"verbot/internal/hostpath"
	"verbot/internal/terminal"
	"verbot/internal/wire"
)

// ExitFailure is the status of a run that verbot itself could not carry out.
const ExitFailure = 125

// joinPatience is how long to wait for a workspace that another run is starting or ending.
const joinPatience = time.Minute

// Run runs a command in the workspace, which it starts unless it is running, and returns the status to exit with.
func (w *Workspace) Run(args []string) (int, error) {
	if err := w.checkProject(); err != nil {
		return ExitFailure, err
	}
	if hostpath.Through(w.TracePath, "/proc") {
		return ExitFailure, errors.New("a workspace can outlast this run, so its trace cannot go to one of the run's streams; name a file, and read it with verbot trace show --follow")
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
	o := order{Op: opRun, Workspace: *w, Args: args, Env: os.Environ(), Dir: hostpath.Real(cwd), Attended: relay.Attended()}
	o.Rows, o.Cols = relay.Size()
	var files []*os.File
	o.Terminal, files = wire.PackStdio(relay.Guest)
	for deadline, prepared := time.Now().Add(joinPatience), false; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		conn, isNew, err := w.connect()
		if errors.Is(err, errRunning) {
			continue
		} else if err != nil {
			return ExitFailure, err
		}
		// A new supervisor starts in this folder, and its errors name the policy as the user did.
		if o.Workspace.PolicyPath = w.PolicyPath; !isNew && w.PolicyPath != "" && !filepath.IsAbs(w.PolicyPath) {
			o.Workspace.PolicyPath = filepath.Join(cwd, w.PolicyPath)
		}
		a := attachment{workspace: w, conn: conn, relay: relay}
		last := a.follow(o, files)
		switch conn.Close(); {
		case last.Kind == exited:
			relay.Farewell(last.Text)
			return last.Code, nil
		case last.Kind == failed:
			return last.Code, errors.New(last.Text)
		case last.Kind == needsImage && !prepared:
			if err := w.prepareImage(last.Recipe); err != nil {
				return ExitFailure, err
			}
			prepared, deadline = true, time.Now().Add(joinPatience)
		case last.Kind == needsImage:
			return last.Code, errors.New(last.Text)
		case isNew || a.started.Load():
			return ExitFailure, fmt.Errorf("the workspace's own process has ended, and the guest with it; if it crashed, %s says why", w.path("log"))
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
	conn, theirs, err := wire.Pair[report, order]()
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

// An attachment is the client's side of one command.
type attachment struct {
	workspace *Workspace
	conn      *clientConn
	relay     *terminal.Relay
	started   atomic.Bool
	paused    atomic.Bool
}

// follow sends the order, and returns the last report on it. That is zero if the supervisor has gone.
func (a *attachment) follow(o order, files []*os.File) report {
	if a.conn.Send(o, files...) != nil {
		return report{}
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	signal.Ignore(syscall.SIGPIPE) // a closed output is for the command to find
	defer close(signals)
	defer signal.Stop(signals)
	go a.forward(signals)
	for prompted := false; ; {
		r, files, err := a.conn.Receive()
		if err != nil {
			return report{}
		}
		switch r.Kind {
		case started:
			if err := a.relay.Start(append(files, nil)[0]); err != nil {
				return failure(err)
			}
			a.started.Store(true)
			if a.resize(); a.relay.Attended() {
				go a.watchDesk()
			}
		case suspended:
			if a.relay.Suspend() {
				a.resize()
				a.signal(syscall.SIGCONT)
			}
		case paused:
			a.paused.Store(true)
			a.relay.HoldKeys(func() { a.signal(syscall.SIGKILL) })
			if a.relay.Attended() {
				r.Text += ", or press Ctrl-C to end the run"
			}
			if prompted = r.Prompted && a.relay.CanPrompt() && a.relay.FullScreen(); !prompted {
				a.relay.Say(r.Text)
			}
		case resumed:
			a.paused.Store(false)
			if a.relay.HoldKeys(nil); !prompted {
				a.relay.Say(r.Text)
			}
		case asked:
			if !a.relay.CanPrompt() {
				a.relay.Say(r.Text)
			}
		case notice:
			a.relay.Say(r.Text)
		default:
			if a.paused.Load() {
				a.relay.ResetScreen()
			}
			return r
		}
	}
}

func (a *attachment) forward(signals <-chan os.Signal) {
	for s := range signals {
		switch {
		case s == syscall.SIGWINCH:
			a.resize()
		case a.paused.Load() && s != syscall.SIGUSR1 && s != syscall.SIGUSR2:
			a.signal(syscall.SIGKILL) // a stopped process acts on no other
		default:
			a.signal(s.(syscall.Signal))
		}
	}
}

// resize sets the size both ways, since only the supervisor knows which kind of terminal the guest has.
func (a *attachment) resize() {
	if rows, cols := a.relay.Size(); a.started.Load() && a.relay.Attended() {
		a.relay.Resize(rows, cols)
		_ = a.conn.Send(order{Op: opResize, Rows: rows, Cols: cols}) // as in signal
	}
}

func (a *attachment) signal(s syscall.Signal) {
	_ = a.conn.Send(order{Op: opSignal, Signal: s}) // follow notices a supervisor that has gone
}
