package terminal

import (
	"bytes"
	"strings"
	"time"
)

const (
	ctrlC = 0x03
	// quietPeriod is how long the keyboard must be idle under a prompt before a key counts.
	quietPeriod = 700 * time.Millisecond
)

// A keyReader turns what the terminal sends into an answer: the key of a choice, and then Enter. What was typed for the
// guest must not be taken for one, nor must a paste or the terminal's reply to something that the guest has sent it.
type keyReader struct {
	scanner
	keys     string
	selected byte
	// ignoreUntil is extended by each key that comes too soon or is not a choice.
	ignoreUntil time.Time
	pasting     bool
}

// reset starts on a new question.
func (c *keyReader) reset(keys string, now time.Time) {
	c.keys = keys
	c.selected = 0
	c.ignoreUntil = now.Add(quietPeriod)
}

// read consumes input. It returns the confirmed key, or Ctrl-C, or 0, and the terminal's replies, which are for the guest.
func (c *keyReader) read(input []byte, now time.Time) (answer byte, replies []byte) {
	// Some mouse reports end in bytes that look like keys.
	mixed := len(c.partial) > 1 || bytes.IndexByte(input, escape) >= 0
	if len(c.partial) == 1 && !mixed { // it was the Escape key
		c.partial = nil
	}
	c.scan(input, func(token []byte, isSequence bool) {
		params, final := splitControl(token)
		switch {
		case !isSequence:
			for _, key := range token {
				answer = max(answer, c.press(key, now, mixed || c.pasting))
			}
		case final == '~' && (params == "200" || params == "201"):
			c.pasting = params == "200"
		case final == '~' && params == "27;5;99",
			final == 'u' && params == "99;5": // Ctrl-C, once a program has set xterm's modifyOtherKeys
			answer, c.pasting = ctrlC, false
		case strings.IndexByte("Rcnty", final) >= 0, token[1] == ']', token[1] == 'P':
			replies = append(replies, token...)
		}
	})
	return answer, replies
}

func (c *keyReader) press(key byte, now time.Time, suspect bool) (answer byte) {
	accepted := !suspect && !now.Before(c.ignoreUntil)
	switch {
	case key == ctrlC:
		c.partial, c.pasting = nil, false
		return key
	case accepted && (key == '\r' || key == '\n') && c.selected != 0:
		answer = c.selected
	case accepted && strings.IndexByte(c.keys, key) >= 0:
		c.selected = key
		return 0
	}
	c.reset(c.keys, now)
	return answer
}
