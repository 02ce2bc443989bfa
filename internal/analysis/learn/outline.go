package learn

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"verbot/aws"
	"verbot/containerreg"
	"verbot/git"
	"verbot/git/forge"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
	"verbot/protocols/packages"
	"verbot/sql/postgres"
	"verbot/swap"
)

// maxWritten is the length of the longest resource or verb that is written out.
const maxWritten = 256

// A shape is a resource, cut where a wildcard may start.
type shape struct {
	// stem is never generalised: a namespace and a kind, a bucket, a repository, a table. It ends in its separator if a tail follows.
	stem string
	// tail is the segments that follow.
	tail []string
	// scope is the pattern on which reads are allowed together, or "" for the whole host.
	scope string
	// isCollection says that the stem is all of a kind, a bucket, a package or a repository's tags, and not a folder in one.
	isCollection bool
}

func outline(n *need) shape {
	resource := n.Resource
	segments := strings.Split(resource, "/")
	first := func(count int) string { return strings.Join(segments[:min(count, len(segments))], "/") }
	stem, scope := resource, resource
	isCollection := n.Protocol != protocols.WebProtocol
	switch n.Protocol {
	case protocols.WebProtocol:
		stem, scope = first(2), ""
	case packages.Name:
		stem, scope = first(3), ""
	case model.Name:
		scope = ""
	case mcp.Name: // a server's path is never generalised
	case postgres.Name:
		scope = first(1) + "/**"
	case k8s.Name:
		stem = first(2)
		if segments[0] == "_" {
			scope = stem + "/**" // all of "_" would hold each list across namespaces
		} else if segments[0] != "" {
			scope = first(1) + "/**"
		}
	case aws.Name:
		stem = first(2)
		if len(segments) > 1 || n.Within == stem+"/**" {
			scope = stem + "/**"
		}
	case containerreg.Name:
		if i := strings.IndexAny(resource, ":@"); i >= 0 {
			return shape{resource[:i+1], []string{resource[i+1:]}, resource[:i], true}
		}
	case git.Name, forge.Name:
		repository, ref, hasRef := strings.Cut(resource, ":")
		// A glob of all branches would hold the main one, so only those in a folder are generalised.
		parts := strings.Split(ref, "/")
		if hasRef && len(parts) > 2 && parts[1] == "tags" {
			stem = repository + ":" + strings.Join(parts[:2], "/")
		} else if len(parts) > 3 {
			stem = repository + ":" + strings.Join(parts[:3], "/")
			isCollection = false
		}
		scope = repository
	}
	if stem == resource {
		return shape{stem: stem, scope: scope}
	}
	return shape{stem + "/", strings.Split(resource[len(stem)+1:], "/"), scope, isCollection}
}

// sweeps reports whether a wildcard stands for any name in a collection. A digest's algorithm is no part of its name.
func (s shape) sweeps() bool {
	return s.isCollection && len(s.tail) > 0 && strings.HasPrefix(strings.TrimPrefix(s.tail[0], "sha256:"), "*")
}

func (s shape) String() string { return s.stem + strings.Join(s.tail, "/") }

// below returns the glob of all that is below the first segments of the tail.
func (s shape) below(depth int) shape {
	s.tail = append(slices.Clip(s.tail[:depth]), "**")
	return s
}

// folder returns the glob of the resource's folder, and whole that of its stem. Both are "" if there is none.
func (s shape) folder() string { return s.globAt(len(s.tail) - 1) }
func (s shape) whole() string  { return s.globAt(0) }

func (s shape) globAt(depth int) string {
	safe, _, ok := s.safe()
	if !ok || len(safe.tail) == 0 {
		return ""
	}
	return safe.below(min(depth, len(safe.tail)-1)).String()
}

// safe returns the shape with one "*" for each run of characters that a pattern cannot hold as themselves, and
// "**" for an end that is too long. It fails if the stem has either.
func (s shape) safe() (_ shape, widened, ok bool) {
	if !isLiteral(s.stem) {
		return s, false, false
	}
	tail, length := make([]string, len(s.tail)), len(s.stem)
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
