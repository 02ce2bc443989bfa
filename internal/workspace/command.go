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
	outbox chan parcel
	// orders has what the client sends after its first, and is closed when it has gone.
	orders chan order
	tally  tally
}

type parcel struct {
	report
	files []*os.File
}

// tell drops a notice that the client has no room for.
func (c *client) tell(r report) {
	isNotice := r.Kind == notice || r.Kind == asked
	if isNotice && len(c.outbox) >= cap(c.outbox)/2 {
		return // the other half is kept for reports that change what the client does
	}
	select {
	case c.outbox <- parcel{report: r}:
	default:
	}
}

func (c *client) listen() {
	defer close(c.orders)
	for o, _, err := c.conn.Receive(); err == nil; o, _, err = c.conn.Receive() {
		select {
		case c.orders <- o:
		default: // its command has ended, or takes no signals
		}
	}
}

// watchStart returns a context that ends if the client is signalled, or goes, before its command has been
// started. interruption ends the watch, and returns that signal or 0.
func (c *client) watchStart() (ctx context.Context, interruption func() syscall.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	got := make(chan syscall.Signal, 1)
	go func() {
		defer cancel()
		select {
		case o := <-c.orders:
			got <- cmp.Or(o.Signal, syscall.SIGHUP)
		case <-ctx.Done():
			got <- 0
		}
	}()
	return ctx, func() syscall.Signal {
		cancel()
		return <-got
	}
}

// admit adds a client, or returns nil if the workspace is ending.
func (s *supervisor) admit(conn *serverConn, o order) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending {
		return nil
	}
	c := &client{conn: conn, attended: o.Attended, outbox: make(chan parcel, 256), orders: make(chan order, 64)}
	go c.listen()
	s.clients = append(s.clients, c)
	s.farewells.Go(func() {
		defer conn.Close()
		for p := range c.outbox {
			_ = conn.Send(p.report, p.files...) // a client that has gone is noticed by its reader
			wire.Close(p.files...)
		}
	})
	return c
}

// leave gives a client its last report. The last client gets it once the workspace has ended.
func (s *supervisor) leave(c *client, last report) {
	s.mu.Lock()
	s.ending = len(s.clients) == 1
	if s.ending {
		s.mu.Unlock()
		s.shutDown()
		s.mu.Lock()
	}
	s.clients = slices.DeleteFunc(s.clients, func(other *client) bool { return other == c })
	s.mu.Unlock()
	if last.Kind == exited {
		last.Text = c.tally.String()
	}
	last.Warning = s.lossWarning()
	c.outbox <- parcel{report: last}
	close(c.outbox)
}

func (s *supervisor) join(conn *serverConn, o order, files []*os.File) {
	refusal := report{Kind: ending}
	if err := s.checkJoin(&o.Workspace, o.Env); err != nil {
		refusal = failure(err)
	} else if c := s.admit(conn, o); c != nil {
		if s.Observe {
			c.tell(report{Kind: notice, Text: "verbot: " + observing})
		}
		s.run(c, o, files)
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
	case s.status() == statePaused:
		return fmt.Errorf("workspace %s is paused; to go on, run: verbot resume --workspace %[1]s", s.Name)
	}
	loader, current := w.Loader(), s.current.Load()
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
func (s *supervisor) run(c *client, o order, files []*os.File) {
	command := vm.Command{Args: o.Args, Env: s.guestEnv(o.Env, o.Dir), Dir: o.Dir, Rows: o.Rows, Cols: o.Cols}
	command.Stdio, _ = wire.UnpackStdio(o.Terminal, files)
	process, err := s.guest.Run(command)
	wire.Close(files...)
	if err != nil {
		s.leave(c, failure(err))
		return
	}
	start := parcel{report: report{Kind: started}}
	if process.Terminal != nil {
		start.files = []*os.File{process.Terminal}
	}
	c.outbox <- start
	go relaySignals(c.orders, process)

	for event := range process.Events {
		if !event.Stopped {
			s.leave(c, report{Kind: exited, Code: event.Code})
			return
		}
		c.tell(report{Kind: suspended})
	}
	s.mu.Lock()
	cause := cmp.Or(s.cause, errors.New("the workspace ended unexpectedly"))
	s.mu.Unlock()
	s.leave(c, failure(cause))
}

// relaySignals passes on a client's signals, and ends the command of a client that has gone.
// A signal fails only when the command has ended.
func relaySignals(orders <-chan order, process *vm.Process) {
	for o := range orders {
		if o.Op == opResize {
			_ = process.Resize(o.Rows, o.Cols)
		} else {
			_ = process.Signal(o.Signal)
		}
	}
	_ = process.Signal(syscall.SIGHUP)
	time.AfterFunc(hangUpGrace, func() { _ = process.Signal(syscall.SIGKILL) })
}
