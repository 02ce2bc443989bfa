package aws

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

var errPath = errors.New("servers differ in how they read its path")

// rest returns the operation of a REST request to any service but S3.
func (c *call) rest() ([]match, error) {
	raw := splitPath(c.Path)
	plain := make([]string, len(raw))
	for i, segment := range raw {
		var err error
		if plain[i], err = url.PathUnescape(segment); err != nil || isDots(plain[i]) {
			return nil, errPath
		}
	}
	anyRoute := func(*route) bool { return true }
	found := c.routed(plain, anyRoute)
	// A router may compare a segment before it decodes it, and then takes an escaped word for a label.
	if !slices.Equal(raw, plain) {
		sameOperation := func(a, b match) bool { return a.operation == b.operation }
		if literal := c.routed(raw, anyRoute); len(literal) > 0 && !slices.EqualFunc(found, literal, sameOperation) {
			return nil, errPath
		}
	}
	for _, m := range found {
		if err := c.strayOperation(&m.route); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func isDots(segment string) bool {
	segment, _, _ = strings.Cut(segment, ";")
	return segment == "." || segment == ".."
}
