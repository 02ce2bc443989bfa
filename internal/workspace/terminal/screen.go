package terminal

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

const (
	maxJournal = 2 << 20

	enterAlternate, leaveAlternate = "\x1b[?1049h", "\x1b[?1049l"
	// cancelPending ends any sequence that piped output has left open, and any frame that holds the display.
	cancelPending = "\x18\x1b\\\x1b[?2026l"
	// clearScreen undoes what could hide or garble text (colours, character sets, margins), and clears the screen.
	clearScreen = "\x1b[0m\x1b(B\x0f\x1b[?69l\x1b[r\x1b[H\x1b[2J"
	// plainKeys suspends the kitty keyboard protocol, and restoreKeys resumes it.
	plainKeys, restoreKeys = "\x1b[>0u", "\x1b[<u"
)

// A screen tracks the guest's filtered output, so that a prompt can cover the screen and restore it, and the guest's changes can be
// undone. A terminal keeps its main screen while the alternate one is shown. The alternate screen is redrawn from a journal.
type screen struct {
	scanner
	changeSet
	// alternate is the mode with which the guest has entered the alternate screen, or "".
	alternate string
	// maybeAlternate says that a full reset came on that screen. Most terminals then leave it, but tmux does not.
	maybeAlternate bool
	journal        []byte
	// lossy says that the journal may not give the same picture: its start is gone, or it was drawn at another size.
	lossy bool

	mainKeys, alternateKeys keyboardFlags
	// midLine says that the main screen's last line has no end so far, and moved that there may be text past the cursor.
	midLine, moved bool
}

func (s *screen) track(output []byte) {
	s.scan(output, func(token []byte, isSequence bool) {
		if isSequence {
			s.trackSequence(string(token))
		} else {
			s.trackText(token)
		}
		switch {
		case s.alternate != "" && (!isSequence || onlyDraws(token)):
			s.addToJournal(token)
		case s.alternate != "":
		case isSequence:
			s.moved = s.moved || token[len(token)-1] != 'm' && token[1] != ']' && onlyDraws(token)
		default:
			if shown := bytes.TrimRight(token, "\a\r"+shiftOut+shiftIn); len(shown) > 0 {
				s.midLine = shown[len(shown)-1] != '\n'
			}
		}
	})
}

func (s *screen) trackSequence(sequence string) {
	switch sequence[1] {
	case '[':
		s.trackControlSequence(sequence)
	case ']':
		s.trackCommand(strings.TrimSuffix(strings.TrimSuffix(sequence[len(osc):], "\a"), st))
	case 'c':
		s.journal, s.midLine = nil, false
		s.maybeAlternate = s.maybeAlternate || s.alternate != ""
		s.alternate = ""
		s.trackEscape(sequence)
	default:
		s.trackEscape(sequence)
	}
}

func (s *screen) trackControlSequence(sequence string) {
	c := parseControl(sequence[len(csi):])
	switch c.name {
	case "h", "l", "?h", "?l":
		for _, number := range c.numbers() {
			s.setMode(c.marker+number, strings.HasSuffix(c.name, "h"))
		}
	case ">u", "<u", "=u":
		if s.alternate != "" {
			s.alternateKeys.track(c)
		} else {
			s.mainKeys.track(c)
		}
	default:
		s.trackControl(sequence, c)
	}
}

func (s *screen) setMode(name string, on bool) {
	s.trackMode(name, on)
	if savesCursor := name == "?1048" || name == "?1049"; savesCursor && on {
		s.saveCursor()
	} else if savesCursor {
		s.restoreCursor()
	}
	if name != "?47" && name != "?1047" && name != "?1049" {
		return
	}
	s.journal = nil
	s.lossy = false
	s.maybeAlternate = false
	if on {
		s.alternate = cmp.Or(s.alternate, name)
		s.journal = []byte(s.redo(rendering | margins | origin))
	} else {
		s.alternate = ""
	}
}

// onlyDraws reports whether a sequence only changes the picture. Others ask the terminal something, or change what an overlay leaves alone.
func onlyDraws(sequence []byte) bool {
	params, final := splitControl(sequence)
	switch final {
	case 0:
		return strings.IndexByte("78DEM()", sequence[1]) >= 0 || bytes.HasPrefix(sequence, []byte(osc+"8;"))
	case 'h', 'l':
		return slices.Contains([]string{"4", "?6", "?7", "?69"}, params)
	default:
		return strings.IndexByte("@ABCDEFGHIJKLMPSTXZ`abdefmrsu", final) >= 0 && strings.Trim(params, "0123456789;:") == ""
	}
}

func (s *screen) addToJournal(token []byte) {
	if len(s.journal) > maxJournal {
		half := s.journal[maxJournal/2:]
		s.journal = append(s.journal[:0], half[max(0, bytes.IndexByte(half, escape)):]...)
		s.lossy = true
	}
	if bytes.HasPrefix(token, []byte(osc)) { // the journal is replayed without its bells
		token = bytes.Replace(token, []byte{bell}, []byte(st), 1)
	}
	s.journal = append(s.journal, token...)
}

// beginOverlay returns the sequences that take the screen from the guest.
func (s *screen) beginOverlay() string {
	plain := plainKeys + s.undo(rendering|colours|origin)
	if s.alternate != "" {
		return cancelPending + plain
	}
	return cancelPending + enterAlternate + plain
}

// endOverlay returns the sequences that give it back.
func (s *screen) endOverlay() string {
	if s.alternate != "" {
		return restoreKeys + s.replay() + s.redo(colours)
	}
	return restoreKeys + s.redo(rendering|colours|margins|origin) + leaveAlternate
}

// replay returns what draws the alternate screen again.
func (s *screen) replay() string {
	return clearScreen + string(bytes.ReplaceAll(s.journal, []byte{bell}, nil)) + s.redo(rendering)
}

// keepingCursor keeps the cursor where it is across sequences that set the margins.
func keepingCursor(sequences string) string {
	if sequences == "" {
		return ""
	}
	return saveCursor + sequences + restoreCursor
}

// messageWrapper returns the sequences to write before and after a message of verbot's, so that it is legible amid the guest's
// output. The guest's colours are not restored, since they could hide the message.
func (s *screen) messageWrapper() (before, after string) {
	before = keepingCursor(s.undo(margins)) + s.undo(rendering|colours)
	after = keepingCursor(s.redo(margins)) + s.redo(rendering)
	s.markUnknown(colours)
	return before, after
}

// reset returns what gives the terminal back as the guest found it. It clears nothing, and moves the cursor only
// to leave the alternate screen or origin mode.
func (s *screen) reset() string {
	var leave, resetSaved string
	switch {
	case s.alternate != "":
		leave = s.alternateKeys.undo() + csi + s.alternate + "l"
	case s.maybeAlternate:
		leave = csi + "?1047l" // which does nothing on the main screen
	}
	if s.alternate == "?1049" {
		resetSaved = strings.Join(savedWithCursor, "")
	}
	var leaveOrigin string
	if s.undo(origin) != "" || s.alternate == "?1049" && s.saved[resetOrigin] != "" {
		leaveOrigin = resetOrigin + csi + "9999H\r\n" // the last line is the one place that is known to be below all text
	}
	return leave + s.mainKeys.undo() + keepingCursor(s.undo(margins)) + leaveOrigin + resetSaved + s.undo(rendering|colours|interaction)
}

// resume returns what undoes a reset.
func (s *screen) resume() string {
	common := s.mainKeys.redo() + s.redo(colours|interaction)
	if s.alternate != "" {
		return common + csi + s.alternate + "h" + s.alternateKeys.redo() + s.replay()
	}
	return common + keepingCursor(s.redo(margins)) + s.redo(rendering)
}
