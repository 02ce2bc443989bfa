package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"verbot/swap"
)

// recheckInterval is how long a workspace uses a token before it checks whether the user has signed out or in again.
const recheckInterval = time.Minute

// A Server is an MCP server that the user signs in to. It is a swap.Source of its access tokens.
type Server struct {
	// Name is the credential's. A login belongs to Name and URL together.
	Name, URL string
	// Scopes and ClientID are asked of the server if they are empty.
	Scopes   []string
	ClientID string
	// Local says that the server is on this machine, so that its authorization server may be too.
	Local     bool
	Store     Store
	Transport http.RoundTripper
}

const serverPrefix = "mcp+"

func (s Server) recordName() string {
	sum := sha256.Sum256([]byte(s.Name + " " + s.URL)) // with the name, since a file system may ignore its case
	return fmt.Sprintf("%s%s+%x", serverPrefix, s.Name, sum[:8])
}

func (s Server) login() Login { return s.Store.Login(s.recordName()) }

// Read returns an access token, and refreshes it if that is due.
func (s Server) Read(ctx context.Context) (swap.Value, error) { return s.Renew(ctx, swap.Value{}) }

// Renew is Read after the server has refused a token. If another process has replaced that, nothing is refreshed.
func (s Server) Renew(ctx context.Context, refused swap.Value) (swap.Value, error) {
	accepted := func(r Record) bool { return r.Access.Reveal() != refused.Secret.Reveal() }
	login := s.login()
	r, err := login.Load(ctx)
	var refreshErr error // it matters only if the old token cannot be used
	if err == nil && (!isFresh(r) || !accepted(r)) {
		failed := make(chan error, 1) // the change may outlast Update, so it writes no variable of ours
		r, err = login.Update(ctx, func(ctx context.Context, r *Record) error {
			if r.Extra[keyURL] == s.URL && r.Refresh.Reveal() != "" && (!isFresh(*r) || !accepted(*r)) {
				failed <- s.refresh(ctx, login, r, accepted(*r))
			}
			return nil
		})
		if len(failed) > 0 {
			refreshErr = <-failed
		}
	}
	switch {
	case err != nil:
		return swap.Value{}, sanitizeError(err)
	case r.Extra[keyURL] != s.URL:
		return swap.Value{}, fmt.Errorf("there is no login for %s: %w", s.URL, swap.ErrAbsent)
	case !isUnexpired(r):
		return swap.Value{}, sanitizeError(cmp.Or(refreshErr, errors.New("the login has ended")))
	case !accepted(r):
		return swap.Value{}, sanitizeError(cmp.Or(refreshErr, errors.New("the server refuses the login's token")))
	}
	until := time.Now().Add(recheckInterval)
	if !r.Expires.IsZero() && r.Expires.Before(until) {
		until = r.Expires
	}
	return swap.Value{Secret: r.Access, Expires: until}, nil
}

// refresh runs under the login's lock. It drops the tokens that are known to be of no more use.
func (s Server) refresh(ctx context.Context, login Login, r *Record, accepted bool) error {
	// A refresh token works once, so first check that the new one can be saved.
	if err := login.backend.Save(ctx, *r); err != nil {
		return fmt.Errorf("the login is not refreshed, since it cannot be saved: %w", err)
	}
	err := refresh(ctx, checkedTransport{transport: s.Transport, allowLoopback: true}, r) // its addresses were checked at sign-in
	if errors.Is(err, errLoginRevoked) {
		r.Refresh = swap.Secret{}
		if !accepted {
			r.Access = swap.Secret{}
		}
	}
	return err
}

// Advice says how to sign in.
func (s Server) Advice() string { return "on the host, run verbot login " + s.Name }

func (s Server) String() string { return "login:" + s.URL }
