package audit

import (
	"maps"
	"slices"
	"strings"
)

// blanks are what a probe's texts may leave open, and whether each may hold a slash.
var blanks = map[string]bool{"{owner}": false, "{kind}": false, "{name}": false, "{part}": false, "{path}": true}

// filler is used where no pattern asks for another letter.
const filler = 'x'

// blankValues have a value for some blanks.
type blankValues map[string]string

func (f blankValues) fill(template string) string {
	var pairs []string
	for blank := range blanks {
		value, given := f[blank]
		if !given {
			value = string(filler)
		}
		pairs = append(pairs, blank, value)
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

// A step is one byte of a template or a glob, or any one, or any number of them.
type step struct {
	literal byte
	// open takes any byte in place of literal, many any number of them, and slash also a slash.
	open, many, slash bool
	// blank is the one of a template that the step is part of.
	blank string
}

func (s step) takes(c byte) bool { return s.open && (s.slash || c != '/') || !s.open && s.literal == c }

func templateSteps(template string) (steps []step) {
	for template != "" {
		blank := template[:strings.IndexByte(template, '}')+1]
		if slash, is := blanks[blank]; is {
			steps = append(steps, step{open: true, blank: blank}, step{open: true, many: true, slash: slash, blank: blank})
			template = template[len(blank):]
		} else {
			steps = append(steps, step{literal: template[0]})
			template = template[1:]
		}
	}
	return steps
}

// globSteps makes each star take at least one byte if full is set.
func globSteps(glob string, full bool) (steps []step) {
	for glob != "" {
		rest := strings.TrimLeft(glob, "*")
		if rest == glob {
			steps = append(steps, step{literal: glob[0]})
			glob = glob[1:]
			continue
		}
		if full {
			steps = append(steps, step{open: true})
		}
		steps = append(steps, step{open: true, many: true, slash: len(glob)-len(rest) > 1})
		glob = rest
	}
	return steps
}

// valuesWithin returns ways to fill a template so that a rule's glob matches it, or the part before its colon.
func valuesWithin(template, glob string) (found []blankValues) {
	parent, _, _ := strings.Cut(template, ":")
	short := strings.TrimPrefix(strings.TrimSuffix(strings.ReplaceAll(glob, "/**/", "/"), "/**"), "**/") // "**" may be no segment
	for _, template := range slices.Compact([]string{template, parent}) {
		for _, steps := range [][]step{globSteps(glob, true), globSteps(glob, false), globSteps(short, true)} {
			f := commonText(templateSteps(template), steps)
			if f != nil && !slices.ContainsFunc(found, func(g blankValues) bool { return maps.Equal(f, g) }) {
				found = append(found, f)
			}
		}
	}
	return found
}

// commonText looks for a text that takes both series of steps, and returns what the blanks are in it, or nil.
func commonText(template, glob []step) blankValues {
	f := blankValues{}
	tried := map[[2]int]bool{}
	var walk func(i, j int) bool
	walk = func(i, j int) bool {
		if tried[[2]int{i, j}] {
			return false
		}
		tried[[2]int{i, j}] = true
		switch {
		case i < len(template) && template[i].many && walk(i+1, j), j < len(glob) && glob[j].many && walk(i, j+1):
			return true
		case i == len(template) || j == len(glob):
			return i == len(template) && j == len(glob)
		}
		t := template[i]
		g := glob[j]
		c := byte(filler)
		if !t.open {
			c = t.literal
		} else if !g.open {
			c = g.literal
		}
		if !t.many {
			i++
		}
		if !g.many {
			j++
		}
		if !t.takes(c) || !g.takes(c) || !walk(i, j) {
			return false
		}
		if t.open {
			f[t.blank] = string([]byte{c}) + f[t.blank]
		}
		return true
	}
	if !walk(0, 0) {
		return nil
	}
	return f
}
