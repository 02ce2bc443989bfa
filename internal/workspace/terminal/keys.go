package terminal

import (
	"bytes"
	"strings"
	"time"
)

const (
	ctrlC = 0x03
	// quiet is how long nothing may have been typed, with a prompt showing, before a key counts.
	quiet = 700 * time.Millisecond
)

// A chooser turns what the terminal sends into an answer: the key of a choice, and then Enter. What was typed for the
// guest must not be taken for one, nor must a paste or the terminal's reply to something that the guest has sent it.
type chooser struct {
	scanner
	keys     string
	selected byte
	// deafUntil moves on with each key that comes too soon or means nothing.
	deafUntil time.Time
	pasting   bool
}

// offer starts on a new question.
func (c *chooser) offer(keys string, now time.Time) {
	c.keys, c.selected, c.deafUntil = keys, 0, now.Add(quiet)
}

// take reads some input. It returns the key that has been confirmed, or Ctrl-C, or 0, and the terminal's replies, which are the guest's.
func (c *chooser) take(input []byte, now time.Time) (answer byte, replies []byte) {
	// Some mouse reports end in bytes that look like keys.
	mixed := len(c.partial) > 1 || bytes.IndexByte(input, escape) >= 0
	if len(c.partial) == 1 && !mixed { // it was the Escape key
		c.partial = nil
	}
	c.scan(input, func(token []byte, isSequence bool) {
		switch params, final := control(token); {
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

func (c *chooser) press(key byte, now time.Time, suspect bool) (answer byte) {
	switch heard := !suspect && !now.Before(c.deafUntil); {
	case key == ctrlC:
		c.partial, c.pasting = nil, false
		return key
	case heard && (key == '\r' || key == '\n') && c.selected != 0:
		answer = c.selected
	case heard && strings.IndexByte(c.keys, key) >= 0:
		c.selected = key
		return 0
	}
	c.offer(c.keys, now)
	return answer
}
