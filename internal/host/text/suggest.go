package text

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// DidYouMean returns the end of a message, which names the choice closest to a word, or "" if none is close.
func DidYouMean(word string, choices ...string) string {
	const longestTypo = 40
	if len(word) > longestTypo {
		return ""
	}
	// A choice is close with one edit for every three letters, and three at the most.
	best := ""
	least := min(len(word)/3+1, 3) + 1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
		if distance < least {
			best, least = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// Expected is DidYouMean, but lists the choices if none is close.
func Expected(word string, choices ...string) string {
	return cmp.Or(DidYouMean(word, choices...), "; there are: "+strings.Join(choices, ", "))
}
