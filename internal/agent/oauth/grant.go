package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"verbot/swap"
)

// These are the keys of Extra in the record of an MCP server.
const (
	keyURL          = "url"
	keyResource     = "resource"
	keyTokenURL     = "token_endpoint"
	keyRevokeURL    = "revocation_endpoint"
	keyClientID     = "client_id"
	keyClientSecret = "client_secret"
	keyClientAuth   = "client_auth"
	keyRenewAt      = "renew_at"
)

const (
	authBasic = "client_secret_basic"
	// renewMargin is how long before its end a token is replaced, unless it is short-lived.
	renewMargin = 2 * time.Minute
)

// errLoginRevoked says that the server has rejected a refresh token for good.
var errLoginRevoked = errors.New("the server has ended the login")

// authStyle is always stated. Left to guess, the library would send a refresh token twice.
func authStyle(r Record) oauth2.AuthStyle {
	if r.Extra[keyClientAuth] == authBasic {
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

// copyToken copies a token endpoint's response into a record.
func copyToken(r *Record, t *oauth2.Token) {
	r.Access = swap.NewSecret(t.AccessToken)
	r.Expires = t.Expiry.Round(0).UTC()
	if t.RefreshToken != "" {
		r.Refresh = swap.NewSecret(t.RefreshToken)
	}
	delete(r.Extra, keyRenewAt)
	if !r.Expires.IsZero() {
		r.Extra[keyRenewAt] = r.Expires.Add(-min(renewMargin, time.Until(r.Expires)/4)).Format(time.RFC3339Nano)
	}
}

// isUnexpired reports whether a record has an access token that has not expired.
func isUnexpired(r Record) bool {
	return r.Access.Reveal() != "" && (r.Expires.IsZero() || time.Now().Before(r.Expires))
}

// isFresh reports whether a record has an access token that is not yet due to be replaced.
func isFresh(r Record) bool {
	due, err := time.Parse(time.RFC3339Nano, r.Extra[keyRenewAt])
	return isUnexpired(r) && (err != nil || time.Now().Before(due))
}

// refresh spends a record's refresh token.
func refresh(ctx context.Context, w checkedTransport, r *Record) error {
	// clientcredentials is the library's only token request that can name the resource (RFC 8707).
	config := clientcredentials.Config{
		ClientID: r.Extra[keyClientID], ClientSecret: r.Extra[keyClientSecret], TokenURL: r.Extra[keyTokenURL], AuthStyle: authStyle(*r),
		EndpointParams: url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {r.Refresh.Reveal()}, "resource": {r.Extra[keyResource]},
		},
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, w.client()))
	if err != nil {
		return tokenError(err, *r)
	}
	copyToken(r, token)
	return nil
}

// tokenError describes a token endpoint's refusal, without its body or the secrets that it may repeat.
func tokenError(err error, sent Record) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	if refusal.ErrorCode == "" && swap.IsBrowserChallenge(refusal.Response) {
		return swap.ErrBrowserChallenge
	}
	message := strings.TrimSpace(fmt.Sprint(refusal.Response.StatusCode, " ", refusal.ErrorCode, " ", refusal.ErrorDescription))
	for _, secret := range []string{sent.Access.Reveal(), sent.Refresh.Reveal(), sent.Extra[keyClientSecret]} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "...")
		}
	}
	code := refusal.ErrorCode
	if sent.Refresh.Reveal() != "" && refusal.Response.StatusCode < 500 && (code == "invalid_grant" || code == "invalid_client") {
		return fmt.Errorf("%w: %s", errLoginRevoked, message)
	}
	return fmt.Errorf("the token endpoint answered %s", message)
}

// revoke asks the server to end a login (RFC 7009), if it offers that.
func revoke(ctx context.Context, w checkedTransport, r Record) error {
	for _, token := range []swap.Secret{r.Refresh, r.Access} {
		if token.Reveal() == "" || r.Extra[keyRevokeURL] == "" {
			continue
		}
		id := r.Extra[keyClientID]
		secret := r.Extra[keyClientSecret]
		basic := authStyle(r) == oauth2.AuthStyleInHeader
		form := url.Values{"token": {token.Reveal()}, "client_id": {id}}
		if secret != "" && !basic {
			form.Set("client_secret", secret)
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.Extra[keyRevokeURL], strings.NewReader(form.Encode()))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if basic {
			req.SetBasicAuth(url.QueryEscape(id), url.QueryEscape(secret))
		}
		resp, err := w.client().Do(req)
		if err != nil {
			return err
		}
		resp.Body.Close()
		if resp.StatusCode/100 != 2 {
			return fmt.Errorf("it answered with status %d", resp.StatusCode)
		}
	}
	return nil
}
