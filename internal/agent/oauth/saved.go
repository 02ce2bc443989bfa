package oauth

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// A SavedLogin is a login to an MCP server, as the store has it.
type SavedLogin struct {
	Name   string
	record string
	store  Store
}

// Servers lists the logins to MCP servers. One name has several if policies give it different URLs.
func (s Store) Servers() ([]SavedLogin, error) {
	records, err := s.Names()
	var saved []SavedLogin
	for _, record := range records {
		if rest, ok := strings.CutPrefix(record, serverPrefix); ok {
			name, _, _ := strings.Cut(rest, "+")
			saved = append(saved, SavedLogin{name, record, s})
		}
	}
	return saved, err
}

// IsFor reports whether this is a server's login.
func (s SavedLogin) IsFor(server Server) bool { return s.record == server.recordName() }

// Describe returns the server's URL and the login's state in words. It does not ask the server.
func (s SavedLogin) Describe(ctx context.Context) (url, state string) {
	r, err := s.store.Login(s.record).Load(ctx)
	switch {
	case err != nil:
		state = "unreadable: " + err.Error()
	case r.Refresh.Reveal() != "", isUnexpired(r) && r.Expires.IsZero():
		state = "signed in"
	case isUnexpired(r):
		state = "signed in until " + r.Expires.Local().Format(time.DateTime)
	default:
		state = "ended; run verbot login " + s.Name
	}
	return r.Extra[keyURL], state
}

// SignOut removes the login, and then asks its server to revoke the tokens, unless the transport is nil.
// revokeErr says why that failed.
func (s SavedLogin) SignOut(ctx context.Context, transport http.RoundTripper) (revokeErr, err error) {
	login := s.store.Login(s.record)
	lock, err := login.acquire(ctx)
	if err != nil {
		return nil, err
	}
	r, revokeErr := login.Load(ctx)
	err = login.backend.Save(ctx, Record{})
	lock.Close()
	if err == nil && revokeErr == nil && transport != nil {
		revokeErr = revoke(ctx, checkedTransport{transport: transport, allowLoopback: true}, r)
	}
	return sanitizeError(revokeErr), err
}
