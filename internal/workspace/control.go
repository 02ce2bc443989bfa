package workspace

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/wire"
	"verbot/internal/workspace/ask"
	"verbot/vm/image"
)

// An order goes from a client to the process that holds the workspace.
type order struct {
	Op         op
	Signal     syscall.Signal
	Rows, Cols uint16
	Reply      ask.Reply

	// The rest is for opRun, which comes with a file for each stream that is not a terminal.
	Workspace Workspace
	Args, Env []string
	Dir       string
	Terminal  [3]bool
	Attended  bool
}

type op uint8

const (
	opRun op = iota + 1
	opSignal
	opPause
	opResume
	opStatus
	opResize
	opDesk // which is answered again after each change
	opAnswer
	opRevoke
)

// A report goes back. Its text has been made safe to print.
type report struct {
	Kind   reportKind
	Text   string
	Code   int
	Recipe image.Recipe
	Desk   ask.State
	// Prompted says that a pause comes with a question.
	Prompted bool
	// Warning follows the summary in a last report, and is shown even where the summary is not.
	Warning string
}

type reportKind uint8

const (
	notice    reportKind = iota + 1
	started              // with the terminal's master, if there is one
	suspended            // the command has stopped itself
	paused
	resumed
	exited
	failed
	needsImage // the workspace can be started once the client has built its recipe
	ending     // the workspace is on its way out, and a new one can be started
	asked      // a notice for a client that cannot show the question
	unknownID  // the desk has no question or grant with the order's id
)

type (
	clientConn = wire.Conn[report, order]
	serverConn = wire.Conn[order, report]
)

// withSocket gives use the control socket's address. An address has about 100 bytes, which a folder's path
// can exceed, so on Linux it goes by way of a descriptor.
func (w *Workspace) withSocket(use func(*net.UnixAddr) error) error {
	const name = "control.sock"
	if runtime.GOOS != "linux" {
		return use(&net.UnixAddr{Net: "unix", Name: w.path(name)})
	}
	dir, err := os.Open(w.path(""))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)})
}

// listen needs the workspace's lock.
func (w *Workspace) listen() (l *net.UnixListener, err error) {
	err = w.withSocket(func(addr *net.UnixAddr) error {
		_ = os.Remove(addr.Name) // one left from an earlier run; if it stays, listening fails
		l, err = net.ListenUnix("unix", addr)
		if err == nil {
			l.SetUnlinkOnClose(false)
		}
		return err
	})
	return l, err
}

func (w *Workspace) dial() (*clientConn, error) {
	var conn *net.UnixConn
	err := w.withSocket(func(addr *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, addr)
		return err
	})
	if err != nil {
		return nil, err
	}
	return wire.New[report, order](conn), nil
}

// How long a workspace may take to say how it is, and to carry out an order.
const (
	statusPatience = 5 * time.Second
	orderPatience  = time.Minute
)

var (
	errNotRunning = errors.New("is not running")
	errSilent     = errors.New("does not answer; if its verbot proxy is suspended, continue it with fg")
)

// request gives an order, and returns the first answer.
func (w *Workspace) request(o order, patience time.Duration) (report, error) {
	conn, err := w.dial()
	if err != nil {
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errNotRunning)
	}
	defer conn.Close()
	timeout := time.AfterFunc(patience, func() { conn.Close() })
	var r report
	err = conn.Send(o)
	if err == nil {
		r, _, err = conn.Receive()
	}
	timedOut := !timeout.Stop()
	switch {
	case err != nil && timedOut:
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errSilent)
	case err != nil:
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errNotRunning)
	case r.Kind == unknownID:
		return report{}, ask.ErrUnknown
	case r.Kind == failed:
		return report{}, errors.New(r.Text)
	}
	return r, nil
}

// The states of a workspace.
const (
	stateRunning = "running"
	statePaused  = "paused"
	stateStopped = "stopped"
	stateSilent  = "silent" // it does not answer in time, as a suspended verbot proxy does not
)

func (w *Workspace) askState(patience time.Duration) string {
	switch r, err := w.request(order{Op: opStatus}, patience); {
	case errors.Is(err, errSilent):
		return stateSilent
	case err != nil:
		return stateStopped
	default:
		return r.Text
	}
}

// Glance returns whether the workspace is running, paused, stopped or silent, and what its desk has.
func (w *Workspace) Glance(patience time.Duration) (status string, desk ask.State) {
	status = w.askState(patience)
	if status == stateStopped || status == stateSilent {
		return status, ask.State{}
	}
	r, _ := w.request(order{Op: opDesk}, patience) // one that has just ended has nothing
	return status, r.Desk
}

// Pause stops a running workspace's processes and traffic. It returns what to tell the user.
func (w *Workspace) Pause() (string, error) { return w.controlRunning(opPause) }

// Resume ends a pause. It returns what to tell the user.
func (w *Workspace) Resume() (string, error) { return w.controlRunning(opResume) }

func (w *Workspace) controlRunning(op op) (string, error) {
	r, err := w.request(order{Op: op}, orderPatience)
	if !errors.Is(err, errNotRunning) {
		return r.Text, err
	}
	var others []string
	list, _ := List(w.Dirs) // it only improves the message
	for _, s := range list {
		if s.State != stateStopped {
			others = append(others, fmt.Sprintf("%s (%s)", s.Name, s.State))
		}
	}
	if others != nil {
		return "", fmt.Errorf("%w; name one of these with --workspace: %s", err, strings.Join(others, ", "))
	}
	return "", err
}
