package protocols

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// pathReadings returns an action, with only its resource set, for each way in which a server may read a path.
func pathReadings(raw string) []Action {
	plain := unescape(raw)
	a := Action{Resource: plain}
	readings := []string{plain}
	if plain != raw {
		// GitLab keeps %2F inside a segment, and a server behind a careless gateway decodes twice.
		readings = append(readings, unescape(keepSlashes.Replace(raw)), unescape(plain))
	}
	for _, r := range readings {
		t := normalisePath(r)
		// Which segment ".." removes depends on the order in which the server decodes and resolves.
		a.MayTouchAny = a.MayTouchAny || HasDotSegment(t) || strings.ContainsFunc(r, isControl)
		for _, alias := range []string{r, t, toggleSlash(t)} {
			if alias != plain && !slices.Contains(a.Aliases, alias) {
				a.Aliases = append(a.Aliases, alias)
			}
		}
	}
	// Lenient decoders read overlong UTF-8 as "." and "/", and some servers cut a path at "#".
	a.MayTouchAny = a.MayTouchAny || strings.Contains(raw, "#") || !utf8.ValidString(plain)

	actions := []Action{a}
	if tidied := unescape(normalisePath(raw)); tidied != plain && !a.MayTouchAny {
		actions = append(actions, Action{Resource: tidied})
	}
	return actions
}

var keepSlashes = strings.NewReplacer("%2f", "%252F", "%2F", "%252F")

// unescape decodes %XX and, as servers do, leaves a stray percent sign alone.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// Segments returns a path's segments as the most lenient server would read them: decoded as often as they can be,
// and normalised. It reports whether every server reads them so, but for a slash at the end or an escaped one.
func Segments(raw string) (segments []string, plain bool) {
	once := unescape(raw)
	lenient := normalisePath(unescape(unescape(once)))
	plain = lenient == once && !HasDotSegment(once) && !strings.ContainsFunc(once, isControl) && !strings.Contains(raw, "#") &&
		utf8.ValidString(once)
	for segment := range strings.FieldsFuncSeq(lenient, func(r rune) bool { return r == '/' }) {
		segment = strings.TrimRight(segment, " ")
		if segment == ".." {
			segments = segments[:max(len(segments)-1, 0)]
		} else if segment != "." {
			segments = append(segments, segment)
		}
	}
	return segments, plain
}

// normalisePath reads a path as lenient servers do: a backslash is a slash, slashes in a row are one, and matrix
// parameters (";k=v") are no part of a segment.
func normalisePath(path string) string {
	if !strings.ContainsAny(path, `\;`) && !strings.Contains(path, "//") {
		return path
	}
	var out strings.Builder
	var segment string
	for segment = range strings.SplitSeq(strings.ReplaceAll(path, `\`, "/"), "/") {
		segment, _, _ = strings.Cut(segment, ";")
		if segment != "" {
			out.WriteString("/" + segment)
		}
	}
	if segment == "" {
		out.WriteByte('/')
	}
	return out.String()
}

func toggleSlash(path string) string {
	if path == "/" {
		return path
	}
	if cut, ok := strings.CutSuffix(path, "/"); ok {
		return cut
	}
	return path + "/"
}

// HasDotSegment reports whether a server could find "." or ".." among the segments of a decoded path.
// Some part them at a backslash too, cut one at a semicolon, or trim its blanks.
func HasDotSegment(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		segment, _, _ = strings.Cut(segment, ";")
		if s := strings.TrimSpace(segment); s == "." || s == ".." {
			return true
		}
	}
	return false
}

// SplitPath returns a path's segments as they stand, empty ones too. A slash at either end makes none.
func SplitPath(path string) []string {
	path = strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/")
	if path == "" {
		return nil
	}
	return strings.Split(path, "/")
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// IsAlphanumericOr reports whether s is made of ASCII letters, digits and some punctuation, and is not empty.
func IsAlphanumericOr(s, punctuation string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+punctuation) == ""
}
