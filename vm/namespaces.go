package vm

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"verbot/internal/host/wire"
)

// An initRequest goes from the host to the guest's init process, and an initReply goes back.
type initRequest struct {
	ID int
	Op initOp

	Layout    layout
	Guards    []Guard
	HostPorts []PortRange
	Exec      execRequest
	PID       int
	Signal    syscall.Signal
	Port      uint16
}

type initOp uint8

const (
	opNetwork initOp = iota + 1
	opBuild
	opExec
	opSignal
	opPause
	opResume
	opGuard
	opHostPorts
	opDial
	opWakeOnExit
)

type layout struct {
	Home, HomeDir string
	Mounts        []Mount
	Links         []Link
	Files         []File
	// ForHypervisor says that the commands are not the user's, but the programs that make a virtual machine.
	ForHypervisor bool
}

// An execRequest's files are sent with it: one for each stream that is not the terminal, and then any others.
type execRequest struct {
	Args, Env  []string
	Dir        string
	Terminal   [3]bool
	Rows, Cols uint16
}

type initReply struct {
	// ID is the request's. With IsEvent, it is that of the request that started the command.
	ID      int
	IsEvent bool
	Event   Event

	Failure string
	Errno   syscall.Errno
	Code    int
	PID     int

	files []*os.File
}

// namespaces is a guest that shares the host's kernel.
type namespaces struct {
	init    *exec.Cmd
	conn    *wire.Conn[initReply, initRequest]
	layout  layout
	capture capture
	closing sync.Once
	done    chan struct{}

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan initReply
	running map[int]chan Event
}

// Start starts a guest in namespaces, which runs no command yet. An error says why it cannot be isolated,
// and how to fix that.
func Start(spec Spec) (Guest, error) { return Prepare(spec.HostPorts).Start(spec) }

func newNamespaces(forHypervisor bool) (*namespaces, error) {
	conn, theirs, err := wire.Pair[initReply, initRequest]()
	if err != nil {
		return nil, err
	}
	g := &namespaces{conn: conn, done: make(chan struct{}), waiting: map[int]chan initReply{}, running: map[int]chan Event{}}
	g.init, err = startInit(theirs, forHypervisor)
	theirs.Close()
	if err != nil {
		conn.Close()
		return nil, err
	}
	go g.receive()
	return g, nil
}

func (g *namespaces) receive() {
	for {
		r, files, err := g.conn.Receive()
		if err != nil {
			break
		}
		r.files = files
		g.deliver(r)
	}
	_ = g.init.Wait() // the closed connection has already shown that it ended
	close(g.done)
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, events := range g.running {
		close(events)
		delete(g.running, id)
	}
}

func (g *namespaces) deliver(r initReply) {
	g.mu.Lock()
	defer g.mu.Unlock()
	events := g.running[r.ID]
	switch {
	case !r.IsEvent:
		g.waiting[r.ID] <- r
		delete(g.waiting, r.ID)
	case !r.Event.Stopped:
		events <- r.Event
		close(events)
		delete(g.running, r.ID)
	case len(events) == 0: // which leaves room for the end
		events <- r.Event
	}
}

// An initError is an error that the init process has reported.
type initError struct {
	text  string
	errno syscall.Errno
}

func (f *initError) Error() string { return f.text }
func (f *initError) Unwrap() error { return f.errno }

func (g *namespaces) newID() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastID++
	return g.lastID
}

func (g *namespaces) call(req initRequest, files ...*os.File) (initReply, error) {
	if req.ID == 0 {
		req.ID = g.newID()
	}
	replied := make(chan initReply, 1)
	g.mu.Lock()
	g.waiting[req.ID] = replied
	g.mu.Unlock()
	if err := g.conn.Send(req, files...); err != nil {
		return initReply{}, fmt.Errorf("%w: %w", errEnded, err)
	}
	var r initReply
	select {
	case r = <-replied:
	case <-g.done:
		if len(replied) == 0 {
			return initReply{}, errEnded
		}
		r = <-replied
	}
	switch {
	case r.Code != 0:
		return r, &StartError{r.Failure, r.Code}
	case r.Failure != "":
		return r, &initError{r.Failure, r.Errno}
	}
	return r, nil
}

func (g *namespaces) do(req initRequest) error {
	_, err := g.call(req)
	return err
}

func (g *namespaces) Run(c Command) (*Process, error) {
	terminal, files := wire.PackStdio(c.Stdio)
	req := initRequest{ID: g.newID(), Op: opExec, Exec: execRequest{c.Args, c.Env, c.Dir, terminal, c.Rows, c.Cols}}
	events := make(chan Event, 2)
	g.mu.Lock()
	g.running[req.ID] = events
	g.mu.Unlock()
	r, err := g.call(req, append(files, c.extra...)...)
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.running, req.ID)
		return nil, err
	}
	p := &Process{Events: events, pid: r.PID}
	p.signal = func(s syscall.Signal) error { return g.do(initRequest{Op: opSignal, PID: r.PID, Signal: s}) }
	if len(r.files) > 0 {
		p.Terminal = r.files[0]
	}
	return p, nil
}

func (g *namespaces) Pause() error { return g.do(initRequest{Op: opPause}) }

func (g *namespaces) Resume() error { return g.do(initRequest{Op: opResume}) }

func (g *namespaces) Guard(guards []Guard) error {
	return g.do(initRequest{Op: opGuard, Guards: guards})
}

// guardOrClose ends the guest if a guard cannot be applied, and first tells failed, which may be nil.
func (g *namespaces) guardOrClose(guards []Guard, failed func(error)) {
	if len(guards) == 0 {
		return
	}
	err := g.Guard(guards)
	if err == nil {
		return
	}
	if failed != nil && !errors.Is(err, errEnded) {
		failed(err)
	}
	g.Close()
}

func (g *namespaces) SetHostPorts(ports []PortRange) error {
	g.capture.hostPorts.Store(&ports)
	return g.do(initRequest{Op: opHostPorts, HostPorts: ports})
}

func (g *namespaces) WriteHome(name string, content []byte) error {
	return writeHome(g.layout.HomeDir, name, content)
}

func (g *namespaces) ReadHome(name string) ([]byte, error) { return readHome(g.layout.HomeDir, name) }

func (g *namespaces) RemoveHome(name string) error { return removeHome(g.layout.HomeDir, name) }

func (g *namespaces) Dial(port uint16) (net.Conn, error) {
	r, err := g.call(initRequest{Op: opDial, Port: port})
	if err != nil {
		return nil, err
	}
	defer wire.Close(r.files...)
	return net.FileConn(r.files[0])
}

func (g *namespaces) Close() {
	g.closing.Do(func() {
		_ = g.init.Process.Kill() // it may have ended already
		<-g.done
		g.conn.Close()
		g.capture.close()
		removeMountPoints(g.layout)
	})
}
