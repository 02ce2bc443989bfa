package aws

import (
	"net/url"
	"slices"

	"verbot/protocols"
)

// rest returns the operation of a REST request to any service but S3.
func (c *call) rest() ([]match, error) {
	raw := protocols.SplitPath(c.Path)
	plain := make([]string, len(raw))
	for i, segment := range raw {
		var err error
		plain[i], err = url.PathUnescape(segment)
		if err != nil || protocols.HasDotSegment(plain[i]) {
			return nil, protocols.ErrPath
		}
	}
	anyRoute := func(*route) bool { return true }
	found := c.routed(plain, anyRoute)
	// A router may compare a segment before it decodes it, and then takes an escaped word for a label.
	if !slices.Equal(raw, plain) {
		sameOperation := func(a, b match) bool { return a.operation == b.operation }
		literal := c.routed(raw, anyRoute)
		if len(literal) > 0 && !slices.EqualFunc(found, literal, sameOperation) {
			return nil, protocols.ErrPath
		}
	}
	for _, m := range found {
		if err := c.strayOperation(&m.route); err != nil {
			return nil, err
		}
	}
	return found, nil
}
