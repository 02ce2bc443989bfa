package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

const signInTimeout = 10 * time.Minute

// A User is whoever signs in.
type User struct {
	// Visit sends the user to a web address.
	Visit func(address string)
	// Pasted has the address that a browser on another machine ends at. The function is called for any other line.
	Pasted        io.Reader
	OnInvalidLine func()
	// Port is that of the redirect, or 0 for any.
	Port uint16
}

// SignIn does MCP's authorization flow, and stores the tokens. If it fails, an earlier login stays.
func (s Server) SignIn(ctx context.Context, user User) error {
	ctx, cancel := context.WithTimeoutCause(ctx, signInTimeout, errors.New("no answer came within 10 minutes; try again"))
	defer cancel()
	r, err := s.authorize(ctx, user)
	if err == nil {
		err = s.login().Replace(ctx, r)
	}
	return sanitizeError(err)
}

func (s Server) authorize(ctx context.Context, user User) (Record, error) {
	w := checkedTransport{s.Transport, s.Local}
	a, err := discover(ctx, w, s.URL)
	if err != nil {
		return Record{}, err
	}
	redirect := loopbackRedirect(user.Port)
	if a.ClientIDMetadataDocumentSupported && isDocumentURL(s.ClientID) {
		redirect, err = redirectFromDocument(ctx, w, s.ClientID, user.Port)
		if err != nil {
			return Record{}, err
		}
	}
	listener, err := listenForRedirect(redirect)
	if err != nil {
		return Record{}, err
	}
	defer listener.close()

	scopes := s.Scopes
	if len(scopes) == 0 {
		scopes = a.scopes
		const offline = "offline_access" // without which an OpenID provider gives no refresh token
		if len(scopes) > 0 && slices.Contains(a.ScopesSupported, offline) && !slices.Contains(scopes, offline) {
			scopes = append(scopes, offline)
		}
	}
	r := Record{Extra: map[string]string{
		keyURL: s.URL, keyResource: a.resource, keyTokenURL: a.TokenEndpoint, keyRevokeURL: a.RevocationEndpoint, keyClientID: s.ClientID,
	}}
	if s.ClientID == "" {
		err := register(ctx, w, a, listener.url, scopes, r.Extra)
		if err != nil && a.ClientIDMetadataDocumentSupported {
			return Record{}, fmt.Errorf("%w; %s", err, documentAdvice)
		}
		if err != nil {
			return Record{}, fmt.Errorf("%w; if the server has given you a client id, add client-id= to the credential", err)
		}
	}

	config := oauth2.Config{ClientID: r.Extra[keyClientID], ClientSecret: r.Extra[keyClientSecret], RedirectURL: listener.url,
		Scopes:   scopes,
		Endpoint: oauth2.Endpoint{AuthURL: a.AuthorizationEndpoint, TokenURL: a.TokenEndpoint, AuthStyle: authStyle(r)}}
	verifier := oauth2.GenerateVerifier()
	resource := oauth2.SetAuthURLParam("resource", a.resource)
	address, err := dedupeQuery(config.AuthCodeURL(listener.state, oauth2.S256ChallengeOption(verifier), resource))
	if err != nil {
		return Record{}, err
	}
	user.Visit(address)
	go listener.readPasted(user.Pasted, user.OnInvalidLine)
	code, err := listener.code(ctx, a)
	if err != nil {
		return Record{}, err
	}
	token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, w.client()), code, oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return Record{}, tokenError(err, r)
	}
	if !strings.EqualFold(token.Type(), "bearer") {
		return Record{}, fmt.Errorf("the server's token is of the type %q, and verbot sends only bearer tokens", token.Type())
	}
	copyToken(&r, token)
	return r, nil
}

// register makes verbot a client of the authorization server (RFC 7591), and notes in extra who it is there.
func register(ctx context.Context, w checkedTransport, a *authServer, redirect string, scopes []string, extra map[string]string) error {
	if a.RegistrationEndpoint == "" {
		return errors.New("its authorization server does not register clients")
	}
	method := "none"
	for _, m := range []string{"none", authBasic, "client_secret_post"} {
		if slices.Contains(a.TokenEndpointAuthMethodsSupported, m) {
			method = m
			break
		}
	}
	metadata := clientMetadata(redirect, method)
	metadata.Scope = strings.Join(scopes, " ")
	client, err := oauthex.RegisterClient(ctx, a.RegistrationEndpoint, &metadata, w.client())
	if err != nil {
		return err
	}
	extra[keyClientID] = client.ClientID
	if client.ClientSecret != "" {
		extra[keyClientSecret] = client.ClientSecret
		extra[keyClientAuth] = cmp.Or(client.TokenEndpointAuthMethod, method)
	}
	return nil
}

// dedupeQuery keeps the last value of each parameter. An endpoint may have a query of its own, and a
// resource or redirect in that must not stand before verbot's.
func dedupeQuery(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	query := u.Query()
	for name, values := range query {
		query.Set(name, values[len(values)-1])
	}
	u.RawQuery = query.Encode()
	return u.String(), nil
}
