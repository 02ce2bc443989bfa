package vm

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"verbot/internal/host/wire"
	"verbot/vm/internal/channel"
)

// A command is the agent's side of one that the host has started.
type command struct {
	pid    int
	events chan Event
	// ends are the agent's ends of its streams.
	ends     [terminalStream + 1]*os.File
	attached sync.WaitGroup
	ended    atomic.Bool
}

// exec starts a command. Its streams are held until the host attaches to them.
func (a *agent) exec(req agentRequest, s *channel.Stream) (follow func(), err error) {
	c := &command{events: make(chan Event, 2)}
	theirs, err := c.openPipes(req)
	defer wire.Close(theirs...)
	a.mu.Lock() // so that the command is known by the time it is reaped
	defer a.mu.Unlock()
	var started initReply
	if err == nil {
		started, err = startCommand(req.Exec, theirs, a.user)
	}
	if len(started.files) > 0 {
		defer wire.Close(started.files...)
		if err == nil {
			c.ends[terminalStream], err = wire.Pollable(started.files[0])
		}
	}
	if err != nil {
		wire.Close(c.ends[:]...)
		return nil, err
	}
	for _, end := range c.ends {
		if end != nil {
			c.attached.Add(1)
		}
	}
	c.pid, a.commands[s.ID()] = started.PID, c
	return func() {
		c.sendStatuses(s)
		c.attached.Wait()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.commands, s.ID())
	}, nil
}

// openPipes returns the command's ends of its streams that are not the terminal.
func (c *command) openPipes(req agentRequest) (theirs []*os.File, err error) {
	for number, isTerminal := range req.Exec.Terminal {
		if isTerminal {
			continue
		}
		if number == 2 && req.Merged {
			return append(theirs, theirs[len(theirs)-1]), nil
		}
		ours, other, err := os.Pipe()
		if err != nil {
			return theirs, err
		}
		if number == 0 {
			ours, other = other, ours
		}
		c.ends[number] = ours
		theirs = append(theirs, other)
	}
	return theirs, nil
}

func (a *agent) reap() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for pid, event := range reapChildren {
		for _, c := range a.commands {
			if c.pid == pid && !c.ended.Load() && (!event.Stopped || len(c.events) == 0) {
				c.ended.Store(!event.Stopped)
				c.events <- event
			}
		}
	}
}

// sendStatuses sends the host a status each time the command stops, and one when it ends. A write fails only if the host has gone.
func (c *command) sendStatuses(to io.Writer) {
	event := <-c.events
	for ; event.Stopped; event = <-c.events {
		_ = channel.Status{State: channel.Stopped}.Write(to)
	}
	c.ends[0].Close()
	for _, end := range c.ends[1:] {
		_ = end.SetReadDeadline(time.Unix(1, 0))
	}
	_ = channel.Status{State: channel.Exited, Code: uint8(event.Code)}.Write(to)
}

// controlCommand carries out a request about a command that has been started.
func (a *agent) controlCommand(req agentRequest, s *channel.Stream) (rest func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.commands[req.Command]
	switch {
	case c == nil:
		return nil, os.ErrProcessDone
	case req.Kind == agentAttach:
		return func() { c.attach(req.Stream, s) }, nil
	case c.ended.Load():
		return nil, os.ErrProcessDone
	case req.Kind == agentSignal:
		return nil, signalCommand(c.pid, req.Signal)
	default:
		return nil, withDescriptor(c.ends[terminalStream], func(fd int) error {
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: req.Rows, Col: req.Cols})
		})
	}
}

func withDescriptor(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { err = use(int(fd)) }), err)
}

func (c *command) attach(number int, s *channel.Stream) {
	defer c.attached.Done()
	end := c.ends[number]
	defer end.Close() // which gives the command its end of input, its SIGPIPE or its hang-up
	switch number {
	case 0:
		s.Receive(end)
		return
	case terminalStream:
		go s.Receive(end)
	}
	s.Send(&drainingReader{file: end, left: drainLimit}, func() { end.Close() })
}

// After a command has ended, its output is read until it goes idle, or up to what a pipe can hold: a process that it left behind may
// keep the stream open.
const (
	drainTimeoutMillis = 50 // milliseconds
	drainLimit         = 2 << 20
)

// A drainingReader reads a stream of a command's. The file's deadline passes when the command ends.
type drainingReader struct {
	file *os.File
	left int
}

func (r *drainingReader) Read(p []byte) (n int, err error) {
	n, err = r.file.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	// No deadline would do here: on a busy machine it could pass before what is there has been read.
	err = withDescriptor(r.file, func(fd int) (err error) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, drainTimeoutMillis) // the read below reports any error
		n, err = unix.Read(fd, p)
		return err
	})
	if err != nil || n == 0 || r.left <= 0 {
		return 0, io.EOF
	}
	r.left -= max(n, drainLimit/1000)
	return n, nil
}
