package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"verbot/internal/host/text"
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

// source names the statement's place to the guest, which learns no folder of the host's by it.
func (s statement) source() string {
	return fmt.Sprintf("%s:%d", filepath.Base(s.at().file), s.at().line)
}

// needs checks the number of words after the first.
func (s statement) needs(least, most int, form string) *Problem {
	switch n := len(s.words) - 1; {
	case n < least:
		return problem(s.words[n].at, "something is missing after %q; write %s", s.words[n].text, form)
	case n > most:
		return problem(s.words[most+1].at, "%q is one word too many; write %s, with double quotes around spaces",
			s.words[most+1].text, form)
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

// relative returns a path of the statement's as seen from the working directory.
func (s statement) relative(path string) string {
	user, err := os.UserHomeDir()
	if err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(user, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir, path)
}

func (s statement) absolute(path string) string {
	path, _ = filepath.Abs(s.relative(path)) // if this fails, so does using it
	return path
}

// statement reads one statement, by its first word.
func (p *parser) statement(s statement) *Problem {
	first := s.words[0]
	keyword := first.keyword()
	if p.firstPass && keyword != "include" && keyword != "share" && keyword != "credential" {
		return nil
	}
	if len(p.files.open) <= 1 {
		p.top = first.at.line
	}
	var read func(statement) *Problem
	switch keyword {
	case "allow", "deny", "ask":
		return p.rule(s)
	case "default":
		return p.setDefault(s)
	case "use":
		if s.preset == "" && !p.files.inBase {
			p.uses = append(p.uses, s)
		}
		return p.use(s)
	case "include":
		return p.files.include(s)
	case "credential":
		if p.logins.postpone(s) {
			return nil
		}
		read = p.credential
	case "route":
		read = p.route
	case "share":
		read = p.share
	case "publish":
		read = p.publish
	case "set":
		read = p.set
	default:
		return problem(first.at, "%q is not a statement%s", first.text,
			text.Expected(first.text, "allow", "deny", "ask", "default", "use", "include", "credential", "route", "share",
				"publish", "set"))
	}
	if p.files.inBase {
		return problem(first.at, "base rules can only restrict, so they cannot hold a %s statement", keyword)
	}
	if s.preset == "" {
		p.statements = append(p.statements, s)
	}
	return read(s)
}
