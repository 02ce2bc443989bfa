package workspace

import (
	"errors"
	"fmt"
	"net"
	"os"

	"verbot/internal/host/text"
	"verbot/internal/host/wire"
	"verbot/internal/workspace/ask"
	"verbot/vm"
)

// A controlServer serves the requests that come in on a workspace's control socket.
type controlServer struct {
	pauser    *pauser
	approvals *ask.ApprovalQueue
	// serveRun serves a verbot run, and closes its connection.
	serveRun func(conn *serverConn, req request, files []*os.File)
}

// serve returns when the listener is closed.
func (s *controlServer) serve(l *net.UnixListener) {
	wire.Accept(l, func(conn net.Conn) { s.serveConn(wire.New[request, report](conn.(*net.UnixConn))) })
}

func (s *controlServer) serveConn(conn *serverConn) {
	req, files, err := conn.Receive()
	if req.Op == opRun {
		s.serveRun(conn, req, files)
		return
	}
	defer conn.Close()
	if err != nil {
		return
	}
	var message string
	switch req.Op {
	case opPause:
		message, err = s.pauser.pause(nil)
	case opResume:
		message, err = s.pauser.resume()
	case opAnswer:
		message, err = s.approvals.Answer(req.Reply)
	case opRevoke:
		message, err = s.approvals.Revoke(req.Reply.ID)
	case opWatchApprovals:
		s.streamApprovals(conn)
		return
	default:
		message = s.pauser.status()
	}
	r := report{Kind: reportNotice, Text: message}
	if err != nil {
		r = errorReport(err)
	}
	_ = conn.Send(r) // the client may have gone
}

// streamApprovals sends the queue's state now and after each change, until the client disconnects.
func (s *controlServer) streamApprovals(conn *serverConn) {
	gone := make(chan struct{})
	go func() {
		_, _, _ = conn.Receive() // the client sends nothing more
		close(gone)
	}()
	for {
		state, changed := s.approvals.State()
		if conn.Send(report{Kind: reportNotice, Approvals: state}) != nil {
			return
		}
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}

// A reporter sends a report to the user: to the terminals of the running commands, or to a bare proxy's standard error.
type reporter func(report)

func (send reporter) noticef(format string, args ...any) {
	send(report{Kind: reportNotice, Text: "verbot: " + text.Printable(fmt.Sprintf(format, args...))})
}

func (send reporter) warnf(format string, args ...any) { send.noticef("warning: "+format, args...) }

func errorReport(err error) report {
	r := report{Kind: reportFailed, Text: text.Lines(err.Error(), "\n"), Code: ExitFailure}
	if missing, ok := errors.AsType[missingImageError](err); ok {
		r.Kind, r.Recipe = reportNeedsImage, missing.Recipe
	} else if notStarted, ok := errors.AsType[*vm.StartError](err); ok {
		r.Code = notStarted.Code
	} else if errors.Is(err, ask.ErrUnknown) {
		r.Kind = reportUnknownID
	}
	return r
}
