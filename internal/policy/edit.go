package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// An Edit adds, changes, moves or removes one statement of a policy's main file.
type Edit struct {
	// Line is the statement's line number, or 0 for a new one.
	Line int `json:"line"`
	// Text is the new statement. If it is empty, the statement is removed.
	Text string `json:"text"`
	// Before is the line of the statement that this one is to precede, or the constant below. With 0 it stays in place, and a
	// new one comes last.
	Before int `json:"before"`
}

// AfterAllRules is the place after every rule.
const AfterAllRules = -1

// A rawLine is a line of a file, with its line ending.
type rawLine struct{ text, ending string }

func splitRawLines(content string) (lines []rawLine) {
	for content != "" {
		i := strings.IndexAny(content, "\r\n")
		if i < 0 {
			return append(lines, rawLine{text: content})
		}
		end := content[i : i+1]
		if strings.HasPrefix(content[i:], "\r\n") {
			end = "\r\n"
		}
		lines = append(lines, rawLine{content[:i], end})
		content = content[i+len(end):]
	}
	return lines
}

// kind returns the statement's keyword, "rule" for any verdict, and "" if the line has no statement.
func (l rawLine) kind() string {
	words, _ := splitWords(l.text, position{}) // the parser reports a line that cannot be split
	if len(words) == 0 {
		return ""
	}
	if _, isRule := verdicts[words[0].keyword()]; isRule {
		return "rule"
	}
	return words[0].keyword()
}

func (l rawLine) addsRules() bool {
	return slices.Contains([]string{"rule", "use", "include"}, l.kind())
}

// parts splits a line as splitWords reads it. The comment includes the spaces before it.
func (l rawLine) parts() (indent, statement, comment string) {
	runes := []rune(l.text)
	start := 0
	end := 0
	for i := 0; i < len(runes) && runes[i] != '#'; {
		if isBlank(runes[i]) {
			i++
			continue
		}
		if end == 0 {
			start = i
		}
		_, next, _ := readWord(runes, i, position{}) // as in kind
		i = max(next, i+1)
		end = i
	}
	return string(runes[:start]), string(runes[start:end]), string(runes[end:])
}

// commentStart returns the index at which the comment directly above a line starts. A comment at the top of the file does not
// count, since it is about the whole file.
func commentStart(lines []rawLine, at int) int {
	for i := at; i > 0; i-- {
		if !strings.HasPrefix(strings.TrimSpace(lines[i-1].text), "#") {
			return i
		}
	}
	return at
}

func (e Edit) check(lines []rawLine) error {
	for _, n := range []int{e.Line, e.Before} {
		if n < AfterAllRules || n > len(lines) || n > 0 && !lines[n-1].addsRules() && lines[n-1].kind() != "default" {
			return fmt.Errorf("line %d holds no rule", n)
		}
	}
	next := rawLine{text: e.Text}
	switch {
	case e.Line < 0, e.Line == 0 && e.Text == "":
		return errors.New("write a rule, as " + ruleUsage)
	case e.Text == "":
		return nil
	case strings.ContainsFunc(e.Text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		return errors.New("a rule is one line, with no control character")
	case e.Line > 0 && lines[e.Line-1].hasStatement(e.Text):
		return nil
	}
	if _, err := splitWords(e.Text, position{}); err != nil {
		return err
	}
	// The other statements run commands on the host and open its files.
	if !slices.Contains([]string{"rule", "use", "default"}, next.kind()) {
		return errors.New("start with allow, deny, ask, use or default; for other statements, edit the file itself")
	}
	return nil
}

func (l rawLine) hasStatement(text string) bool {
	_, statement, _ := l.parts()
	return statement == text
}

// apply returns the lines after the edit. It drops no comment, and a statement that moves takes its comments along.
func (e Edit) apply(lines []rawLine) ([]rawLine, error) {
	e.Text = strings.TrimSpace(e.Text)
	if err := e.check(lines); err != nil {
		return nil, err
	}
	end := "\n"
	lines = slices.Clone(lines)
	if lines[0].ending != "" {
		end = lines[0].ending
	}
	if last := &lines[len(lines)-1]; last.ending == "" {
		last.ending = end // else the file could be taken for half saved
	}
	to := len(lines)
	if e.Before > 0 {
		to = commentStart(lines, e.Before-1)
	} else {
		for i, l := range lines {
			if l.addsRules() {
				to = i + 1
			}
		}
	}
	if e.Line == 0 {
		return slices.Insert(lines, to, rawLine{e.Text, end}), nil
	}
	at := e.Line - 1
	indent, _, comment := lines[at].parts()
	if e.Text == "" {
		comment = strings.TrimSpace(comment)
		if comment == "" {
			return slices.Delete(lines, at, at+1), nil
		}
		lines[at].text = indent + comment
		return lines, nil
	}
	lines[at].text = indent + e.Text + comment
	from := commentStart(lines, at)
	switch {
	case e.Before != 0 && to < from:
		return slices.Concat(lines[:to], lines[from:at+1], lines[to:from], lines[at+1:]), nil
	case e.Before != 0 && to > at:
		return slices.Concat(lines[:from], lines[at+1:to], lines[from:at+1], lines[to:]), nil
	}
	return lines, nil
}
