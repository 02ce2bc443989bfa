package policy

import (
	"errors"
	"fmt"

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

func problemAt(at position, format string, args ...any) *Problem {
	return &Problem{at, text.Truncate(fmt.Sprintf(format, args...), 1000)}
}

// A problemList collects the problems of one Load.
type problemList struct {
	errors, warnings []*Problem
	// firstSeen has the position of each statement that may occur only once.
	firstSeen map[string]position
}

func (r *problemList) fail(err *Problem) {
	if err != nil && len(r.errors) < maxProblems {
		r.errors = append(r.errors, err)
	}
}

func (r *problemList) warn(warning *Problem) {
	if len(r.warnings) < maxProblems {
		r.warnings = append(r.warnings, warning)
	}
}

// once refuses a second statement about the same thing.
func (r *problemList) once(what string, at position) *Problem {
	if first, again := r.firstSeen[what]; again {
		return problemAt(at, "%s is already given at %s:%d", what, first.file, first.line)
	}
	r.firstSeen[what] = at
	return nil
}

func (r *problemList) err() error {
	errs := make([]error, len(r.errors))
	for i, problem := range r.errors {
		errs[i] = problem
	}
	return errors.Join(errs...)
}
