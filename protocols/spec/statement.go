package spec

import (
	"fmt"
	"slices"
	"strings"

	"verbot/internal/host/text"
	"verbot/swap"
)

// A Statement is the line of a policy that a protocol is reading. An error that the protocol returns is reported there.
type Statement interface {
	// Option returns the value of a KEY=VALUE word, or "".
	Option(key string) string
	// Path returns the absolute form of a path that the line gives.
	Path(name string) string
	// Source reads the place of a secret, such as env:TOKEN.
	Source(text string) (swap.Source, error)

	// Warn reports a problem that does not keep the policy from loading.
	Warn(error)
	// Describe says what the line has led to, where its words do not. verbot check shows it.
	Describe(text string)
	// Once returns an error if an earlier line has said the same thing, such as "env=TOKEN".
	Once(what string) error
	// PinFile has the user trust a client's configuration as they would a policy file, if a guest could write it:
	// it may name a program to run. summary is what matters of it. PinFile reports whether it has pinned the file.
	PinFile(path, summary string) bool

	// AllCredentials returns the policy's credentials, with those of later lines. It is for presets.
	AllCredentials() []swap.Credential
	// InPreset reports whether a preset holds the line, and InBaseRules whether the machine's base rules do.
	InPreset() bool
	InBaseRules() bool
}

// A WordError is an error about one word of a statement, and is reported at its column.
type WordError struct {
	// Word is the whole word, or the key of a KEY=VALUE word.
	Word string
	Err  error
}

func (e *WordError) Error() string { return e.Err.Error() }

// ErrorAt returns a *WordError.
func ErrorAt(word, format string, args ...any) error {
	return &WordError{word, fmt.Errorf(format, args...)}
}

// OneOf returns the choice that a setting's value names, in any letter case.
func OneOf(value string, choices ...string) (string, error) {
	choice := strings.ToLower(value)
	if !slices.Contains(choices, choice) {
		return "", fmt.Errorf("%q is not a value of this setting%s", value, text.Expected(value, choices...))
	}
	return choice, nil
}
