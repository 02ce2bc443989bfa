package aws

import (
	"net/url"
	"slices"

	"verbot/protocols"
)

// matchREST returns the operation of a REST request to any service but S3.
func (c *apiRequest) matchREST() ([]operationMatch, error) {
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
	found := c.matchRoutes(plain, anyRoute)
	// A router may compare a segment before it decodes it, and then takes an escaped word for a label.
	if !slices.Equal(raw, plain) {
		sameOperation := func(a, b operationMatch) bool { return a.operation == b.operation }
		literal := c.matchRoutes(raw, anyRoute)
		if len(literal) > 0 && !slices.EqualFunc(found, literal, sameOperation) {
			return nil, protocols.ErrPath
		}
	}
	for _, m := range found {
		if err := c.checkNoOtherOperation(&m.route); err != nil {
			return nil, err
		}
	}
	return found, nil
}
