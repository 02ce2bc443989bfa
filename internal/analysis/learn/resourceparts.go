package learn

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"verbot/protocols/spec"
	"verbot/swap"
)

// maxWritten is the length of the longest resource or verb that is written out.
const maxWritten = 256

// resourceParts are a resource, cut where a wildcard may start.
type resourceParts struct {
	// stem is never generalised: a namespace and a kind, a bucket, a repository, a table. It ends in its separator if a tail follows.
	stem string
	// tail is the segments that follow.
	tail []string
	// scope is the pattern on which reads are allowed together, or "" for the whole host.
	scope string
	// isCollection says that the stem is all of a kind, a bucket, a package or a repository's tags, and not a folder in one.
	isCollection bool
	// nameIsUnknown says that the action is on something below the resource.
	nameIsUnknown bool
}

func splitResource(n *need) resourceParts {
	parts := spec.ResourceParts{Stem: n.Resource, ReadScope: n.Resource}
	if split := hintsOf(n.Protocol).Split; split != nil {
		parts = split(&n.Action)
	}
	s := resourceParts{stem: parts.Stem, scope: parts.ReadScope, nameIsUnknown: parts.NameIsUnknown}
	if parts.Stem != n.Resource {
		s.stem = n.Resource[:len(parts.Stem)+1]
		s.tail = strings.Split(n.Resource[len(s.stem):], "/")
		s.isCollection = !parts.IsFolder
	}
	return s
}

// coversCollection reports whether a wildcard stands for any name in a collection. A digest's algorithm is no part of its name.
func (s resourceParts) coversCollection() bool {
	return s.isCollection && len(s.tail) > 0 && strings.HasPrefix(strings.TrimPrefix(s.tail[0], "sha256:"), "*")
}

func (s resourceParts) String() string { return s.stem + strings.Join(s.tail, "/") }

// below returns the glob of all that is below the first segments of the tail.
func (s resourceParts) below(depth int) resourceParts {
	s.tail = append(slices.Clip(s.tail[:depth]), "**")
	return s
}

// folder returns the glob of the resource's folder, and whole that of its stem. Both are "" if there is none.
func (s resourceParts) folder() string { return s.globAt(len(s.tail) - 1) }
func (s resourceParts) whole() string  { return s.globAt(0) }

func (s resourceParts) globAt(depth int) string {
	safe, _, ok := s.escaped()
	if !ok || len(safe.tail) == 0 {
		return ""
	}
	return safe.below(min(depth, len(safe.tail)-1)).String()
}

// escaped returns the parts with one "*" for each run of characters that a pattern cannot hold as themselves, and
// "**" for an end that is too long. It fails if the stem has either.
func (s resourceParts) escaped() (_ resourceParts, widened, ok bool) {
	if !isLiteral(s.stem) {
		return s, false, false
	}
	tail := make([]string, len(s.tail))
	length := len(s.stem)
	for i, segment := range s.tail {
		length += len(segment) + 1
		if length > maxWritten {
			s.tail = tail
			return s.below(i), true, true
		}
		for _, r := range strings.ReplaceAll(segment, swap.Masked, "*") {
			if isPlain(r) {
				tail[i] += string(r)
				continue
			}
			widened = true
			if !strings.HasSuffix(tail[i], "*") {
				tail[i] += "*"
			}
		}
	}
	s.tail = tail
	return s, widened, true
}

func isLiteral(s string) bool {
	return s != "" && len(s) <= maxWritten && !strings.Contains(s, swap.Masked) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !isPlain(r) })
}

// isPlain reports whether a character stands for itself between double quotes, and looks like itself.
func isPlain(r rune) bool {
	if r < utf8.RuneSelf {
		return ' ' <= r && r <= '~' && r != '*' && r != '"' && r != '\\'
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r)
}
