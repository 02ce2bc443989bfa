package terminal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func filtered(in string, size int) string {
	var f filter
	var out []byte
	for piece := range slices.Chunk([]byte(in), size) {
		out = append(out, f.apply(piece)...)
	}
	return string(out)
}

func wantFiltered(t *testing.T, in, want string) {
	t.Helper()
	for _, size := range []int{1, 2, 3, 7, len(in)} {
		if got := filtered(in, size); got != want {
			t.Errorf("%.80q in pieces of %d becomes %.80q, want %.80q", in, size, got, want)
			return
		}
	}
}

func TestWhatDrawsPassesUnchanged(t *testing.T) {
	for _, in := range []string{
		"plain\ttext\r\n\b\a ”quoted” ✳ 日本語 👩\u200d💻 \ufffd",
		"\x1b[m\x1b[01;34m\x1b[38;2;1;2;3m\x1b[4:3m\x1b[58:2::1:2:3m",
		"\x1b[H\x1b[2J\x1b[3J\x1b[10;20H\x1b[K\x1b[2;20r\x1bM\x1b7\x1b8\x1b(0lqk\x1b(B\x0e\x0f\x1b[5 q\x1b[!p\x1bc",
		"\x1b]8;id=1;https://example.com/a;b?c\x1b\\link\x1b]8;;\x1b\\\x1b]8;;file:///src/a.go\a",
		"\x1b]0;✳ Claude Code\a\x1b]2;\a\x1b[22;0;0t\x1b[23;2t",
		"\x1b[?1049h\x1b[?1000;1006h\x1b[?2004h\x1b[?1004h\x1b[?2026h\x1b[?25l\x1b[?1h\x1b=",
		"\x1b[>1u\x1b[?u\x1b[<u\x1b[=5;1u\x1b[>4;2m\x1b[>4;m\x1b[?4m",
		"\x1b[c\x1b[>c\x1b[>0q\x1b[6n\x1b[?996n\x1b[?2026$p\x1b[14t\x1b[18t\x1b]10;?\x1b\\\x1b]11;?\a\x1b]4;1;?\a",
		"\x1bP$q q\x1b\\\x1bP$qm\x1b\\\x1bP+q436f\x1b\\\x1bP+q5463;524742\x1b\\",
		"\x1b]4;1;rgb:ff/00/00;2;#00ff00\a\x1b]104\a\x1b]12;red\a\x1b]112\a",
		"\x1b]9;3 tasks are done\a\x1b]9;4;1;50\a\x1b]9;4;0;\a\x1b]777;notify;a;b\a\x1b]99;i=1:d=0:p=title;a\x1b\\",
		"\x1bP0;1q\"1;1;2;6#0;2;0;0;0#0~~-\x1b\\",
	} {
		wantFiltered(t, in, in)
	}
}

func TestWhatReachesForTheHostIsDropped(t *testing.T) {
	for name, sequences := range map[string][]string{
		"the clipboard": {
			"\x1b]52;c;?\a", "\x1b]52;c;?\x1b\\", "\x1b]52;;?\a", "\x1b]52;c;cm0gLXJmIH4K\a",
			"\x1b]5522;type=read;dGV4dA==\x1b\\", "\x1b[?5522h",
			"\x1b]0052;c;?\a", "\x1b]+52;c;?\a", "\x1b] 52;c;?\a", "\x1b]4294967348;c;?\a",
			"\x1b]5\x002;c\n;?\a", "\x1b\x00]52;c;?\a", "\x1b\x7f]52;c;?\a",
			"\x9d52;c;?\x9c", "\u009d52;c;?\u009c", "\x9d52;c;?\a", "\x1b]52;c;?\x9c", "\u009d52;c;?\x1b\\",
			"\x1b]52;c;" + strings.Repeat("A", 2*maxCommand) + "\a", "\x1b]" + strings.Repeat("0", 2*maxCommand) + "52;c;?\a",
		},
		"a sequence within another": {"\x1b]0;a\x1b]52;c;?\a", "\x1b[1\x1b]52;c;?\a", "\x1b]0;a\x18\x9d52;c;?\a", "\x1b\x1b]52;c;?\a"},
		"passthrough":               {"\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\", "\x1bP\x1b]52;c;?\a\x1b\\", "\x1bP1000p\x1b\\"},
		"titles and the screen": {
			"\x1b[21t", "\x1b[20t", "\x1b[021t", "\x9b21t", "\x1b[18;21t", "\x1b]2;?\a", "\x1b[1;1;1;1;1;1*y", "\x1b[1;1;1;1#|", "\x05",
		},
		"the window": {"\x1b[2t", "\x1b[8;1;1t", "\x1b[?3h", "\x1b]50;?\a", "\x1b]3;a=b\a", "\x1bkname\x1b\\"},
		"printing":   {"\x1b[i", "\x1b[5i", "\x1b[?5i", "\x1b[10i"},
		"files and programs": {
			"\x1b]1337;File=name=YQ==:YQ==\a", "\x1b]1337;ReportVariable=YQ==\a", "\x1b]5113;ac=receive\x1b\\",
			"\x1bP@kitty-cmd{\"cmd\":\"ls\"}\x1b\\",
			"\x1b_Ga=T,t=f;L2V0Yy9wYXNzd2Q=\x1b\\", "\x1b]7;file:///tmp\a", "\x1b]9;7;calc\a",
			"\x1b]9;09;/tmp\a", "\x1b]633;E;ls\a", "\x1b]777;other;a\a",
		},
		"echoes": {"\x1bP$qls\x1b\\", "\x1bP+q0a6c730a\x1b\\", "\x1bP+qls\x1b\\", "\x1b]99;i=1:p=?;\x1b\\", "\x1b]4;1;?;$(ls)\a"},
		"keys":   {"\x1bP1;1|17/6c73\x1b\\", "\x1b[2h", "\x1b[0;59;13p"},
		"another parsing": {"\x1b%@", "\x1b G", "\x1b[?2l", "\x1b[?38h", "\x1b[" + strings.Repeat("0", maxControl) + "m",
			"\x1b[2000000000b"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, sequence := range sequences {
				wantFiltered(t, "a"+sequence+"b", "ab")
			}
		})
	}
}

func TestWhatTheFilterRewrites(t *testing.T) {
	for in, want := range map[string]string{
		"\x1b\x1b]52;c;?\a]52;c;?\a":  "]52;c;?\a", // dropping one does not join what is around it
		"\xc2\x1b[i\x9d52;c;?\a":      "\ufffd",
		"\x1b[?1000;38;1006h":         "\x1b[?1000;1006h",
		"\x9b1m\u009d0;a\r\a":         "\x1b[1m0;a\r\a",
		"\x1b[3\n1m":                  "\n\x1b[31m",
		"\x1b]0;a\r\n\u009bb\a":       "\x1b]0;ab\a",
		"\x1b]8;;ssh://-oProxy\aa":    "\x1b]8;;\aa",
		"caf\xe9 \x9eivot\nnext":      "caf\ufffd ivot\nnext",
		"**\x18B00":                   "**B00",
		"text\x1b]52;c;never the end": "text",
	} {
		wantFiltered(t, in, want)
	}
}

func TestATerminalThatIsNotUTF8GetsNoC1Control(t *testing.T) {
	t.Setenv("LC_ALL", "de_DE.ISO-8859-1")
	f := filter{singleByte: localeIsSingleByte()}
	if got := string(f.apply([]byte("caf\xe9 ”52;c;?\a."))); got != "caf\xe9 \xe2." {
		t.Errorf("got %q", got)
	}
}

// Whatever the input, the output is valid UTF-8 with no C1 control, ends outside any sequence, does not depend on how the input
// is split, and has nothing left to filter.
func TestFilteredOutputIsStable(t *testing.T) {
	pieces := []string{
		"\x1b", "\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b\\", "\a", "\x18", "\n", "\x00", "\x9b",
		"\x9c", "\x9d", "\xc2", "\xe2\x80", "[", "]", "(", ";", ";", "?", "$q",
		"0", "4", "6", "8", "9", "10", "21", "52", "104", "1049", "c", "h", "l", "m", "r", "s", "t", "u", ">", "=", "<", "é", "red",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var in strings.Builder
		for range 1 + random.IntN(24) {
			in.WriteString(pieces[random.IntN(len(pieces))])
		}
		out := filtered(in.String(), in.Len())
		var s screen
		s.track([]byte(out))
		unsafe := !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r > del && unicode.IsControl(r) })
		if unsafe || len(s.partial) > 0 || strings.Contains(out, "\x1b]52") || filtered(in.String(), 1) != out || filtered(out, 5) != out {
			t.Fatalf("%q becomes %q", &in, out)
		}
	}
}

func TestPrivateRepliesAreEmptied(t *testing.T) {
	const others = "keys\x1b[A\x1b\x1b]11;rgb:00/00/00\a\x1bP>|tmux\x1b\\ ”52;typed ]52;typed"
	for in, want := range map[string]string{
		others:                        others,
		"\x1b]52;c;c2VjcmV0\ax":       "\x1b]52;\ax",
		"\x1b]5522;a;c2VjcmV0\x1b\\x": "\x1b]5522;\x1b\\x",
		"\x9d52;c;c2VjcmV0\x9cx":      "\x9d52;\x9cx",
		"\u009d52;c;c2VjcmV0\ax":      "\u009d52;\ax",
		"\x1bP1!~0041\x1b\\x":         "\x1bP1!~\x1b\\x",
		"\x1b]52; by chance\rgoing":   "\x1b]52;\rgoing",
	} {
		for _, size := range []int{1, 3, len(in)} {
			var f replyFilter
			var got []byte
			for piece := range slices.Chunk([]byte(in), size) {
				got = append(got, f.apply(bytes.Clone(piece))...)
			}
			if string(got) != want {
				t.Errorf("%q in pieces of %d becomes %q", in, size, got)
			}
		}
	}
}

func TestATitleReplyIsToldFromKeys(t *testing.T) {
	for want, reads := range map[string][]string{
		"k\x1b]l\x1b\\x": {"k", "\x1b]la ✳ ", "t", "itle\x1b\\x"},
		"k\x9dl\x9cx":    {"k", "\x9dltitle\x9cx"},
		"k\u009dL\ax":    {"k", "\u009dLtitle\ax"},
		"\x1b]ljj:w":     {"\x1b", "]", "l", "j", "j", ":w"},
		"\x1b]Lcwword":   {"\x1b", "]Lcw", "word"},
		"ia\x1b]lAb":     {"ia\x1b", "]l", "Ab"},
		"\x1b]ls":        {"\x1b]", "l", "s"},
	} {
		var f replyFilter
		var got []byte
		for _, read := range reads {
			got = append(got, f.apply([]byte(read))...)
		}
		if string(got) != want {
			t.Errorf("%q becomes %q, want %q", reads, got, want)
		}
	}
}
