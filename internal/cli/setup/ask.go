package setup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"verbot/protocols/discovery"
)

// List prints the offers, each with its number and its tick.
func List(out io.Writer, offers []discovery.Offer) {
	width := 0
	for _, o := range offers {
		width = max(width, min(len(o.ID), 30))
	}
	for i, o := range offers {
		tick := ' '
		if o.Ticked {
			tick = 'x'
		}
		fmt.Fprintf(out, "%3d [%c] %-*s  %s\n", i+1, tick, width, o.ID, o.About)
		if o.Caution != "" {
			fmt.Fprintf(out, "        Careful: %s.\n", o.Caution)
		}
	}
}

// Ask lets the user change the ticks, until an empty line accepts them.
func Ask(in io.Reader, out io.Writer, offers []discovery.Offer) error {
	for answers := bufio.NewReader(in); ; {
		fmt.Fprint(out, "\nWhat may the agent use? All of it is read-only.\n\n")
		List(out, offers)
		fmt.Fprint(out, "\nNumbers tick or untick, Enter writes the policy, q quits: ")
		answer, err := answers.ReadString('\n')
		words := strings.Fields(strings.ReplaceAll(answer, ",", " "))
		switch {
		case err != nil, len(words) > 0 && strings.EqualFold(words[0], "q"):
			return errors.New("nothing was written")
		case len(words) == 0:
			return nil
		}
		for _, w := range words {
			if n, err := strconv.Atoi(w); err == nil && 1 <= n && n <= len(offers) {
				offers[n-1].Ticked = !offers[n-1].Ticked
			} else {
				fmt.Fprintf(out, "%q is not a number from 1 to %d.\n", w, len(offers))
			}
		}
	}
}
