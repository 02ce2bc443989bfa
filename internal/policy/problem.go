package policy

import (
	"fmt"
	"strings"

	"verbot/internal/host/text"
)

// A position is a place in a policy file. Column counts characters.
type position struct {
	file         string
	line, column int
}

// A Problem is an error or a warning about a place in a policy.
type Problem struct {
	at      position
	message string
}

func (p *Problem) Error() string {
	if p.at.file == "" {
		return text.Printable(p.message)
	}
	return text.Printable(fmt.Sprintf("%s:%d:%d: %s", p.at.file, p.at.line, p.at.column, p.message))
}

// Message says what is wrong and not where, for a text that the user has not seen.
func (p *Problem) Message() string { return text.Printable(p.message) }

func problem(at position, format string, args ...any) *Problem {
	return &Problem{at, text.Clip(fmt.Sprintf(format, args...), 1000)}
}

// didYouMean returns a hint that names the choice closest to a word, or "" if none is close.
func didYouMean(word string, choices ...string) string {
	const longestTypo = 40
	if len(word) > longestTypo {
		return ""
	}
	// A choice is close with one edit for every three letters, and three at the most.
	best, least := "", min(len(word)/3+1, 3)+1
	for _, choice := range choices {
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); d < least {
			best, least = choice, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// expected returns didYouMean's hint, or else lists the choices.
func expected(word string, choices ...string) string {
	if hint := didYouMean(word, choices...); hint != "" {
		return hint
	}
	return "; there are: " + strings.Join(choices, ", ")
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
