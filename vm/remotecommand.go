package vm

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"verbot/internal/host/wire"
	"verbot/vm/internal/channel"
)

// A remoteCommand is the host's side of a command in a virtual machine.
type remoteCommand struct {
	machine *machine
	// statusStream is the stream that started the command. The agent reports its stops and its end there.
	statusStream *channel.Stream
	// ends are the host's ends of the command's streams.
	ends    [terminalStream + 1]*os.File
	outputs sync.WaitGroup
	// killed is closed when the command counts as killed, whatever the guest says.
	killed chan struct{}
	kill   func()
}

func (g *machine) Run(c Command) (p *Process, err error) {
	r := &remoteCommand{machine: g, killed: make(chan struct{})}
	r.kill = sync.OnceFunc(func() { close(r.killed) })
	events := make(chan Event, 2)
	p = &Process{Events: events, signal: r.signal, resize: r.resize}
	terminal, _ := wire.PackStdio(c.Stdio)
	req := agentRequest{
		Kind: agentExec, Exec: execRequest{c.Args, append(slices.Clone(c.Env), machineMarker), c.Dir, terminal, c.Rows, c.Cols},
	}
	req.Merged = sameFile(c.Stdio[1], c.Stdio[2])
	if req.Merged {
		c.Stdio[2] = nil
	}
	p.Terminal, err = r.openEnds(c.Stdio, slices.Contains(terminal[:], true))
	if err == nil {
		r.statusStream, err = g.sendWithTimeout(req, g.timeouts.request)
	}
	if err != nil {
		wire.Close(append(r.ends[:], p.Terminal)...)
		return nil, err
	}
	for number, end := range r.ends {
		if end != nil && number == 0 {
			go r.attach(number, end)
		} else if end != nil {
			r.outputs.Go(func() { r.attach(number, end) })
		}
	}
	go r.forwardEvents(events)
	return p, nil
}

func sameFile(a, b *os.File) bool {
	ia, err1 := a.Stat()
	ib, err2 := b.Stat()
	return err1 == nil && err2 == nil && os.SameFile(ia, ib)
}

// openEnds returns the caller's end of the terminal.
func (r *remoteCommand) openEnds(stdio [3]*os.File, hasTerminal bool) (theirs *os.File, err error) {
	for number, f := range stdio {
		if f != nil {
			r.ends[number], err = wire.Pollable(f)
			if err != nil {
				return nil, err
			}
		}
	}
	if !hasTerminal {
		return nil, nil
	}
	ours, theirs, err := wire.SocketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	r.ends[terminalStream], err = ours.File()
	return theirs, err
}

// attach carries one stream to its end.
func (r *remoteCommand) attach(number int, end *os.File) {
	defer end.Close()
	s, err := r.machine.send(agentRequest{Kind: agentAttach, Command: r.statusStream.ID(), Stream: number})
	if err != nil {
		return
	}
	defer s.Close()
	interrupt := func() { end.Close() }
	switch number {
	case 0:
		s.Send(end, interrupt)
	case terminalStream:
		go s.Send(end, func() {})
		fallthrough
	default:
		s.Receive(end)
	}
}

// forwardEvents turns the command's statuses into events. The exit event comes after the last of its output.
func (r *remoteCommand) forwardEvents(events chan Event) {
	defer close(events)
	defer wire.Close(r.ends[:]...)
	stops := make(chan struct{}, 1)
	ended := make(chan channel.Status, 1)
	go func() {
		defer close(ended)
		defer r.statusStream.Close()
		status, err := channel.ReadStatus(r.statusStream)
		for ; err == nil && status.State == channel.Stopped; status, err = channel.ReadStatus(r.statusStream) {
			select {
			case stops <- struct{}{}:
			default:
			}
		}
		if err == nil && status.State == channel.Exited {
			r.outputs.Wait()
			ended <- status
		}
	}()
	for {
		select {
		case <-stops:
			if len(events) == 0 { // which leaves room for the end
				events <- Event{Stopped: true}
			}
		case status, ok := <-ended:
			if ok && !r.machine.ending.Load() {
				events <- Event{Code: int(status.Code)}
			}
			return
		case <-r.killed:
			events <- Event{Code: 128 + int(syscall.SIGKILL)}
			return
		}
	}
}

func (r *remoteCommand) signal(s syscall.Signal) error {
	if s == syscall.SIGKILL && r.machine.paused.Load() {
		defer r.kill()
	} else if s == syscall.SIGKILL {
		time.AfterFunc(r.machine.timeouts.update, r.kill)
	}
	guestSignal, known := linuxSignals[s]
	if !known {
		return errors.ErrUnsupported
	}
	return r.machine.enqueue(agentRequest{Kind: agentSignal, Command: r.statusStream.ID(), Signal: guestSignal})
}

// linuxSignals has the guest's number for each signal, since those of macOS differ.
var linuxSignals = map[syscall.Signal]syscall.Signal{
	syscall.SIGHUP: 1, syscall.SIGINT: 2, syscall.SIGQUIT: 3, syscall.SIGKILL: 9, syscall.SIGUSR1: 10, syscall.SIGUSR2: 12,
	syscall.SIGTERM: 15, syscall.SIGCONT: 18, syscall.SIGSTOP: 19, syscall.SIGTSTP: 20,
}

func (r *remoteCommand) resize(rows, cols uint16) error {
	return r.machine.enqueue(agentRequest{Kind: agentResize, Command: r.statusStream.ID(), Rows: rows, Cols: cols})
}
