// Package swap keeps real credentials on the host. It issues the placeholders that the guest holds, puts
// the real values into requests, takes them out of responses, and notices a placeholder that is on its way
// to the wrong host. It decides nothing about reach: only rules do.
package swap

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"
)

const mask = "[secret]"

// A Secret is a value that prints as a mask. Only Reveal gives it away.
type Secret struct {
	// A pointer, so that printing a struct that holds a Secret in an unexported field shows an address.
	value *string
}

// NewSecret wraps a value.
func NewSecret(value string) Secret { return Secret{&value} }

// Reveal returns the real value.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

func (Secret) String() string { return mask }

// Format prints the mask for every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, mask) }

// LogValue returns the mask.
func (Secret) LogValue() slog.Value { return slog.StringValue(mask) }

// MarshalJSON returns the mask.
func (Secret) MarshalJSON() ([]byte, error) { return []byte(`"` + mask + `"`), nil }

// A Value is what a source holds: a token, a client certificate, or a pair of keys.
type Value struct {
	// Secret is a token, or the secret key that goes with KeyID and SessionToken.
	Secret, KeyID, SessionToken Secret
	Certificate                 *tls.Certificate
	// User goes with a password, unless Secret IsRefreshToken.
	User           string
	IsRefreshToken bool
	// Expires is zero if it is not known.
	Expires time.Time

	account *account // of an OAuth credential
}

func (v Value) equal(other Value) bool {
	return v.Secret.Reveal() == other.Secret.Reveal() && v.SessionToken.Reveal() == other.SessionToken.Reveal() &&
		(v.Certificate == nil || other.Certificate == nil || bytes.Equal(v.Certificate.Certificate[0], other.Certificate.Certificate[0]))
}

// A Source is where a secret is kept on the host.
type Source interface {
	// Read returns the secret. Its error is for the user's eyes only, and wraps ErrAbsent if nothing is there.
	Read(ctx context.Context) (Value, error)
	// Advice says what the user can do when Read fails. The guest is shown it.
	Advice() string
	// String identifies the source.
	String() string
}

// ErrAbsent says that a source holds no secret.
var ErrAbsent = errors.New("not set")
