package terminal

import (
	"bytes"
	"slices"
	"strings"
)

const (
	maxJournal = 2 << 20

	enterAlternate, leaveAlternate = "\x1b[?1049h", "\x1b[?1049l"
	// abandon ends any sequence that has been left open, and any frame that holds the display.
	abandon = "\x18\x1b\\\x1b[?2026l"
	// blank undoes what could hide or garble text (colours, character sets, margins), and clears the screen.
	blank = "\x1b[0m\x1b(B\x0f\x1b[?69l\x1b[r\x1b[H\x1b[2J"
	// plainKeys and formerKeys suspend the kitty keyboard protocol.
	plainKeys, formerKeys = "\x1b[>0u", "\x1b[<u"
)

// A screen follows what the guest draws, so that it can be covered and then put back. A terminal keeps its main screen
// while the alternate one is shown. What was on the alternate screen is drawn again from a journal.
type screen struct {
	scanner
	alternate bool
	journal   []byte
	// lossy says that the journal may not give the same picture: its start is gone, or it was drawn at another size.
	lossy bool
	// margins is the sequence that last set them.
	margins string
}

func (s *screen) follow(output []byte) {
	s.scan(output, func(token []byte, isSequence bool) {
		switch params, final := control(token); {
		case !isSequence:
		case string(token) == "\x1bc": // a full reset
			s.alternate, s.journal, s.margins = false, nil, ""
		case (final == 'h' || final == 'l') && switchesScreen(params):
			s.alternate, s.journal, s.lossy = final == 'h', nil, false
		case final == 'r' && draws(token):
			s.margins = string(token)
		}
		if s.alternate && (!isSequence || draws(token)) {
			s.keep(token)
		}
	})
}

func switchesScreen(params string) bool {
	modes, private := strings.CutPrefix(params, "?")
	return private && slices.ContainsFunc(strings.Split(modes, ";"), func(mode string) bool { return mode == "47" || mode == "1047" || mode == "1049" })
}

// draws reports whether a sequence only changes the picture. Others ask the terminal something, or change what a cover leaves alone.
func draws(sequence []byte) bool {
	switch params, final := control(sequence); final {
	case 0:
		return strings.IndexByte("78DEM()", sequence[1]) >= 0
	case 'h', 'l':
		return slices.Contains([]string{"4", "?6", "?7", "?69"}, params)
	default:
		return strings.IndexByte("@ABCDEFGHIJKLMPSTXZ`abdefmrsu", final) >= 0 && strings.Trim(params, "0123456789;:") == ""
	}
}

func (s *screen) keep(token []byte) {
	if len(s.journal) > maxJournal {
		half := s.journal[maxJournal/2:]
		s.journal, s.lossy = append(s.journal[:0], half[max(0, bytes.IndexByte(half, escape)):]...), true
	}
	s.journal = append(s.journal, token...)
}

// cover returns what takes the screen from the guest.
func (s *screen) cover() string {
	if s.alternate {
		return abandon + plainKeys
	}
	return abandon + enterAlternate + plainKeys
}

// uncover returns what gives it back.
func (s *screen) uncover() []byte {
	if s.alternate {
		return slices.Concat([]byte(formerKeys+blank), bytes.ReplaceAll(s.journal, []byte{bell}, nil), s.partial)
	}
	return slices.Concat([]byte(formerKeys+s.margins+leaveAlternate), s.partial)
}
