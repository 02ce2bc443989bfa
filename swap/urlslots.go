package swap

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// pathMark stands for the token in a path slot: in a policy, and in the path that rules and traces see.
const pathMark = "{}"

// A PathSlot is the start of a path that has a token in it, as in "/bot{}/".
type PathSlot struct{ before, after string }

// ParsePathSlot reads a PathSlot.
func ParsePathSlot(s string) (PathSlot, error) {
	before, after, _ := strings.Cut(s, pathMark)
	switch {
	case !strings.HasPrefix(s, "/"):
		return PathSlot{}, errors.New("path= takes the start of a path, with its first slash, as in path=/bot{}/")
	case strings.Count(s, pathMark) != 1:
		return PathSlot{}, errors.New("path= needs one {} where the token goes, as in path=/bot{}/")
	case strings.Contains(s, "?"):
		return PathSlot{}, errors.New("path= takes no query; for a key in a parameter, write query=NAME")
	case strings.Trim(before+after, Alphanumeric+"/-._~:@=") != "" || strings.Contains(s, "//") || protocols.HasDotSegment(s):
		return PathSlot{}, errors.New("path= takes a plain path, with no wildcard, escape, empty segment or dot segment, " +
			"as in path=/bot{}/")
	}
	return PathSlot{before, after}, nil
}

// cut returns what a path has in the slot, which is never more than one segment, and where that ends.
func (s PathSlot) cut(path string) (value string, end int, ok bool) {
	rest, ok := strings.CutPrefix(path, s.before)
	if !ok {
		return "", 0, false
	}
	segment, _, _ := strings.Cut(rest, "/")
	suffix, _, _ := strings.Cut(s.after, "/")
	value, ok = strings.CutSuffix(segment, suffix)
	if !ok || value == "" || !strings.HasPrefix(rest[len(value):]+"/", strings.TrimSuffix(s.after, "/")+"/") {
		return "", 0, false
	}
	return value, len(s.before) + len(value), true
}

// cutLeniently returns, in lower case, what the most lenient server would find in the slot.
func (s PathSlot) cutLeniently(path string) (value string, ok bool) {
	segments, _ := protocols.Segments(path)
	lower := PathSlot{strings.ToLower(s.before), strings.ToLower(s.after)}
	value, _, ok = lower.cut(strings.ToLower("/" + strings.Join(segments, "/")))
	return value, ok
}

// InURL reports whether the token goes in the URL, and in no header.
func (c *Credential) InURL() bool { return c.Header == "" && (c.Query != "" || c.Paths != nil) }

// PutInURL returns a path and a query with a placeholder in the credential's slot, if it has one there. A path slot goes in front.
func (c *Credential) PutInURL(path, query, placeholder string) (newPath, newQuery string) {
	switch {
	case c.Paths != nil:
		slot := c.Paths[0]
		return slot.before + url.PathEscape(cmp.Or(placeholder, "-")) + strings.TrimSuffix(slot.after, "/") + path, query
	case c.Query != "" && !c.Attach:
		return path, strings.TrimPrefix(query+"&"+url.QueryEscape(c.Query)+"="+url.QueryEscape(placeholder), "&")
	}
	return path, query
}

// matchesPathKey reports whether what a guest has put in a path slot asks for this credential.
func (c *Issued) matchesPathKey(value string) bool {
	plain, _ := url.PathUnescape(value)
	return !c.Absent && (c.Attach || plain == c.Placeholder)
}

// StablePath returns a path with "{}" in place of the placeholder in its slot, so that rules and traces do not depend on
// the placeholder, and what stood there. A path with no placeholder in a slot comes back as it is.
func (s *Set) StablePath(to protocols.Endpoint, path string) (stable, key string) {
	for _, c := range s.issuedFor(to) {
		for _, slot := range c.Paths {
			if value, end, ok := slot.cut(path); ok && c.matchesPathKey(value) {
				return slot.before + pathMark + path[end:], value
			}
		}
	}
	return path, ""
}

// findPathSlot takes the slot that StablePath has marked, and refuses a path that has anything else in one.
func (p *Plan) findPathSlot(r *protocols.Request, own []*Issued, key string) error {
	var taken *Issued
	var isForeign bool
	for _, c := range own {
		for _, slot := range c.Paths {
			value, _, _ := slot.cut(r.Path)
			lenient, filled := slot.cutLeniently(r.Path)
			if value == pathMark && lenient == pathMark && key != "" && c.matchesPathKey(key) {
				taken = cmp.Or(taken, c)
			} else if filled {
				isForeign = true
			}
		}
	}
	switch {
	case taken != nil:
		p.substitutions = append(p.substitutions, substitution{Issued: taken, inPath: true})
	case isForeign:
		return foreignCredentialError(own, r.To, "path")
	}
	return nil
}

// findQuerySlots takes each credential whose parameter holds its placeholder, or that is attached.
func (p *Plan) findQuerySlots(r *protocols.Request, own []*Issued) {
	for _, c := range own {
		if c.Query == "" || c.Absent {
			continue
		}
		if c.Attach || slices.ContainsFunc(strings.Split(r.Query, "&"), c.isOwnParam) {
			p.substitutions = append(p.substitutions, substitution{Issued: c, inQuery: true})
		}
	}
}

func paramName(field string) string {
	name, _, _ := strings.Cut(field, "=")
	return queryUnescape(name)
}

// isOwnParam is given what stands between two ampersands. After a semicolon, most servers would take the token
// for a part of another parameter, which they might store.
func (c *Issued) isOwnParam(field string) bool {
	_, value, _ := strings.Cut(field, "=")
	return paramName(field) == c.Query && queryUnescape(value) == c.Placeholder
}

// fillQuery returns a query with the token in its slot, and the rest byte for byte.
func (c *Issued) fillQuery(query, token string) string {
	params := strings.Split(query, "&")
	if c.Attach {
		params = slices.DeleteFunc(params, func(field string) bool { return field == "" || paramName(field) == c.Query })
		return strings.Join(append(params, url.QueryEscape(c.Query)+"="+url.QueryEscape(token)), "&")
	}
	for i, field := range params {
		if c.isOwnParam(field) {
			name, _, _ := strings.Cut(field, "=")
			params[i] = name + "=" + url.QueryEscape(token)
		}
	}
	return strings.Join(params, "&")
}
