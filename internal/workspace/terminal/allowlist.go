package terminal

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"verbot/protocols"
)

// This file lists what the guest may send to the user's terminal: what draws, what sets a mode that verbot can undo, and
// queries whose replies hold nothing of the user's and no text of the guest's. The names are those of xterm's
// "Control Sequences". All else is dropped, such as the clipboard, reports of the title or the screen's contents, printing,
// moving the window, fonts, key definitions, file transfer, remote control, and the passthrough of tmux and screen.

// lazyRegexp matches whole strings only.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return protocols.LazyRegexp("^(?:" + pattern + ")$")
}

// allowedEscape takes what follows ESC.
func allowedEscape(body string) bool {
	if len(body) == 2 { // ASCII, the British set or line drawing, as G0 or G1
		return strings.Contains("()", body[:1]) && strings.Contains("BA0", body[1:])
	}
	// Saving and restoring the cursor, line feeds, a tab stop, a full reset, the keypad's modes, and screen's visual bell.
	return len(body) == 1 && strings.Contains("78DEMHc=>g", body)
}

// A controlSequence is what follows CSI, taken apart.
type controlSequence struct {
	// name is the private marker, if there is one, the intermediate bytes and the final byte.
	name   string
	marker string
	params string
}

func parseControl(body string) controlSequence {
	var c controlSequence
	if strings.Contains("<=>?", body[:1]) {
		c.marker, body = body[:1], body[1:]
	}
	end := strings.TrimLeft(body, "0123456789;:")
	c.name = c.marker + end
	c.params = body[:len(body)-len(end)]
	return c
}

// numbers returns the parameters without leading zeros. One that is left out is "0".
func (c controlSequence) numbers() []string {
	numbers := strings.Split(c.params, ";")
	for i := range numbers {
		numbers[i] = trimZeros(numbers[i])
	}
	return numbers
}

func trimZeros(number string) string {
	if trimmed := strings.TrimLeft(number, "0"); trimmed != "" {
		return trimmed
	}
	return "0"
}

func (c controlSequence) with(numbers []string) string {
	return c.marker + strings.Join(numbers, ";") + c.name[len(c.marker):]
}

// plainControls are allowed with any numbers.
var plainControls = setOf(
	"A", "B", "C", "D", "E", "F", "G", "H", "I", "Z", "`", "a", "d", "e", "f", "s", "u", // the cursor
	"@", "J", "K", "L", "M", "P", "S", "T", "X", "b", "?J", "?K", " @", " A", "$v", "$x", "$z", // erasing, inserting, scrolling
	"r", "g", " q", "!p", // margins, tab stops, the cursor's shape, a soft reset
	"c", ">c", "=c", ">q", "$p", "?$p", "?m", // which terminal it is, and what its modes are
	"?u", ">u", "<u", "=u", // kitty's keyboard protocol
)

// limitedControls are allowed with these parameters only. Each list is matched whole, since tmux takes
// every parameter of a window operation for an operation.
var limitedControls = map[string]func() *regexp.Regexp{
	"n":  lazyRegexp(`5|6`),                                  // the status, the cursor's position
	"?n": lazyRegexp(`6|996`),                                // the cursor's position, the colour scheme
	"t":  lazyRegexp(`14(;[02])?|16|18|2[23](;[012](;0)?)?`), // the size; saving and restoring the title
	">m": lazyRegexp(`4(;[0-3])?`),                           // modifyOtherKeys
	"?S": lazyRegexp(`[12];[14](;0)?`),                       // the limits of sixel images
}

// allowedControl takes what follows CSI, and returns what may be sent in its place, or "".
func allowedControl(body string) string {
	c := parseControl(body)
	if c.name == "m" {
		return body
	}
	numbers := c.numbers()
	const maxDigits = 5 // some terminals repeat an operation as often as they are told
	if strings.Contains(c.params, ":") || slices.ContainsFunc(numbers, func(n string) bool { return len(n) > maxDigits }) {
		return ""
	}
	switch c.name {
	case "h", "l", "?h", "?l":
		numbers = slices.DeleteFunc(numbers, func(n string) bool {
			_, known := modes[c.marker+n]
			return !known
		})
		if len(numbers) == 0 {
			return ""
		}
		return c.with(numbers)
	}
	pattern := limitedControls[c.name]
	if plainControls[c.name] || pattern != nil && pattern().MatchString(strings.Join(numbers, ";")) {
		return body
	}
	return ""
}

// A mode is one that CSI h sets and CSI l resets.
type mode struct {
	// kind is zero for a mode that is not undone by its opposite.
	kind      changeKind
	initially bool
}

// modes are those that the guest may change. A private one starts with "?".
var modes = map[string]mode{
	"4":     {kind: rendering},                  // insert
	"?5":    {kind: rendering},                  // reverse video
	"?7":    {kind: rendering, initially: true}, // wrap at the right margin
	"?2026": {kind: rendering},                  // synchronised output
	"?6":    {kind: origin},
	"?69":   {kind: margins}, // left and right

	"?25":   {kind: interaction, initially: true}, // the cursor is shown
	"?1":    {kind: interaction},                  // application cursor keys
	"?66":   {kind: interaction},                  // application keypad
	"?7727": {kind: interaction},                  // application escape key
	"?9":    {kind: interaction},                  // the mouse, and the forms of its reports
	"?1000": {kind: interaction},
	"?1002": {kind: interaction},
	"?1003": {kind: interaction},
	"?1005": {kind: interaction},
	"?1006": {kind: interaction},
	"?1015": {kind: interaction},
	"?1016": {kind: interaction},
	"?1004": {kind: interaction}, // reports of focus
	"?2004": {kind: interaction}, // bracketed paste
	"?2031": {kind: interaction}, // reports of the colour scheme
	"?2048": {kind: interaction}, // reports of the size

	"?47": {}, "?1047": {}, "?1048": {}, "?1049": {}, // the alternate screen, and the saved cursor

	// These are harmless either way, and terminals differ in how they start: a blinking cursor, reverse wrapping,
	// the wheel as arrow keys, the Meta and Alt keys, and grapheme clusters.
	"?12": {}, "?45": {}, "?1007": {}, "?1034": {}, "?1036": {}, "?1039": {}, "?2027": {},
}

const colourOrQuery = `(\?|[\w#:/. ]{1,64})`

var (
	// A link may not lead to the handler of an arbitrary scheme, some of which run commands.
	linkArguments = lazyRegexp(`[^;]*;((?i:https?|file|mailto):.*)?`)
	// ConEmu gives OSC 9 numbered commands, some of which run programs. Only that for progress is allowed.
	progressArguments = lazyRegexp(`4(;\d{0,3}){0,2};?`)
	numberedCommand   = lazyRegexp(`[ +-]*\d+ *(;.*)?`)

	// Each further colour is that of the next command.
	threeColours = lazyRegexp(colourOrQuery + `(;` + colourOrQuery + `){0,2}`)
	twoColours   = lazyRegexp(colourOrQuery + `(;` + colourOrQuery + `)?`)
	oneColour    = lazyRegexp(colourOrQuery)
	noArguments  = lazyRegexp(``)
	title        = lazyRegexp(`([^?].*|\?.+)?`) // a question mark alone may be taken for a query
)

// oscArguments has the arguments that each operating system command may have.
var oscArguments = map[string]func() *regexp.Regexp{
	"0": title, "1": title, "2": title,

	"4":   lazyRegexp(`\d{1,3};` + colourOrQuery + `(;\d{1,3};` + colourOrQuery + `)*`), // the palette
	"104": lazyRegexp(`(\d{1,3}(;\d{1,3})*)?`),
	"10":  threeColours, "11": twoColours, "12": oneColour, "17": oneColour, "19": oneColour, // text, background, cursor, selection
	"110": noArguments, "111": noArguments, "112": noArguments, "117": noArguments, "119": noArguments,

	"777": lazyRegexp(`notify;.*`),
	// kitty's notifications, with no reply
	"99": lazyRegexp(`((i=[\w-]{0,64}|[de]=[01]|u=[012]|p=(title|body)|a=-?focus|o=[a-z]+):?)*;.*`),
}

// allowedCommand takes what follows OSC, and returns what may be sent in its place, or "".
func allowedCommand(body string) string {
	number, arguments, _ := strings.Cut(body, ";")
	if number == "" {
		return ""
	}
	body = trimZeros(number) + body[len(number):]
	allowed := false
	number = trimZeros(number)
	switch number {
	case "8":
		if !linkArguments().MatchString(arguments) {
			return "8;;" // or its text would become part of the link before it
		}
		allowed = true
	case "9":
		allowed = progressArguments().MatchString(arguments) || !numberedCommand().MatchString(arguments)
	default:
		pattern := oscArguments[number]
		allowed = pattern != nil && pattern().MatchString(arguments)
	}
	if !allowed {
		return ""
	}
	return body
}

// usesClipboard takes what follows OSC.
func usesClipboard(body string) bool {
	number, _, _ := strings.Cut(body, ";")
	return trimZeros(number) == "52" || trimZeros(number) == "5522"
}

var (
	// Terminals repeat a request that they do not know, and the user's shell may be the one to read it.
	// So these two take only the usual names.
	settingQueries = setOf("m", "r", "s", " q", `"p`, `"q`, ">4m")
	capabilityName = lazyRegexp(`[[:alnum:]#%&*@][[:alnum:];]|RGB|name|colors|setrgb[fb]|Smulx|Setulc|Sync|indn|k[[:alnum:]]{2,4}`)

	sixelStart = lazyRegexp(`[\d;]{0,16}`)
)

// allowedDeviceControl takes what follows DCS.
func allowedDeviceControl(body string) bool {
	kind, data, found := strings.Cut(body, "q")
	switch {
	case !found:
		return false
	case kind == "$": // DECRQSS
		return settingQueries[data]
	case kind == "+": // XTGETTCAP
		return len(data) <= maxControl && !slices.ContainsFunc(strings.Split(data, ";"), isUnusualCapability)
	}
	return sixelStart().MatchString(kind) && printablePrefix([]byte(data)) == len(data)
}

func isUnusualCapability(inHex string) bool {
	name, err := hex.DecodeString(inHex)
	return err != nil || !capabilityName().Match(name)
}

func setOf(members ...string) map[string]bool {
	set := make(map[string]bool, len(members))
	for _, member := range members {
		set[member] = true
	}
	return set
}
