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

// run sends the request, and handles reports until the last one, which it returns. That is zero if the supervisor has gone.
func (a *attachment) run(req request, files []*os.File) report {
	if a.conn.Send(req, files...) != nil {
		return report{}
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGWINCH)
	signal.Ignore(syscall.SIGPIPE) // the command, not verbot, should notice a closed output
	defer close(signals)
	defer signal.Stop(signals)
	go a.forwardSignals(signals)
	prompted := false
	for {
		r, files, err := a.conn.Receive()
		if err != nil {
			return report{}
		}
		switch r.Kind {
		case reportStarted:
			if err := a.relay.Start(append(files, nil)[0]); err != nil {
				return errorReport(err)
			}
			a.started.Store(true)
			a.resize()
			if a.relay.HasTerminal() {
				go a.promptForApprovals()
			}
		case reportSuspended:
			if a.relay.Suspend() {
				a.resize()
				a.signal(syscall.SIGCONT)
			}
		case reportPaused:
			a.paused.Store(true)
			a.relay.DropKeys(func() { a.signal(syscall.SIGKILL) })
			if a.relay.HasTerminal() {
				r.Text += ", or press Ctrl-C to end the run"
			}
			// On a full screen, the prompt says it all, and a message would spoil the picture.
			prompted = r.Prompted && a.relay.CanPrompt() && a.relay.FullScreen()
			if !prompted {
				a.relay.Print(r.Text)
			}
		case reportResumed:
			a.paused.Store(false)
			a.relay.DropKeys(nil)
			if !prompted {
				a.relay.Print(r.Text)
			}
		case reportQuestion:
			if !a.relay.CanPrompt() {
				a.relay.Print(r.Text)
			}
		case reportNotice:
			a.relay.Print(r.Text)
		default:
			return r
		}
	}
}

func (a *attachment) forwardSignals(signals <-chan os.Signal) {
	for s := range signals {
		switch {
		case s == syscall.SIGWINCH:
			a.resize()
		case a.paused.Load() && s != syscall.SIGUSR1 && s != syscall.SIGUSR2:
			a.signal(syscall.SIGKILL) // a stopped process ignores other signals
		default:
			a.signal(s.(syscall.Signal))
		}
	}
}

// resize sets the terminal's size directly and through the supervisor, since only that knows which kind of terminal the guest has.
func (a *attachment) resize() {
	if rows, cols := a.relay.Size(); a.started.Load() && a.relay.HasTerminal() {
		a.relay.Resize(rows, cols)
		_ = a.conn.Send(request{Op: opResize, Rows: rows, Cols: cols}) // as in signal
	}
}

func (a *attachment) signal(s syscall.Signal) {
	_ = a.conn.Send(request{Op: opSignal, Signal: s}) // run notices a supervisor that has gone
}
