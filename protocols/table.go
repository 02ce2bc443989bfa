package protocols

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Rows yields the words of each line of an embedded table, but for empty lines and those that start with "#".
func Rows(table string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(table) {
			words := strings.Fields(line)
			if len(words) == 0 || strings.HasPrefix(words[0], "#") {
				continue
			}
			if !yield(words) {
				return
			}
		}
	}
}

// LazyRegexp compiles a pattern at its first use, so that a decoder which no rule names adds nothing to the program's start.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// MatchSegment reports whether a path's segment fits a glob of a route, in which "*" stands for any text.
// It ignores letter case, as some servers and gateways do.
func MatchSegment(glob, segment string) bool {
	if glob == "*" {
		return true
	}
	if !strings.Contains(glob, "*") {
		return strings.EqualFold(glob, segment)
	}
	pieces := strings.Split(strings.ToLower(glob), "*")
	last := len(pieces) - 1
	rest, ok := strings.CutPrefix(strings.ToLower(segment), pieces[0])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, pieces[i])
	}
	return ok && strings.HasSuffix(rest, pieces[last])
}

// StartsWith reports whether a path's first segments fit some globs.
func StartsWith(segments []string, globs ...string) bool {
	return len(segments) >= len(globs) && slices.EqualFunc(globs, segments[:len(globs)], MatchSegment)
}
