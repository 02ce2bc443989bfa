package terminal

import (
	"strings"
	"testing"
	"time"
)

func TestOnlyTheUserAnswers(t *testing.T) {
	// Reads are parted by "|", and "~" is a pause.
	for reads, want := range map[string]byte{
		"~y|\r": 'y', "~y\r": 'y', "~y|n|\r": 'n', "abc|~n|~\r": 'n', "~\x1b|~y\r": 'y', "~\x1b[I|y|\x1b[O|\r": 'y', "\x03": ctrlC,
		"y\r": 0, "y|~\r": 0, "~\r": 0, "~okay\r": 0, "~yes\r": 0, "~x|y|\r": 0,
		"~\x1b[200\x7e|y\r|\x1b[201\x7e": 0, "~\x1b]l|y\r|\x1b\\": 0, "~\x1bP1$r|~y\r\x1b\\": 0, "~\x1b[?1;2|y|\r": 0, "~n|\x1b[M yy|\r": 0,
	} {
		var c keyReader
		var got byte
		now := time.Unix(0, 0)
		c.reset("yn", now)
		for read := range strings.SplitSeq(reads, "|") {
			read, paused := strings.CutPrefix(read, "~")
			if paused {
				now = now.Add(quietPeriod)
			}
			answer, _ := c.read([]byte(read), now)
			got = max(got, answer)
		}
		if got != want {
			t.Errorf("%q answers %q, want %q", reads, got, want)
		}
	}
}

func TestScreenComesBackWithoutQueries(t *testing.T) {
	const output = "old\x1b[?1049h\x1b[1mnew\a\x1b[6n\x1b]52;c;?\a\x1bP$qm\x1b\\\x1b[?1000h\x1b[2;2H\x1b[3"
	const drawn, attributes = "\x1b[1mnew\x1b[2;2H", "\x1b[1m"
	got, want := screenAfter(output).endOverlay(), restoreKeys+clearScreen+drawn+attributes
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCtrlCInEachForm(t *testing.T) {
	for _, form := range []string{"\x03", "\x1b[27;5;99~", "\x1b[99;5u"} {
		var c keyReader
		if answer, _ := c.read([]byte(form), time.Now()); answer != ctrlC {
			t.Errorf("%q gives %q", form, answer)
		}
	}
}
