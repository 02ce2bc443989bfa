package terminal

import (
	"strings"
	"testing"
)

func screenAfter(output string) *screen {
	s := new(screen)
	s.track([]byte(filtered(output, 3)))
	return s
}

func TestResetUndoesWhatIsLeft(t *testing.T) {
	const pen = "\x1b[0m\x1b(B\x1b)B\x0f\x1b[?7h"
	for output, want := range map[string]string{
		"text\x1b[31mred\x1b[m\x1b[2A\x1b[?25l\x1b[?25h\x1b[>1u\x1b[<u\x1b]11;?\a\x1b]4;1;red\a\x1b]104\a\x1b]8;;\a": "",

		"\x1b]0;half":                            "",
		"\x1b[8m":                                "\x1b[0m",
		"\x1b[0;8m":                              "\x1b[0m",
		"\x1b[8m\x1b7\x1b[m\x1b8":                pen,
		"\x1b[8m\x1b[?1049h\x1b[m":               "\x1b[?1049l" + pen,
		"\x1b[?047h":                             "\x1b[?47l",
		"\x1b[?1047h\x1bc":                       "\x1b[?1047l",
		"\x1b(0\x1b)0\x0e":                       "\x1b(B\x1b)B\x0f",
		"\x1b[2;3r\x1b[?69h\x1b[1;2s":            "\x1b7\x1b[r\x1b[?69l\x1b8",
		"\x1b[?6h":                               "\x1b[?6l\x1b[9999H\r\n",
		"\x1b[?7;25l\x1b[4h\x1b[?2026h":          "\x1b[?7h\x1b[?25h\x1b[4l\x1b[?2026l",
		"\x1b[?1003;1006;2004h\x1b=\x1b[3 q":     "\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b>\x1b[0 q",
		"\x1b[=1u\x1b[>1u\x1b[>3u\x1b[>4;2m":     "\x1b[<2u\x1b[=0u\x1b[>4m",
		"\x1b[>1u\x1b[?1047h\x1b[>1u":            "\x1b[<1u\x1b[?1047l\x1b[<1u",
		"\x1b]010;black;black\a\x1b]4;07;#000\a": "\x1b]110\x1b\\\x1b]111\x1b\\\x1b]104;7\x1b\\",
		"\x1b]8;;https://example.com\a":          "\x1b]8;;\x1b\\",
		"\x1b]9;4;3\a":                           "\x1b]9;4;0\x1b\\",
	} {
		if got := screenAfter(output).reset(); got != want {
			t.Errorf("after %q, the reset is %q, want %q", output, got, want)
		}
	}
}

func TestAMessageIsLegibleAndTheGuestGoesOn(t *testing.T) {
	r := &Relay{screen: *screenAfter("\x1b[1m\x1b[8m\x1b]10;black\a\x1b[?2004hhalf a line")}
	got, want := r.formatMessage("verbot: hello\n"), "\x1b[0m\x1b]110\x1b\\\nverbot: hello\n\x1b[1m\x1b[8m"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if r.unread != nil {
		t.Errorf("it will be said again: %q", r.unread)
	}
}

func TestAPromptIsLegibleAndTheGuestsColoursComeBack(t *testing.T) {
	for _, start := range []string{"", enterAlternate} {
		s := screenAfter(start + "\x1b]10;black\a\x1b[?7l")
		if got := s.beginOverlay(); !strings.HasSuffix(got, "\x1b]110\x1b\\\x1b[?7h") {
			t.Errorf("it is covered with %q", got)
		}
		got := s.endOverlay()
		if !strings.Contains(got, "\x1b]10;black\x1b\\") || !strings.Contains(got, "\x1b[?7l") {
			t.Errorf("it is uncovered with %q", got)
		}
	}
}

func TestAttributesThatAreNeverResetTakeBoundedMemory(t *testing.T) {
	s := screenAfter(strings.Repeat("\x1b[31ma\x1b[39m", 1000))
	got := s.redo(rendering)
	if len(got) > maxAttributes || !strings.HasPrefix(got, csi) || !strings.HasSuffix(got, "\x1b[39m") {
		t.Errorf("got %q", got)
	}
}
