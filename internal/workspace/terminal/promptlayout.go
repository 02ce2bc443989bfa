package terminal

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"verbot/internal/host/text"
)

const (
	// essentialLines is how many of a prompt's lines it takes to say who wants to do what, and where.
	essentialLines = 3

	bold    = "\x1b[1m"
	inverse = "\x1b[7m"
	normal  = "\x1b[0m"
)

// layOut fits the prompt on the screen. On a small one, the essential lines take priority, so that nobody answers what they have not
// seen. It uses only ASCII, which rules out look-alike characters.
func (c *overlay) layOut(rows, cols int) string {
	var body []string
	essentialRows := 0
	for i, line := range c.Lines {
		body = append(body, wrap(line, cols, 3)...)
		if i < essentialLines {
			essentialRows = len(body) + 1
		}
	}
	inputLine := "Press a key, then Enter: "
	if c.selected != 0 {
		inputLine += string(c.selected)
	}
	title := []string{styled(inverse, " "+c.Title+" ")}
	menu := slices.Concat([]string{""}, c.menu(cols, true), []string{""}, wrap(c.Footer, cols, 2))
	fits := func() bool { return len(title)+min(essentialRows, len(body))+len(menu) < rows }
	if !fits() {
		menu = c.menu(cols, true)
	}
	if !fits() {
		menu = c.menu(cols, false)
	}
	if !fits() {
		title = nil
	}
	if maxRows := max(1, rows-len(title)-len(menu)-1); len(body) > maxRows {
		body = append(body[:maxRows-1], wrap(" ... (verbot ask show "+c.ID+" has it all)", cols, 1)...)
	}
	return strings.Join(slices.Concat(title, body, menu, []string{inputLine}), "\r\n")
}

// menu returns the rows of all the choices, or of those before the first heading. Only what it shows can be chosen.
func (c *overlay) menu(cols int, all bool) []string {
	rows := []string{" "}
	width := 1
	c.keys = ""
	for _, choice := range c.Choices {
		size := len("  [k] ") + len(choice.Label)
		if choice.Heading != "" {
			if !all {
				break
			}
			rows = append(rows, wrap(choice.Heading, cols, 3)...)
			width = cols
		}
		if width+size >= cols {
			rows = append(rows, " ")
			width = 1
		}
		style, mark := bold, ' '
		if choice.Key == c.selected {
			style = inverse
			if noColour() {
				mark = '>'
			}
		}
		rows[len(rows)-1] += fmt.Sprintf(" %c%s %s", mark, styled(style, "["+string(choice.Key)+"]"), choice.Label)
		c.keys += string(choice.Key)
		width += size
	}
	return rows
}

// noColour follows https://no-color.org.
func noColour() bool { return os.Getenv("NO_COLOR") != "" }

func styled(style, s string) string {
	if noColour() {
		return s
	}
	return style + s + normal
}

// wrap breaks a line into at most maxRows rows. Continuation rows are marked, so that none can pass for a line of its own.
func wrap(line string, cols, maxRows int) (rows []string) {
	const continued = "          | "
	line = " " + text.ASCII(line)
	cols = max(cols-1, 2*len(continued))
	for len(line) > cols && len(rows) < maxRows-1 {
		at := cols
		if space := strings.LastIndexByte(line[:cols], ' '); space > cols*2/3 {
			at = space + 1
		}
		rows = append(rows, line[:at])
		line = continued + line[at:]
	}
	if len(line) > cols {
		line = line[:cols-3] + "..."
	}
	return append(rows, line)
}
