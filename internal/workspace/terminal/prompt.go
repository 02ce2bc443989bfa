package terminal

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"
)

// A Prompt is a question that covers the guest's screen.
type Prompt struct {
	// ID tells one question from the next, whose choice has to be made anew.
	ID      string
	Title   string
	Lines   []string
	Choices []Choice
	Footer  string
	// Interrupt is called for Ctrl-C.
	Interrupt func()
}

// A Choice is one answer to a prompt.
type Choice struct {
	Key   byte
	Label string
	// Heading, if set, starts a new row of choices.
	Heading string
	Choose  func()
}

// maxHeld is how much the guest can print behind a prompt before it has to wait.
const maxHeld = 8 << 20

// A cover is a prompt that is showing.
type cover struct {
	Prompt
	chooser
	held     []heldOutput
	heldSize int
	// release stops the reading of keys, where the command's input is not the terminal.
	release func()
}

type heldOutput struct {
	to   *os.File
	data []byte
	from source
}

// A source is where output comes from.
type source uint8

const (
	piped         source = iota // on its way to a pipe or a file
	guestTerminal               // after the filter
	ownMessage                  // of verbot's, for the terminal
)

// CanPrompt reports whether there is a terminal to put a prompt on.
func (r *Relay) CanPrompt() bool { return r.tty != nil && inForeground(r.tty) }

// Prompt shows a prompt, in place of any other. With nil, it gives the screen back to the guest, and reports whether
// the guest should be made to draw it again.
func (r *Relay) Prompt(p *Prompt) (redraw bool) {
	r.display.Lock()
	defer r.display.Unlock()
	r.waiting = p
	return r.show()
}

func (r *Relay) show() (redraw bool) {
	p := r.waiting
	switch {
	case p == nil || r.ended.Load() || r.tty == nil:
		return r.uncover()
	case !r.CanPrompt():
		r.showLater(p)
		return r.uncover()
	case r.cover == nil:
		r.cover = &cover{release: r.borrowKeys()}
		r.emit(r.screen.cover() + "\a")
	}
	if p.ID != r.cover.ID {
		r.cover.offer("", time.Now()) // the keys are those that get drawn
	}
	r.cover.Prompt = *p
	r.draw()
	return false
}

// setAside takes any prompt off the screen, and undoes what the guest has changed. Nothing is shown until back is called.
func (r *Relay) setAside() (back func()) {
	r.display.Lock()
	r.uncover()
	r.emit(r.screen.reset())
	return func() {
		defer r.display.Unlock()
		r.emit(r.screen.resume())
		r.show()
	}
}

// showLater waits for a job in the background to be brought forward, of which a shell need send no signal.
func (r *Relay) showLater(p *Prompt) {
	time.AfterFunc(250*time.Millisecond, func() {
		r.display.Lock()
		defer r.display.Unlock()
		if r.waiting == p && r.cover == nil {
			r.show()
		}
	})
}

func (r *Relay) emit(s string) {
	if s != "" {
		_, _ = io.WriteString(r.tty, s) // the terminal may have gone
	}
}

func (r *Relay) draw() {
	rows, cols := r.Size()
	r.emit(blank + r.cover.layOut(int(cmp.Or(rows, 24)), int(cmp.Or(cols, 80))))
}

func (r *Relay) uncover() (redraw bool) {
	c := r.cover
	if c == nil {
		return false
	}
	r.cover = nil
	c.release()
	r.emit(r.screen.uncover())
	redraw = r.screen.alternate != "" && r.screen.lossy
	for _, out := range c.held {
		_ = r.pass(out) // the guest's next write will find a stream that has been closed
	}
	r.uncovered.Broadcast()
	return redraw
}

// write passes output on, unless a prompt is showing. That goes for pipes too, which may well lead to the terminal.
func (r *Relay) write(out heldOutput) error {
	if r.tty == nil {
		return r.pass(out)
	}
	r.display.Lock()
	for r.cover != nil && r.cover.heldSize > maxHeld {
		r.uncovered.Wait()
	}
	if c := r.cover; c != nil {
		out.data = slices.Clone(out.data)
		c.held, c.heldSize = append(c.held, out), c.heldSize+len(out.data)+64
		r.display.Unlock()
		return nil
	}
	if out.from != piped {
		defer r.display.Unlock()
	} else {
		r.display.Unlock() // a full pipe must not keep a prompt waiting
	}
	return r.pass(out)
}

func (r *Relay) pass(out heldOutput) error {
	switch out.from {
	case guestTerminal:
		r.screen.follow(out.data)
	case ownMessage:
		out.data = []byte(r.present(string(out.data)))
	case piped:
		if r.tty != nil && bytes.IndexByte(out.data, escape) >= 0 {
			r.pipedEscape.Store(true)
		}
	}
	_, err := out.to.Write(out.data)
	return err
}

// answer gives input to the prompt, if one is showing, and returns what is left of it for the guest.
func (r *Relay) answer(input []byte) []byte {
	r.display.Lock()
	defer r.display.Unlock()
	c := r.cover
	if c == nil {
		return input
	}
	before := c.selected
	key, replies := c.take(input, time.Now())
	if i := slices.IndexFunc(c.Choices, func(choice Choice) bool { return choice.Key == key }); i >= 0 {
		go c.Choices[i].Choose()
	} else if key == ctrlC {
		go c.Interrupt()
	}
	if c.selected != before {
		r.draw()
	}
	return replies
}

// borrowKeys reads the terminal for a prompt, unless it is being read for the guest anyway.
func (r *Relay) borrowKeys() (release func()) {
	if r.interactive() {
		return func() {}
	}
	keys, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NOCTTY, 0)
	if err != nil {
		return func() {} // the prompt says how to answer from elsewhere
	}
	fd := int(r.tty.Fd())
	cooked, err := term.MakeRaw(fd)
	go func() {
		buf := make([]byte, 4096)
		for n, err := keys.Read(buf); err == nil; n, err = keys.Read(buf) {
			r.answer(buf[:n])
		}
	}()
	return func() {
		keys.Close()
		if err == nil {
			_ = term.Restore(fd, cooked) // the terminal may have gone
		}
	}
}
