package terminal

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"verbot/internal/host/text"
)

const (
	// vitalLines is how many of a prompt's lines it takes to say who wants to do what, and where.
	vitalLines = 3

	bold, inverse, normal = "\x1b[1m", "\x1b[7m", "\x1b[0m"
)

// layOut fits the prompt on the screen. Where that is short, the first lines come before all else, so that nobody
// answers what they have not seen. All of it is ASCII, so that nothing in it can look like something else.
func (c *cover) layOut(rows, cols int) string {
	var body []string
	least := 0
	for i, line := range c.Lines {
		body = append(body, wrap(line, cols, 3)...)
		if i < vitalLines {
			least = len(body) + 1
		}
	}
	ask := "Press a key, then Enter: "
	if c.selected != 0 {
		ask += string(c.selected)
	}
	title := []string{styled(inverse, " "+c.Title+" ")}
	menu := slices.Concat([]string{""}, c.menu(cols, true), []string{""}, wrap(c.Footer, cols, 2))
	fits := func() bool { return len(title)+min(least, len(body))+len(menu) < rows }
	if !fits() {
		menu = c.menu(cols, true)
	}
	if !fits() {
		menu = c.menu(cols, false)
	}
	if !fits() {
		title = nil
	}
	if room := max(1, rows-len(title)-len(menu)-1); len(body) > room {
		body = append(body[:room-1], wrap(" ... (verbot ask show "+c.ID+" has it all)", cols, 1)...)
	}
	return strings.Join(slices.Concat(title, body, menu, []string{ask}), "\r\n")
}

// menu returns the rows of all the choices, or of those before the first heading. Only what it shows can be chosen.
func (c *cover) menu(cols int, all bool) []string {
	rows, width := []string{" "}, 1
	c.keys = ""
	for _, choice := range c.Choices {
		size := len("  [k] ") + len(choice.Label)
		if choice.Heading != "" {
			if !all {
				break
			}
			rows, width = append(rows, wrap(choice.Heading, cols, 3)...), cols
		}
		if width+size >= cols {
			rows, width = append(rows, " "), 1
		}
		style, mark := bold, ' '
		if choice.Key == c.selected {
			style = inverse
			if noColour() {
				mark = '>'
			}
		}
		rows[len(rows)-1] += fmt.Sprintf(" %c%s %s", mark, styled(style, "["+string(choice.Key)+"]"), choice.Label)
		c.keys, width = c.keys+string(choice.Key), width+size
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

// wrap breaks a line into at most some rows. Those after the first are marked, so that none can pass for a line of its own.
func wrap(line string, cols, most int) (rows []string) {
	const continued = "          | "
	line, cols = " "+text.ASCII(line), max(cols-1, 2*len(continued))
	for len(line) > cols && len(rows) < most-1 {
		at := cols
		if space := strings.LastIndexByte(line[:cols], ' '); space > cols*2/3 {
			at = space + 1
		}
		rows, line = append(rows, line[:at]), continued+line[at:]
	}
	if len(line) > cols {
		line = line[:cols-3] + "..."
	}
	return append(rows, line)
}
