package terminal

import "unicode/utf8"

// privateReply matches the start of a reply that holds something of the user's: the clipboard, a file,
// a variable of iTerm2's, a checksum of the screen, or an answer of kitty's remote control.
var privateReply = lazyRegexp(`\]0*(52|5522|5113|1337);|P(\d+!~|@kitty)`)

// titleReply matches the start of a report of the title. People type that too: Escape and then ]l is a motion in Neovim.
var titleReply = lazyRegexp(`\][lL]`)

const (
	maxReplyStart = 16
	// maxTyped is the most that one read of keys holds. A longer read may have ended only because a buffer was full.
	maxTyped = 64
)

// A replyFilter empties those replies on their way to the guest. The filter on output keeps the guest from asking for one,
// but output that is piped is not filtered, and may reach the terminal through another program.
//
// It holds nothing back, since the Escape key must not wait. So the guest gets the start of such a reply, and its end.
type replyFilter struct {
	// start is what has come of a string so far, from its introducer on.
	start    []byte
	dropping bool
	// typed says that input has paused since the last control character. A terminal writes a reply all at once.
	typed bool
	// character is the bytes so far of the current UTF-8 character.
	character []byte
	previous  rune
}

// apply returns the input that the guest may have. It reuses the memory of p.
func (f *replyFilter) apply(p []byte) []byte {
	kept := p[:0]
	for i, c := range p {
		if f.keeps(c, i == len(p)-1 && len(p) <= maxTyped) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (f *replyFilter) keeps(c byte, beforePause bool) bool {
	r := f.decode(c)
	afterEscape := f.previous == escape
	f.previous = r
	f.typed = beforePause || f.typed && r >= ' ' && !isC1(r)
	switch {
	case r < ' ' || r == stringTerminator: // which also ends what the user has only happened to type
		f.start, f.dropping = f.start[:0], false
	case f.dropping:
		return false
	case afterEscape && (c == ']' || c == 'P'):
		f.start = append(f.start[:0], c)
	case isC1(r):
		f.start = append(f.start[:0], byte(r-0x40))
	case len(f.start) > 0 && len(f.start) < maxReplyStart:
		f.start = append(f.start, c)
		f.dropping = privateReply().Match(f.start) || !f.typed && titleReply().Match(f.start)
	}
	return true
}

// decode returns the character that a byte ends. That is utf8.RuneError in the middle of one, and the byte if it is part of none.
func (f *replyFilter) decode(c byte) rune {
	if utf8.RuneStart(c) {
		f.character = f.character[:0]
	}
	f.character = append(f.character, c)
	if !utf8.FullRune(f.character) {
		return utf8.RuneError
	}
	r, size := utf8.DecodeRune(f.character)
	f.character = f.character[:0]
	if size == 1 {
		return rune(c)
	}
	return r
}
