package swap

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// freshFor is how long a stored token has to last for a refresh to be needless. Agents ask five minutes before the end.
	freshFor        = 10 * time.Minute
	endpointTimeout = 30 * time.Second
)

// clientFields are all that the guest may choose when it refreshes the user's login. With a scope or an audience
// of its own, it could leave the user with tokens that do less, or more.
var clientFields = []string{"grant_type", "client_id", "client_secret", "client_assertion", "client_assertion_type"}

// A Sender sends a request, and returns the response with its Content-Encoding undone.
type Sender func(context.Context, *http.Request) (*http.Response, error)

// IsTokenRequest reports whether the request is for a token endpoint, and so has to go through Exchange.
func (p *Plan) IsTokenRequest() bool { return p.grant != nil }

// Exchange responds to a request for tokens, to which the plan has been applied. It keeps the real ones, and returns
// a response with placeholders. It sends nothing if the stored tokens will do.
// The error is a GrantError, a *SourceError, ErrUnreplaced, ErrBrowserChallenge or that of send.
func (p *Plan) Exchange(ctx context.Context, out *http.Request, send Sender) (*http.Response, error) {
	g, v := p.grant, p.set.vault
	before, err := g.account(ctx, p.set)
	if err != nil {
		return nil, err
	}
	var resp *http.Response
	// The guest cannot call it off, since a refresh token that has been sent is spent.
	detached := context.WithoutCancel(ctx)
	storeErr := before.store.Update(detached, func(stored *TokenSet) {
		now := account{*stored, before.store, before.shared}.withExpiry()
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case g.role != "" && now.byRole()[g.role].Reveal() == "":
			err = g.refusal("has no %s", g.role)
		case g.field == refreshField && g.canUseStored(before, now):
			resp = g.respondFromStore(v, out, now.TokenSet) //nolint:bodyclose // the caller's
		default:
			sending, cancel := context.WithTimeout(detached, endpointTimeout)
			defer cancel()
			v.addTokenSecrets(&g.Credential, now.TokenSet)
			g.apply(out, now)
			resp, err = send(sending, out) //nolint:bodyclose // the caller's
			if err == nil {
				resp, err = g.replaceTokens(detached, v, now, resp, stored) //nolint:bodyclose // the caller's
			}
		}
	})
	g.cache.forget()
	if storeErr != nil {
		failure := &SourceError{g.Name, "its login could not be locked or saved; verbot has told the user why", storeErr}
		v.onError(failure)
		return nil, failure
	}
	return resp, err
}

// account returns the login that the request is about, or the reason why the guest may not ask that of it.
func (g *grant) account(ctx context.Context, set *Set) (*account, error) {
	s := g.signIn()
	a, err := s.load(ctx)
	switch absent := errors.Is(err, ErrAbsent); {
	case absent && g.role == "" && s.Own != nil:
		a = &account{store: s.Own}
	case absent:
		return nil, g.refusal("has no login")
	case err != nil:
		return nil, NewSourceError(&g.Credential, err)
	case a.shared && g.field != refreshField:
		return nil, g.refusal("is the user's own login, which a guest can refresh but not replace")
	}
	if g.role == "" {
		if rival := set.conflictingCredential(ctx, g.Issued); rival != nil {
			return nil, g.refusal("takes no login from the guest while credential %s is set, since it could be another's account",
				rival.Name)
		}
	}
	return a, nil
}

func (g *grant) refusal(format string, args ...any) error {
	return GrantError(fmt.Sprintf("credential %s %s; %s", g.Name, fmt.Sprintf(format, args...), g.Source.Advice()))
}

// canUseStored reports whether the stored tokens will do for a refresh: another has made one while this one waited for the
// lock, or the login is shared, and all who share it would lose a token that is still good.
func (g *grant) canUseStored(before, now *account) bool {
	access := now.Access.Reveal()
	if access != before.Access.Reveal() && (now.Expires.IsZero() || now.validFor(0)) {
		return true
	}
	return now.shared && now.validFor(freshFor) && !g.cache.wasRefused(access)
}

// apply gives the outbound request its body.
func (g *grant) apply(out *http.Request, a *account) {
	if a.shared {
		scoped := g.get("scope") != ""
		for _, name := range g.names() {
			if !slices.Contains(clientFields, name) {
				g.set(name, "")
			}
		}
		if scoped {
			g.set("scope", a.Scope)
		}
	}
	if g.role != "" {
		g.set(g.field, a.byRole()[g.role].Reveal())
	}
	mediaType, body := g.encode()
	for _, name := range []string{"Content-Encoding", "Content-Length", "Range", "Upgrade", "Connection"} {
		delete(out.Header, name)
	}
	out.Header.Set("Content-Type", mediaType)
	out.Header.Set("Accept-Encoding", "identity")
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, out.ContentLength, out.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
}

// readReply reads the endpoint's reply. Of an error that is in no known form, only the status is kept.
func readReply(resp *http.Response) (tokenMessage, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxRewrittenBody+1))
	if len(body) > maxRewrittenBody && IsBrowserChallenge(resp) {
		return tokenMessage{}, ErrBrowserChallenge
	}
	if err != nil || len(body) > maxRewrittenBody {
		return tokenMessage{}, errors.Join(ErrUnreplaced, err)
	}
	m, err := parseTokenMessage(jsonType, body)
	if err != nil { // servers are careless about the type of a form
		m, err = parseTokenMessage(FormType, body)
		isReply := m.get(string(accessRole)) != "" || m.get("error") != ""
		if !isReply || bytes.ContainsAny(body, `<{"`) {
			err = ErrUnreplaced
		}
	}
	switch {
	case err != nil && IsBrowserChallenge(resp):
		return m, ErrBrowserChallenge
	case err != nil && resp.StatusCode >= http.StatusBadRequest:
		m = tokenMessage{object: map[string]json.RawMessage{}}
		m.set("error", "server_error")
		m.set("error_description", "verbot: the token endpoint's error is left out, since it could not be checked for tokens")
	case err != nil, resp.StatusCode/100 != 2 && resp.StatusCode < http.StatusBadRequest:
		return m, ErrUnreplaced
	}
	return m, nil
}

// replaceTokens puts the tokens of a reply into stored, and returns the reply with placeholders for them.
func (g *grant) replaceTokens(ctx context.Context, v *Vault, a *account, resp *http.Response, stored *TokenSet) (*http.Response, error) {
	reply, err := readReply(resp)
	if err != nil {
		return nil, err
	}
	got, understood := tokensIn(reply)
	if g.field == subjectField {
		got = TokenSet{Key: got.Access}
	}
	v.addTokenSecrets(&g.Credential, got)
	if a.shared { // a program that takes no lock may have refreshed, or the user may have signed in anew, or out
		now, err := a.store.Load(ctx)
		if errors.Is(err, ErrAbsent) {
			return nil, g.refusal("has no login")
		} else if err == nil && now.Refresh.Reveal() != a.Refresh.Reveal() {
			return g.respondFromStore(v, resp.Request, account{TokenSet: now}.withExpiry().TokenSet), nil
		}
	}
	failed := resp.StatusCode >= http.StatusBadRequest || !understood && reply.get("error") != ""
	switch {
	case !failed && g.role != "":
		*stored = got.mergedWith(*stored)
	case !failed && understood:
		*stored = got
	}
	reply.dropSecrets()
	if failed {
		return respond(resp, reply), nil
	}
	if !understood {
		return nil, ErrUnreplaced
	}
	g.putPlaceholders(reply, got)
	if g.field == subjectField {
		reply.set(string(accessRole), g.placeholdersFor(got).Key.Reveal())
	}
	return respond(resp, reply), nil
}

// tokensIn returns the tokens of a reply, and reports whether it has one that gives access.
func tokensIn(reply tokenMessage) (t TokenSet, ok bool) {
	for role, token := range t.byRole() {
		real := reply.get(string(role))
		printable := !strings.ContainsFunc(real, func(r rune) bool { return r < ' ' || r > '~' })
		if printable && len(real) >= MinSecretLength && len(real) <= maxToken {
			*token = NewSecret(real)
		}
	}
	after := func(field string) time.Time {
		seconds, err := strconv.ParseFloat(reply.get(field), 64)
		if err == nil && seconds >= 0 {
			return time.Now().Add(time.Duration(min(seconds, 1<<30)) * time.Second).Round(0)
		}
		return time.Time{}
	}
	t.Scope = reply.get("scope")
	t.Expires = cmp.Or(after("expires_in"), expiryOf(t.Access.Reveal()))
	t.RefreshExpires = after("refresh_token_expires_in")
	return t, t.Access.Reveal() != ""
}

// mergedWith returns new tokens, with those of the old that a reply has left out (RFC 6749, section 6).
func (t TokenSet) mergedWith(old TokenSet) TokenSet {
	if t.Access.Reveal() == "" {
		t.Expires = old.Expires
	}
	for role, token := range t.byRole() {
		*token = NewSecret(cmp.Or(token.Reveal(), old.byRole()[role].Reveal()))
	}
	t.Scope, t.RefreshExpires = cmp.Or(t.Scope, old.Scope), cmp.Or(t.RefreshExpires, old.RefreshExpires)
	return t
}

func (g *grant) putPlaceholders(reply tokenMessage, t TokenSet) {
	placeholders := g.placeholdersFor(t)
	for role, token := range placeholders.byRole() {
		if role != keyRole {
			reply.set(string(role), token.Reveal())
		}
	}
}

// respondFromStore responds to a refresh with tokens that are at hand.
func (g *grant) respondFromStore(v *Vault, out *http.Request, t TokenSet) *http.Response {
	v.addTokenSecrets(&g.Credential, t)
	reply := tokenMessage{object: map[string]json.RawMessage{}}
	g.putPlaceholders(reply, t)
	reply.set("token_type", "Bearer")
	reply.set("scope", t.Scope)
	if !t.Expires.IsZero() {
		reply.object["expires_in"] = strconv.AppendInt(nil, int64(max(time.Until(t.Expires), 0)/time.Second), 10)
	}
	return respond(&http.Response{StatusCode: http.StatusOK, Request: out}, reply)
}

// respond returns a response with a reply for its body. Of the endpoint's header, which could set a session's
// cookie, it has only what a client acts on.
func respond(from *http.Response, reply tokenMessage) *http.Response {
	mediaType, body := reply.encode()
	h := http.Header{"Content-Type": {mediaType}, "Content-Length": {strconv.Itoa(len(body))}, "Cache-Control": {"no-store"}}
	for _, name := range []string{"Date", "Retry-After", "Www-Authenticate", "Dpop-Nonce", "Request-Id", "X-Request-Id"} {
		if values := from.Header[name]; values != nil {
			h[name] = values
		}
	}
	return &http.Response{
		StatusCode: from.StatusCode, Header: h, Request: from.Request, ContentLength: int64(len(body)),
		Body: io.NopCloser(bytes.NewReader(body)),
	}
}
