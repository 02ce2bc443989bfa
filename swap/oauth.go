package swap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"verbot/protocols"
)

// A TokenSet is the tokens of one OAuth login. Any of them may be empty.
type TokenSet struct {
	Access, Refresh, ID Secret
	// Key is an API key that goes with the login, as from a token exchange.
	Key Secret
	// Expires is when Access does, and RefreshExpires when Refresh does, or zero if that is not known.
	Expires, RefreshExpires time.Time
	Scope                   string
	// Notes are what the store knows of the account. They are no secret.
	Notes map[string]string
}

// A tokenRole is one of the tokens of a login. Its text is the token's field in the endpoint's replies.
type tokenRole string

const (
	accessRole  tokenRole = "access_token"
	refreshRole tokenRole = "refresh_token"
	idRole      tokenRole = "id_token"
	keyRole     tokenRole = "api_key"
)

func (t *TokenSet) byRole() map[tokenRole]*Secret {
	return map[tokenRole]*Secret{accessRole: &t.Access, refreshRole: &t.Refresh, idRole: &t.ID, keyRole: &t.Key}
}

// validFor reports whether the access token is known to be good for some time yet.
func (t *TokenSet) validFor(d time.Duration) bool {
	return t.Access.Reveal() != "" && time.Until(t.Expires) > d
}

// A TokenStore keeps one login on the host.
type TokenStore interface {
	// Load returns the tokens. Its error is for the user's eyes only, and wraps ErrAbsent if nobody has signed in.
	Load(ctx context.Context) (TokenSet, error)
	// Update calls change with the tokens, which are empty if there are none, and saves the result if it differs.
	// Meanwhile nobody else, in any process, spends the refresh token.
	Update(ctx context.Context, change func(*TokenSet)) error
	// String identifies the store.
	String() string
}

// A SignIn is the Source of an OAuth credential: a token endpoint, and where the tokens that it issues are kept.
type SignIn struct {
	// TokenURL is a valid http or https URL.
	TokenURL *url.URL
	// Shared, if set, has the user's login, which a guest can use and refresh, but not change in any other way.
	Shared TokenStore
	// Seed, if set, is where the first refresh token of Shared is from.
	Seed Source
	// Own, if set, keeps a login that the guest makes, which it may do while Shared has none.
	Own TokenStore
	// YieldsAt, if set, keeps the guest from signing in while another credential is set for a host that it covers.
	YieldsAt func(protocols.Endpoint) bool
	// Hint says how to sign in. The guest is shown it.
	Hint string
}

// An account is the login in force, and where it is from.
type account struct {
	TokenSet
	store  TokenStore
	shared bool
}

// withExpiry takes the access token's end from its claims, if the store has none.
func (a account) withExpiry() *account {
	if a.Expires.IsZero() {
		a.Expires = expiryOf(a.Access.Reveal())
	}
	return &a
}

func (s *SignIn) load(ctx context.Context) (*account, error) {
	err := fmt.Errorf("the login is %w", ErrAbsent)
	for i, store := range []TokenStore{s.Shared, s.Own} {
		if store == nil || !errors.Is(err, ErrAbsent) {
			continue
		}
		a := &account{store: store, shared: i == 0}
		a.TokenSet, err = store.Load(ctx)
		if err == nil {
			return a.withExpiry(), nil
		}
	}
	return nil, err
}

// Read returns the login in force.
func (s *SignIn) Read(ctx context.Context) (Value, error) {
	a, err := s.load(ctx)
	if err != nil {
		return Value{}, err
	}
	return Value{Secret: NewSecret(cmp.Or(a.Access.Reveal(), a.Key.Reveal(), a.Refresh.Reveal())), Expires: a.Expires, account: a}, nil
}

// Advice returns the hint.
func (s *SignIn) Advice() string { return s.Hint }

func (s *SignIn) String() string { return fmt.Sprintf("oauth:%v %v %v", s.TokenURL, s.Shared, s.Own) }

func (s *SignIn) host() Host {
	at, _ := protocols.EndpointOf(s.TokenURL) // it is valid
	return Host{At: at}
}

func (c *Issued) signIn() *SignIn { return c.Source.(*SignIn) }

// OAuth is the kind of a login's tokens. The access token goes to the credential's hosts, and the refresh token to
// its token endpoint. Its Source is a *SignIn.
var OAuth = &Kind{
	Issue: issueOAuth,
	Secrets: func(v *Vault, c *Credential, value Value) ([]KnownSecret, error) {
		return v.tokenSecrets(c, value.account.TokenSet), nil
	},
}

func issueOAuth(v *Vault, c *Issued, first *Reading) {
	c.Absent = false // its login may come at any time
	// The token endpoint's host is one that the credential names, though it is sent no access token.
	c.resources = c.Hosts
	c.Hosts = append(slices.Clip(c.Hosts), c.signIn().host())
	value, _ := first.Result()
	c.Placeholder = v.IssuePlaceholder(&c.Credential, value.Secret.Reveal())
}

// addTokenSecrets has each token of a login scrubbed.
func (v *Vault) addTokenSecrets(c *Credential, t TokenSet) { v.AddSecrets(v.tokenSecrets(c, t)...) }

func (v *Vault) tokenSecrets(c *Credential, t TokenSet) (secrets []KnownSecret) {
	placeholder := v.IssuePlaceholder(c, "")
	for role, token := range t.byRole() {
		if real := token.Reveal(); len(real) >= MinSecretLength {
			secrets = append(secrets, KnownSecret{
				Secret: *token, Credential: c.Name, Placeholder: placeholderFor(placeholder, role, real), Role: string(role),
			})
		}
	}
	return secrets
}

// SharedLogin returns placeholders for the user's login behind an OAuth credential, if there is one.
func (s *Set) SharedLogin(ctx context.Context, name string) (TokenSet, bool) {
	c := s.byName[name]
	if c == nil || c.Kind != OAuth {
		return TokenSet{}, false
	}
	r, err := c.Read(ctx)
	if err != nil || !r.Value.account.shared {
		return TokenSet{}, false
	}
	return c.placeholdersFor(r.Value.account.TokenSet), true
}
