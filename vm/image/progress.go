package image

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// A progressDisplay shows a build's steps: on a terminal each as a line whose time runs, elsewhere as plain lines.
type progressDisplay struct {
	out      io.Writer
	terminal *os.File
	began    time.Time

	mu      sync.Mutex
	current string
	since   time.Time
	timer   *time.Timer
}

func newDisplay(out io.Writer) *progressDisplay {
	d := &progressDisplay{out: out, began: time.Now()}
	if out == nil {
		d.out = io.Discard
	} else if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		d.terminal = f
	}
	return d
}

func elapsed(since time.Time) string {
	seconds := int(time.Since(since).Seconds())
	return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
}

// step ends the current step, and starts the named one, if any.
func (d *progressDisplay) step(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if name == d.current {
		return
	}
	if d.terminal != nil && d.current != "" {
		d.draw()
		d.timer.Stop()
		fmt.Fprint(d.out, "\r\n")
	}
	d.current = name
	d.since = time.Now()
	switch {
	case name == "":
	case d.terminal != nil:
		d.draw()
	default:
		fmt.Fprintf(d.out, "verbot: [%s] %s\n", elapsed(d.began), name)
	}
}

// draw needs the lock. It schedules the next draw for a second later.
func (d *progressDisplay) draw() {
	line := fmt.Sprintf("verbot: %s (%s)", d.current, elapsed(d.since))
	// A line that wraps cannot be written over.
	width, _, err := term.GetSize(int(d.terminal.Fd()))
	if err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(d.out, "\r", line, "\x1b[K")
	if d.timer != nil {
		d.timer.Stop()
	}
	d.timer = time.AfterFunc(time.Second, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.current != "" {
			d.draw()
		}
	})
}

func (d *progressDisplay) close() { d.step("") }

func (d *progressDisplay) done() {
	d.close()
	fmt.Fprintf(d.out, "verbot: the image is ready, after %s\n", elapsed(d.began))
}
