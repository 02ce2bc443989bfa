// Package terminal connects the user's standard streams to a command in a guest. The guest never gets one of
// the user's descriptors: it could type into a terminal, and open a file or a pipe anew for writing.
// What it prints to a terminal is filtered, and what it changes there is undone.
package terminal

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"verbot/internal/host/wire"
)

// A Relay carries one command's streams.
type Relay struct {
	// Guest are the command's ends of the streams. Those that are nil are to be its terminal.
	Guest [3]*os.File

	tty     *os.File // the user's terminal, if any stream is one
	master  *os.File
	pipes   [3]*os.File // our ends
	outputs []*os.File
	copying sync.WaitGroup
	ended   atomic.Bool
	filter  filter // for the output of the guest's terminal
	// pipedEscape says that a sequence has gone down a pipe, and so may have reached the terminal unseen.
	pipedEscape atomic.Bool
	// onInterrupt is set while keys are not for the guest.
	onInterrupt atomic.Pointer[func()]

	modeMu sync.Mutex
	cooked *term.State // set while the terminal is raw

	// displayMu is held to write to the terminal, and guards what follows.
	displayMu     sync.Mutex
	screen        screen
	overlay       *overlay // set while a prompt is showing
	overlayClosed sync.Cond
	waiting       *Prompt // the one to show, when that can be done
	// unread are the messages that were shown on the alternate screen. They vanish with it, so they are printed again at the end.
	unread []string
}

var stdio = [3]*os.File{os.Stdin, os.Stdout, os.Stderr}

// New makes a pipe for each stream that is not a terminal.
func New() (*Relay, error) {
	r := &Relay{filter: filter{singleByte: localeIsSingleByte()}}
	r.overlayClosed.L = &r.displayMu
	for i, f := range stdio {
		if term.IsTerminal(int(f.Fd())) && (i > 0 || inForeground(f)) {
			// Output is the best stream to draw on, and input the worst, since it may be open for reading only.
			if r.tty == nil || i == 1 || r.tty == os.Stdin {
				r.tty = f
			}
			continue
		}
		if i == 2 && r.Guest[1] != nil && sameFile(os.Stdout, os.Stderr) {
			r.Guest[2] = r.Guest[1] // which keeps their order
			continue
		}
		read, write, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if f == os.Stdin {
			r.pipes[i], r.Guest[i] = write, read
		} else {
			r.pipes[i], r.Guest[i] = read, write
		}
	}
	return r, nil
}

// inForeground reports whether the terminal may be read. One that is not our controlling terminal always may.
func inForeground(tty *os.File) bool {
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err != nil || group == syscall.Getpgrp()
}

func sameFile(a, b *os.File) bool {
	ia, err1 := a.Stat()
	ib, err2 := b.Stat()
	return err1 == nil && err2 == nil && os.SameFile(ia, ib)
}

// HasTerminal reports whether any of the user's streams is a terminal.
func (r *Relay) HasTerminal() bool { return r.tty != nil }

func (r *Relay) interactive() bool { return r.Guest[0] == nil }

// Size returns the size of the user's terminal.
func (r *Relay) Size() (rows, cols uint16) {
	if r.tty != nil {
		if size, err := unix.IoctlGetWinsize(int(r.tty.Fd()), unix.TIOCGWINSZ); err == nil {
			return size.Row, size.Col
		}
	}
	return 0, 0
}

// Resize gives the guest's terminal a size, and fits any prompt to the user's.
func (r *Relay) Resize(rows, cols uint16) {
	r.displayMu.Lock()
	r.screen.lossy = r.screen.journal != nil
	if r.overlay != nil {
		r.draw()
	}
	r.displayMu.Unlock()
	if r.master == nil {
		return
	}
	if raw, err := r.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails on a socket, and once the command has gone
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
		})
	}
}

// Start begins to copy. master is the guest's terminal, if it has one.
func (r *Relay) Start(master *os.File) error {
	for _, f := range r.Guest {
		f.Close()
	}
	if master != nil {
		defer master.Close()
		var err error
		r.master, err = wire.Pollable(master)
		if err != nil {
			return err
		}
		r.makeRaw()
		r.copyOut(r.tty, r.master)
	}
	for i, pipe := range r.pipes[1:] {
		if pipe != nil {
			r.copyOut(stdio[i+1], pipe)
		}
	}
	if r.interactive() {
		go r.copyKeys()
		return nil
	}
	go func() {
		defer r.pipes[0].Close()
		if !term.IsTerminal(int(os.Stdin.Fd())) { // a job in the background would be stopped for reading
			_, _ = io.Copy(r.pipes[0], struct{ io.Reader }{os.Stdin}) // the command need not read it all
		}
	}()
	return nil
}

func (r *Relay) copyKeys() {
	var replies replyFilter
	buf := make([]byte, 4096)
	for {
		n, err := os.Stdin.Read(buf)
		keys := r.feedPrompt(replies.apply(buf[:n]))
		if interrupt := r.onInterrupt.Load(); interrupt == nil {
			_, _ = r.master.Write(keys) // the command may have ended
		} else if slices.Contains(keys, ctrlC) {
			(*interrupt)()
		}
		if err != nil {
			return
		}
	}
}

// DropKeys discards what the user types, and calls interrupt for Ctrl-C. With nil, keys reach the guest again.
func (r *Relay) DropKeys(interrupt func()) {
	if interrupt == nil {
		r.onInterrupt.Store(nil)
	} else {
		r.onInterrupt.Store(&interrupt)
	}
}

// After a command has ended, its output is read until it goes idle, or up to what a pipe can hold: a process that it left behind may
// keep the stream open.
const (
	drainTimeout = 50 * time.Millisecond
	drainLimit   = 2 << 20
)

func (r *Relay) copyOut(to, from *os.File) {
	r.outputs = append(r.outputs, from)
	r.copying.Go(func() {
		defer from.Close() // which gives the command its SIGPIPE, or its hang-up
		buf := make([]byte, 64<<10)
		left := drainLimit
		draining := false
		for left > 0 {
			if draining {
				_ = from.SetReadDeadline(time.Now().Add(drainTimeout)) // as in Close
			}
			n, err := from.Read(buf)
			out := output{to, buf[:n], piped}
			if from == r.master {
				out = output{to, r.filter.apply(buf[:n]), guestTerminal}
			}
			if r.write(out) != nil {
				return
			}
			if draining {
				left -= max(n, drainLimit/100)
			}
			if err != nil && (draining || !errors.Is(err, os.ErrDeadlineExceeded)) {
				return
			}
			draining = r.ended.Load()
		}
	})
}

// Close passes on the rest of the output, and gives the terminal back as it was found.
func (r *Relay) Close() {
	if r.ended.Swap(true) {
		return
	}
	r.Prompt(nil)
	for _, f := range r.outputs {
		_ = f.SetReadDeadline(time.Now().Add(drainTimeout)) // it fails on a stream that has ended already
	}
	r.copying.Wait()
	unread := r.resetScreen()
	r.restore()
	for _, message := range unread {
		r.Print(message)
	}
	if r.filter.sawClipboard {
		r.Print("verbot: the command tried to read or change your clipboard, which verbot does not allow")
	}
}

// resetScreen undoes all that the guest has changed, and returns the messages that have gone with its screen.
func (r *Relay) resetScreen() (unread []string) {
	r.displayMu.Lock()
	defer r.displayMu.Unlock()
	if r.tty != nil {
		r.emit(r.screen.reset())
	}
	r.screen = screen{midLine: r.screen.midLine, moved: r.screen.moved}
	return r.unread
}

func (r *Relay) makeRaw() {
	r.modeMu.Lock()
	defer r.modeMu.Unlock()
	if !r.interactive() || r.cooked != nil {
		return
	}
	fd := int(os.Stdin.Fd())
	r.cooked, _ = term.MakeRaw(fd) // a terminal that cannot be made raw still passes lines
	if r.Guest[1] != nil {
		keepLineEnds(fd) // for the program that our output is piped to
	}
}

// keepLineEnds has a raw terminal go on turning "\n" into "\r\n".
func keepLineEnds(fd int) {
	if modes, err := unix.IoctlGetTermios(fd, getModes); err == nil {
		modes.Oflag |= unix.OPOST
		_ = unix.IoctlSetTermios(fd, setModes, modes) // at worst, lines are staggered
	}
}

func (r *Relay) restore() {
	r.modeMu.Lock()
	defer r.modeMu.Unlock()
	if r.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), r.cooked) // the terminal may have gone
		r.cooked = nil
	}
}

// Suspend gives the terminal back to the user's shell, and returns when they bring the job to the foreground.
// It reports false, and does nothing, unless the command is interactive.
func (r *Relay) Suspend() bool {
	if !r.interactive() {
		return false
	}
	time.Sleep(drainTimeout) // for what the command printed as it stopped
	defer r.releaseScreen()()
	r.restore()
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP) // with no shell above us, the kernel ignores it
	select {
	case <-continued:
	case <-time.After(time.Second):
	}
	r.makeRaw()
	return true
}

// FullScreen reports whether the guest is drawing on the alternate screen, which a message would spoil.
func (r *Relay) FullScreen() bool {
	r.displayMu.Lock()
	defer r.displayMu.Unlock()
	return r.screen.alternate != ""
}
