// Package oauth signs the user in to servers, and keeps their tokens on the host.
// It assumes that a refresh token works only once, and that other processes use the same tokens.
package oauth

import (
	"maps"
	"time"

	"verbot/swap"
)

// A Record holds the tokens of one sign-in. The zero Record means that there is none.
type Record struct {
	Access, Refresh swap.Secret
	// Expires is the end of Access, or zero if the server has named none.
	Expires time.Time
	// Extra is for the record's owner. It is kept as secret as the tokens.
	Extra map[string]string
}

// IsZero reports whether the record holds nothing.
func (r Record) IsZero() bool { return r.equal(Record{}) }

func (r Record) equal(o Record) bool {
	return r.Access.Reveal() == o.Access.Reveal() && r.Refresh.Reveal() == o.Refresh.Reveal() &&
		r.Expires.Equal(o.Expires) && maps.Equal(r.Extra, o.Extra)
}

// clone returns a copy whose Extra can be written to.
func (r Record) clone() Record {
	extra := make(map[string]string, len(r.Extra))
	maps.Copy(extra, r.Extra)
	r.Extra = extra
	return r
}
