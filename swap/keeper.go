package swap

import (
	"fmt"
	"strings"
)

// A keeper is what differs by a credential's kind in how the vault takes it in. How each kind goes into
// a request is a matter for Plan.
type keeper interface {
	// issue gives a credential its placeholders. first is the first reading of its source, which may still be
	// under way, or nil if that is lazy.
	issue(v *Vault, c *Issued, first *Reading)
	// unfit says why a source's value cannot be used, in words for the guest, or returns "".
	unfit(v *Vault, value string) (why string)
	// secrets returns what has to be scrubbed of a value that is fit.
	secrets(v *Vault, c *Credential, value Value) ([]KnownSecret, error)
}

func (c *Credential) keeper() keeper {
	switch c.Kind {
	case Kubernetes:
		return clusterKeeper{}
	case AWS:
		return awsKeeper{}
	case Postgres:
		return databaseKeeper{}
	case OAuth:
		return oauthKeeper{}
	default:
		return tokenKeeper{}
	}
}

// A tokenKeeper keeps one token, which goes into a header.
type tokenKeeper struct{}

func (tokenKeeper) issue(v *Vault, c *Issued, first *Reading) {
	value, _ := first.Result()
	c.Absent = c.Optional && first.Failed()
	c.Placeholder = v.IssuePlaceholder(&c.Credential, value.Secret.Reveal())
}

func (tokenKeeper) unfit(v *Vault, token string) string {
	if len(token) < MinSecretLength {
		return fmt.Sprintf("it has fewer than %d characters, too few to be found in a response", MinSecretLength)
	}
	return v.CheckValue(token)
}

func (tokenKeeper) secrets(_ *Vault, c *Credential, value Value) ([]KnownSecret, error) {
	if value.Secret.Reveal() == "" {
		return nil, nil
	}
	return []KnownSecret{{Secret: value.Secret, Credential: c.Name}}, nil
}

// A clusterKeeper also takes a client certificate with no token.
type clusterKeeper struct{ tokenKeeper }

func (k clusterKeeper) unfit(v *Vault, token string) string {
	if token == "" {
		return ""
	}
	return k.tokenKeeper.unfit(v, token)
}

const maxToken = 32 << 10

// CheckValue says why a value is no token, however short one may be, or returns "".
func (v *Vault) CheckValue(token string) (why string) {
	switch {
	case len(token) > maxToken:
		return fmt.Sprintf("it is longer than the limit of %d KiB", maxToken>>10)
	case strings.Contains(token, "\n"):
		return "it has several lines, and a token has one"
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "it holds a control character, which no header can carry"
	case v.isPlaceholder(token):
		return "it is verbot's own placeholder, as in a shell that has read the env file"
	}
	return ""
}
