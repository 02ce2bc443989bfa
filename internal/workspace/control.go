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

// A request is a message from a client to the process that runs the workspace.
type request struct {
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
	opWatchApprovals // the server sends a report now and after each change
	opAnswer
	opRevoke
)

// A report is a message from the workspace to a client. Its text is safe to print.
type report struct {
	Kind      reportKind
	Text      string
	Code      int
	Recipe    image.Recipe
	Approvals ask.State
	// Prompted says that a pause comes with a question.
	Prompted bool
	// Warning follows the summary in a last report, and is shown even where the summary is not.
	Warning string
}

type reportKind uint8

const (
	reportNotice    reportKind = iota + 1
	reportStarted              // with the terminal's master, if there is one
	reportSuspended            // the command has stopped itself
	reportPaused
	reportResumed
	reportExited
	reportFailed
	reportNeedsImage // the workspace can be started once the client has built its recipe
	reportEnding     // the workspace is shutting down, and a new one can be started
	reportQuestion   // a notice for a client that cannot show the question
	reportUnknownID  // no question or grant has the request's id
)

type (
	clientConn = wire.Conn[report, request]
	serverConn = wire.Conn[request, report]
)

// withSocket calls use with the control socket's address. An address is limited to about 100 bytes, which the folder's path can
// exceed, so on Linux it names the folder by a file descriptor.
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
	return wire.New[report, request](conn), nil
}

// How long a workspace may take to report its state, and to carry out any other request.
const (
	statusTimeout  = 5 * time.Second
	requestTimeout = time.Minute
)

var (
	errNotRunning   = errors.New("is not running")
	errUnresponsive = errors.New("does not answer; if its verbot proxy is suspended, continue it with fg")
)

// call sends a request, and returns the first report.
func (w *Workspace) call(req request, timeout time.Duration) (report, error) {
	conn, err := w.dial()
	if err != nil {
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errNotRunning)
	}
	defer conn.Close()
	timer := time.AfterFunc(timeout, func() { conn.Close() })
	var r report
	err = conn.Send(req)
	if err == nil {
		r, _, err = conn.Receive()
	}
	timedOut := !timer.Stop()
	switch {
	case err != nil && timedOut:
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errUnresponsive)
	case err != nil:
		return report{}, fmt.Errorf("workspace %s %w", w.Name, errNotRunning)
	case r.Kind == reportUnknownID:
		return report{}, ask.ErrUnknown
	case r.Kind == reportFailed:
		return report{}, errors.New(r.Text)
	}
	return r, nil
}

// The states of a workspace.
const (
	stateRunning      = "running"
	statePaused       = "paused"
	stateStopped      = "stopped"
	stateUnresponsive = "silent" // such as a suspended verbot proxy
)

func (w *Workspace) queryState(timeout time.Duration) string {
	r, err := w.call(request{Op: opStatus}, timeout)
	switch {
	case errors.Is(err, errUnresponsive):
		return stateUnresponsive
	case err != nil:
		return stateStopped
	default:
		return r.Text
	}
}

// Status returns whether the workspace is running, paused, stopped or silent, and its questions and grants.
func (w *Workspace) Status(timeout time.Duration) (status string, approvals ask.State) {
	status = w.queryState(timeout)
	if status == stateStopped || status == stateUnresponsive {
		return status, ask.State{}
	}
	r, _ := w.call(request{Op: opWatchApprovals}, timeout) // one that has just ended has nothing
	return status, r.Approvals
}

// Pause stops a running workspace's processes and traffic. It returns what to tell the user.
func (w *Workspace) Pause() (string, error) { return w.callRunning(opPause) }

// Resume ends a pause. It returns what to tell the user.
func (w *Workspace) Resume() (string, error) { return w.callRunning(opResume) }

func (w *Workspace) callRunning(op op) (string, error) {
	r, err := w.call(request{Op: op}, requestTimeout)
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
