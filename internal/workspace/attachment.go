package workspace

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"verbot/internal/workspace/terminal"
)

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
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGWINCH)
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
			a.resize()
			if a.relay.Attended() {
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
			// On a full screen, the prompt says it all, and a message would spoil the picture.
			prompted = r.Prompted && a.relay.CanPrompt() && a.relay.FullScreen()
			if !prompted {
				a.relay.Say(r.Text)
			}
		case resumed:
			a.paused.Store(false)
			a.relay.HoldKeys(nil)
			if !prompted {
				a.relay.Say(r.Text)
			}
		case asked:
			if !a.relay.CanPrompt() {
				a.relay.Say(r.Text)
			}
		case notice:
			a.relay.Say(r.Text)
		default:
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
