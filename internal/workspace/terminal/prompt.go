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
	// ID identifies the question. A new ID clears the user's selection.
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

// An overlay is a prompt that is on the screen, with the guest's output that is held back meanwhile.
type overlay struct {
	Prompt
	keyReader
	held     []output
	heldSize int
	// release stops the reading of keys, where the command's input is not the terminal.
	release func()
}

type output struct {
	to   *os.File
	data []byte
	from source
}

// A source is where output comes from.
type source uint8

const (
	piped         source = iota // on its way to a pipe or a file
	guestTerminal               // after the filter
	ownMessage                  // verbot's own, for the terminal
)

// CanPrompt reports whether there is a terminal to put a prompt on.
func (r *Relay) CanPrompt() bool { return r.tty != nil && inForeground(r.tty) }

// Prompt shows a prompt, in place of any other. With nil, it gives the screen back to the guest, and reports whether
// the guest should be made to draw it again.
func (r *Relay) Prompt(p *Prompt) (redraw bool) {
	r.displayMu.Lock()
	defer r.displayMu.Unlock()
	r.waiting = p
	return r.updatePrompt()
}

func (r *Relay) updatePrompt() (redraw bool) {
	p := r.waiting
	switch {
	case p == nil || r.ended.Load() || r.tty == nil:
		return r.closeOverlay()
	case !r.CanPrompt():
		r.retryPromptLater(p)
		return r.closeOverlay()
	case r.overlay == nil:
		r.overlay = &overlay{release: r.readPromptKeys()}
		r.emit(r.screen.beginOverlay() + "\a")
	}
	if p.ID != r.overlay.ID {
		r.overlay.reset("", time.Now()) // the keys are those that get drawn
	}
	r.overlay.Prompt = *p
	r.draw()
	return false
}

// releaseScreen takes any prompt off the screen, and undoes the guest's changes. Nothing is shown until back is called.
func (r *Relay) releaseScreen() (back func()) {
	r.displayMu.Lock()
	r.closeOverlay()
	r.emit(r.screen.reset())
	return func() {
		defer r.displayMu.Unlock()
		r.emit(r.screen.resume())
		r.updatePrompt()
	}
}

// retryPromptLater polls until a background job is brought to the foreground, since a shell need not signal that.
func (r *Relay) retryPromptLater(p *Prompt) {
	time.AfterFunc(250*time.Millisecond, func() {
		r.displayMu.Lock()
		defer r.displayMu.Unlock()
		if r.waiting == p && r.overlay == nil {
			r.updatePrompt()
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
	r.emit(clearScreen + r.overlay.layOut(int(cmp.Or(rows, 24)), int(cmp.Or(cols, 80))))
}

func (r *Relay) closeOverlay() (redraw bool) {
	c := r.overlay
	if c == nil {
		return false
	}
	r.overlay = nil
	c.release()
	r.emit(r.screen.endOverlay())
	redraw = r.screen.alternate != "" && r.screen.lossy
	for _, out := range c.held {
		_ = r.writeNow(out) // the guest's next write will find a stream that has been closed
	}
	r.overlayClosed.Broadcast()
	return redraw
}

// write passes output on, unless a prompt is showing. That goes for pipes too, which may well lead to the terminal.
func (r *Relay) write(out output) error {
	if r.tty == nil {
		return r.writeNow(out)
	}
	r.displayMu.Lock()
	for r.overlay != nil && r.overlay.heldSize > maxHeld {
		r.overlayClosed.Wait()
	}
	if c := r.overlay; c != nil {
		out.data = slices.Clone(out.data)
		c.held = append(c.held, out)
		c.heldSize += len(out.data) + 64
		r.displayMu.Unlock()
		return nil
	}
	if out.from != piped {
		defer r.displayMu.Unlock()
	} else {
		r.displayMu.Unlock() // a full pipe must not keep a prompt waiting
	}
	return r.writeNow(out)
}

func (r *Relay) writeNow(out output) error {
	switch out.from {
	case guestTerminal:
		r.screen.track(out.data)
	case ownMessage:
		out.data = []byte(r.formatMessage(string(out.data)))
	case piped:
		if r.tty != nil && bytes.IndexByte(out.data, escape) >= 0 {
			r.pipedEscape.Store(true)
		}
	}
	_, err := out.to.Write(out.data)
	return err
}

// feedPrompt gives input to the prompt, if one is showing, and returns what is left of it for the guest.
func (r *Relay) feedPrompt(input []byte) []byte {
	r.displayMu.Lock()
	defer r.displayMu.Unlock()
	c := r.overlay
	if c == nil {
		return input
	}
	before := c.selected
	key, replies := c.read(input, time.Now())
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

// readPromptKeys reads the terminal for a prompt, unless it is being read for the guest anyway.
func (r *Relay) readPromptKeys() (release func()) {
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
			r.feedPrompt(buf[:n])
		}
	}()
	return func() {
		keys.Close()
		if err == nil {
			_ = term.Restore(fd, cooked) // the terminal may have gone
		}
	}
}
