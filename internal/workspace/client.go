package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/wire"
	"verbot/swap"
	"verbot/swap/source"
	"verbot/vm"
)

// hangUpGrace is how long a command may outlive its client.
const hangUpGrace = 2 * time.Second

// A client is the supervisor's view of one verbot run.
type client struct {
	conn     *serverConn
	attended bool
	// outbox keeps a client that is not reading, such as a suspended one, from holding up the workspace.
	outbox chan queuedReport
	// requests has the client's requests after the first. It is closed when the client disconnects.
	requests chan request
	traffic  trafficSummary
}

type queuedReport struct {
	report
	files []*os.File
}

// sendReport queues a report. It drops notices for a client that is not reading.
func (c *client) sendReport(r report) {
	isNotice := r.Kind == reportNotice || r.Kind == reportQuestion
	if isNotice && len(c.outbox) >= cap(c.outbox)/2 {
		return // the other half is kept for reports that change what the client does
	}
	select {
	case c.outbox <- queuedReport{report: r}:
	default:
	}
}

func (c *client) readRequests() {
	defer close(c.requests)
	for req, _, err := c.conn.Receive(); err == nil; req, _, err = c.conn.Receive() {
		select {
		case c.requests <- req:
		default: // its command has ended, or takes no signals
		}
	}
}

// watchStart returns a context that ends if the client gets a signal or disconnects before its command starts. interruption ends the
// watch, and returns that signal or 0.
func (c *client) watchStart() (ctx context.Context, interruption func() syscall.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	got := make(chan syscall.Signal, 1)
	go func() {
		defer cancel()
		select {
		case req := <-c.requests:
			got <- cmp.Or(req.Signal, syscall.SIGHUP)
		case <-ctx.Done():
			got <- 0
		}
	}()
	return ctx, func() syscall.Signal {
		cancel()
		return <-got
	}
}

// addClient adds a client, or returns nil if the workspace is ending.
func (s *supervisor) addClient(conn *serverConn, req request) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending {
		return nil
	}
	c := &client{conn: conn, attended: req.Attended, outbox: make(chan queuedReport, 256), requests: make(chan request, 64)}
	go c.readRequests()
	s.clients = append(s.clients, c)
	s.senders.Go(func() {
		defer conn.Close()
		for p := range c.outbox {
			_ = conn.Send(p.report, p.files...) // a client that has gone is noticed by its reader
			wire.Close(p.files...)
		}
	})
	return c
}

// removeClient sends a client its final report. If it is the last client, the workspace is shut down first.
func (s *supervisor) removeClient(c *client, last report) {
	s.mu.Lock()
	s.ending = len(s.clients) == 1
	if s.ending {
		s.mu.Unlock()
		s.shutDown()
		s.mu.Lock()
	}
	s.clients = slices.DeleteFunc(s.clients, func(other *client) bool { return other == c })
	s.mu.Unlock()
	if last.Kind == reportExited {
		last.Text = c.traffic.String()
	}
	last.Warning = s.tracer.lossWarning()
	c.outbox <- queuedReport{report: last}
	close(c.outbox)
}

func (s *supervisor) serveRun(conn *serverConn, req request, files []*os.File) {
	refusal := report{Kind: reportEnding}
	if err := s.checkJoin(&req.Workspace, req.Env); err != nil {
		refusal = errorReport(err)
	} else if c := s.addClient(conn, req); c != nil {
		if s.Observe {
			c.sendReport(report{Kind: reportNotice, Text: "verbot: " + observeWarning})
		}
		s.run(c, req, files)
		return
	}
	wire.Close(files...)
	_ = conn.Send(refusal) // the client may have gone
	conn.Close()
}

func (s *supervisor) checkJoin(w *Workspace, env []string) error {
	differs := func(what string) error {
		return fmt.Errorf("workspace %s is running with %s; end its commands first, or name another with --workspace", s.Name, what)
	}
	switch {
	case w.Project.Root != s.Project.Root:
		return differs("another project folder, " + s.Project.Root)
	case w.TracePath != "" && hostpath.Real(w.Trace()) != hostpath.Real(s.Trace()):
		return differs("another trace, " + s.Trace())
	case s.Observe && !w.Observe:
		return differs("--observe, so its rules are not enforced")
	case w.Observe && !s.Observe:
		return differs("its rules enforced")
	case s.pauser.status() == statePaused:
		return fmt.Errorf("workspace %s is paused; to go on, run: verbot resume --workspace %[1]s", s.Name)
	}
	loader := w.Loader()
	current := s.current.Load()
	p, err := loader.Load()
	if err != nil {
		return err
	}
	if w.wantsMachine(p) && !s.layout.isMachine {
		return differs("namespaces, not in a virtual machine")
	}
	if p.Hash != current.Hash && p.Path != current.Path { // the same file is about to be reloaded
		return differs("a different policy, " + cmp.Or(current.Path, "the built-in one"))
	}
	if variable := changedSecret(current.Credentials, env); variable != "" {
		return fmt.Errorf("%w; to use the value that it has, unset %s", differs("another value of $"+variable), variable)
	}
	return loader.Verify(p)
}

// changedSecret returns a credential's variable to which a joining run gives another value than the workspace has.
// That run's requests would go out with a credential that it did not ask for.
func changedSecret(credentials []swap.Credential, env []string) string {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if value == "" || value == os.Getenv(name) {
			continue
		}
		for _, credential := range credentials {
			variable, fromEnv := credential.Source.(source.Env)
			if fromEnv && string(variable) == name {
				return name
			}
		}
	}
	return ""
}

// run runs a client's command to its end.
func (s *supervisor) run(c *client, req request, files []*os.File) {
	command := vm.Command{Args: req.Args, Env: s.guestEnv(req.Env, req.Dir), Dir: req.Dir, Rows: req.Rows, Cols: req.Cols}
	command.Stdio, _ = wire.UnpackStdio(req.Terminal, files)
	process, err := s.guest.Run(command)
	wire.Close(files...)
	if err != nil {
		s.removeClient(c, errorReport(err))
		return
	}
	start := queuedReport{report: report{Kind: reportStarted}}
	if process.Terminal != nil {
		start.files = []*os.File{process.Terminal}
	}
	c.outbox <- start
	go relaySignals(c.requests, process)

	for event := range process.Events {
		if !event.Stopped {
			s.removeClient(c, report{Kind: reportExited, Code: event.Code})
			return
		}
		c.sendReport(report{Kind: reportSuspended})
	}
	s.mu.Lock()
	cause := cmp.Or(s.cause, errors.New("the workspace ended unexpectedly"))
	s.mu.Unlock()
	s.removeClient(c, errorReport(cause))
}

// relaySignals passes on a client's signals, and ends the command of a client that has gone.
// A signal fails only when the command has ended.
func relaySignals(requests <-chan request, process *vm.Process) {
	for req := range requests {
		if req.Op == opResize {
			_ = process.Resize(req.Rows, req.Cols)
		} else {
			_ = process.Signal(req.Signal)
		}
	}
	_ = process.Signal(syscall.SIGHUP)
	time.AfterFunc(hangUpGrace, func() { _ = process.Signal(syscall.SIGKILL) })
}
