package terminal

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// A changeKind is a set of the kinds of change to a terminal's state.
type changeKind uint8

const (
	rendering   changeKind = 1 << iota // how the next text looks
	colours                            // the palette and the default colours, which also change the text that is there
	margins                            // the scroll region
	origin                             // origin mode, which moves the cursor whenever it is set or reset
	interaction                        // the keys, the mouse, the cursor and the progress bar
)

const (
	saveCursor, restoreCursor = "\x1b7", "\x1b8"
	shiftOut, shiftIn         = "\x0e", "\x0f"
	closeLink                 = osc + "8;;" + st
	resetAttributes           = csi + "0m"
	resetMargins              = csi + "r"
	resetOrigin               = csi + "?6l"

	// maxAttributes bounds the SGR sequences that are kept. Some programs never send the one that resets all.
	maxAttributes = 2 * maxControl
)

// A change is one way in which the guest has left the terminal other than it found it.
type change struct {
	kind changeKind
	// do makes the change again. It is empty if it is not known what the terminal has.
	do string
}

// A changeSet has the changes that are in force, by the sequence that undoes each.
type changeSet struct {
	changes map[string]change
	// order has their keys, oldest first.
	order []string
	// saved has the sequences that redo the changes which the terminal has saved with the cursor.
	saved map[string]string
}

// savedWithCursor has the sequences that reset what some terminals save with the cursor, except origin mode.
var savedWithCursor = []string{resetAttributes, "\x1b(B", "\x1b)B", shiftIn, csi + "?7h"}

// set records a sequence, and whether it makes a change or reverts one.
func (s *changeSet) set(kind changeKind, do, undo string, changed bool) {
	if _, has := s.changes[undo]; has {
		delete(s.changes, undo)
		s.order = slices.DeleteFunc(s.order, func(other string) bool { return other == undo })
	}
	if !changed {
		return
	}
	if s.changes == nil {
		s.changes = map[string]change{}
	}
	s.changes[undo] = change{kind, do}
	s.order = append(s.order, undo)
}

// markUnknown marks changes of some kinds as being in an unknown state: they are still undone, but never redone.
func (s *changeSet) markUnknown(kinds changeKind) {
	for undo, c := range s.changes {
		if c.kind&kinds != 0 {
			s.changes[undo] = change{kind: c.kind}
		}
	}
}

// undo returns what takes back the changes of some kinds.
func (s *changeSet) undo(kinds changeKind) string {
	var all strings.Builder
	for _, undo := range s.order {
		if s.changes[undo].kind&kinds != 0 {
			all.WriteString(undo)
		}
	}
	return all.String()
}

// redo returns what makes them again.
func (s *changeSet) redo(kinds changeKind) string {
	var all strings.Builder
	for _, undo := range s.order {
		if c := s.changes[undo]; c.kind&kinds != 0 {
			all.WriteString(c.do)
		}
	}
	return all.String()
}

func (s *changeSet) saveCursor() {
	s.saved = map[string]string{resetOrigin: s.changes[resetOrigin].do}
	for _, undo := range savedWithCursor {
		s.saved[undo] = s.changes[undo].do
	}
}

// restoreCursor trusts nothing to be clean afterwards: terminals differ in what they save, and an earlier run may have saved it.
func (s *changeSet) restoreCursor() {
	for _, undo := range savedWithCursor {
		s.set(rendering, s.saved[undo], undo, true)
	}
	if do := s.saved[resetOrigin]; do != "" {
		s.set(origin, do, resetOrigin, true)
	}
}

func (s *changeSet) trackText(text []byte) {
	if i := bytes.LastIndexAny(text, shiftOut+shiftIn); i >= 0 {
		s.set(rendering, shiftOut, shiftIn, text[i] == shiftOut[0])
	}
}

// trackEscape takes a sequence that is neither a control sequence nor a string.
func (s *changeSet) trackEscape(sequence string) {
	switch sequence[1] {
	case '7':
		s.saveCursor()
	case '8':
		s.restoreCursor()
	case '(', ')':
		ascii := sequence[:2] + "B"
		s.set(rendering, sequence, ascii, sequence != ascii)
	case '=', '>':
		s.set(interaction, sequence, "\x1b>", sequence[1] == '=')
	case 'c': // terminals differ in what a full reset leaves
		s.markUnknown(rendering | colours | margins | interaction)
		s.set(origin, "", resetOrigin, false)
		s.saved = nil
	}
}

func (s *changeSet) trackControl(sequence string, c controlSequence) {
	switch c.name {
	case "m":
		s.trackAttributes(sequence, c.params)
	case "r":
		s.set(margins, sequence, resetMargins, !isDefault(c.params))
	case "s":
		if c.params == "" {
			s.saveCursor()
		} else if sides := csi + "?69l"; s.changes[sides].do != "" {
			s.set(margins, csi+"?69h"+sequence, sides, true)
		}
	case "u":
		s.restoreCursor()
	case " q":
		s.set(interaction, sequence, csi+"0 q", !isDefault(c.params))
	case ">m":
		s.set(interaction, sequence, csi+">4m", !isDefault(strings.Join(c.numbers()[1:], "")))
	case "!p": // not every terminal has the soft reset
		s.markUnknown(rendering | margins)
	}
}

func isDefault(params string) bool { return strings.Trim(params, "0;") == "" }

func (s *changeSet) trackAttributes(sequence, params string) {
	all := s.changes[resetAttributes].do + sequence
	if len(all) > maxAttributes {
		latest := all[len(all)-maxAttributes:]
		all = latest[strings.IndexByte(latest, escape):]
	}
	s.set(rendering, all, resetAttributes, !isDefault(params))
}

// trackMode takes a key of modes.
func (s *changeSet) trackMode(name string, on bool) {
	m := modes[name]
	if m.kind == 0 {
		return
	}
	do, undo := csi+name+"h", csi+name+"l"
	if m.initially {
		do, undo = undo, do
	}
	s.set(m.kind, do, undo, on != m.initially)
}

// trackCommand takes what stands between OSC and its terminator.
func (s *changeSet) trackCommand(body string) {
	name, arguments, _ := strings.Cut(body, ";")
	list := strings.Split(arguments, ";")
	number, _ := strconv.Atoi(name)
	switch number {
	case 4:
		for pair := range slices.Chunk(list, 2) {
			index := trimZeros(pair[0])
			s.setColour("4;"+index, "104;"+index, pair[len(pair)-1])
		}
	case 10, 11, 12, 17, 19:
		for i, colour := range list {
			s.setColour(strconv.Itoa(number+i), strconv.Itoa(100+number+i), colour)
		}
	case 104:
		for _, undo := range slices.Clone(s.order) {
			index, inPalette := strings.CutPrefix(strings.TrimSuffix(undo, st), osc+"104;")
			if inPalette && (arguments == "" || slices.Contains(list, index)) {
				s.set(colours, "", undo, false)
			}
		}
	case 110, 111, 112, 117, 119:
		s.set(colours, "", osc+name+st, false)
	case 8:
		_, target, _ := strings.Cut(arguments, ";")
		s.set(rendering, osc+body+st, closeLink, target != "")
	case 9:
		if list[0] == "4" {
			s.set(interaction, osc+body+st, osc+"9;4;0"+st, len(list) > 1 && !isDefault(list[1]))
		}
	}
}

func (s *changeSet) setColour(set, reset, colour string) {
	if colour != "?" {
		s.set(colours, osc+set+";"+colour+st, osc+reset+st, true)
	}
}

// keyboardFlags is the stack of flags that kitty's keyboard protocol keeps for each screen.
type keyboardFlags struct {
	// base is the flags below those that the guest has pushed.
	base   int
	pushed []int
}

// maxPushed is more than any terminal keeps, so popping this many empties its stack.
const maxPushed = 256

func (k *keyboardFlags) track(c controlSequence) {
	numbers := append(c.numbers(), "0")
	n, _ := strconv.Atoi(numbers[0]) // the filter passes only numbers
	top := &k.base
	if len(k.pushed) > 0 {
		top = &k.pushed[len(k.pushed)-1]
	}
	switch {
	case c.name == ">u":
		k.pushed = append(k.pushed[max(0, len(k.pushed)-maxPushed+1):], n)
	case c.name == "<u":
		k.pushed = k.pushed[:max(0, len(k.pushed)-max(n, 1))]
	case numbers[1] == "2":
		*top |= n
	case numbers[1] == "3":
		*top &^= n
	default:
		*top = n
	}
}

func (k *keyboardFlags) undo() (sequences string) {
	if len(k.pushed) > 0 {
		sequences = csi + "<" + strconv.Itoa(len(k.pushed)) + "u"
	}
	if k.base != 0 {
		sequences += csi + "=0u"
	}
	return sequences
}

func (k *keyboardFlags) redo() string {
	var all strings.Builder
	if k.base != 0 {
		all.WriteString(csi + "=" + strconv.Itoa(k.base) + "u")
	}
	for _, flags := range k.pushed {
		all.WriteString(csi + ">" + strconv.Itoa(flags) + "u")
	}
	return all.String()
}
