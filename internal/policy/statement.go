package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A statement is a line's words, and where they come from.
type statement struct {
	words []word
	// dir is where relative paths start.
	dir string
	// preset is the preset that the line is part of. Its words then stand at the use statement.
	preset string
	// included says that it is not in the main file.
	included bool
}

func (s statement) at() position { return s.words[0].at }

// source returns the statement's FILE:LINE. It has no folder, since the guest sees it.
func (s statement) source() string {
	return fmt.Sprintf("%s:%d", filepath.Base(s.at().file), s.at().line)
}

// checkArgCount checks the number of words after the keyword.
func (s statement) checkArgCount(minArgs, maxArgs int, usage string) *Problem {
	n := len(s.words) - 1
	switch {
	case n < minArgs:
		return problemAt(s.words[n].at, "something is missing after %q; write %s", s.words[n].text, usage)
	case n > maxArgs:
		return problemAt(s.words[maxArgs+1].at, "%q is one word too many; write %s, with double quotes around spaces",
			s.words[maxArgs+1].text, usage)
	}
	return nil
}

// option returns the value of a KEY=VALUE word, at the place of the whole word.
func (s statement) option(key string) (value word, given bool) {
	for _, w := range s.words {
		name, text, isOption := strings.Cut(w.text, "=")
		if isOption && strings.EqualFold(name, key) {
			return word{text, w.quoted, w.at}, true
		}
	}
	return word{}, false
}

// resolvePath resolves a path in the statement, which may start with "~" or be relative to the statement's file.
func (s statement) resolvePath(path string) string {
	user, err := os.UserHomeDir()
	if err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(user, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir, path)
}

func (s statement) absolutePath(path string) string {
	path, _ = filepath.Abs(s.resolvePath(path)) // if this fails, so does using it
	return path
}
