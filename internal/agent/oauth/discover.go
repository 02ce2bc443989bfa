package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// An authServer is the authorization server of one MCP server, and what to ask it for.
type authServer struct {
	*oauthex.AuthServerMeta
	resource string
	scopes   []string
}

// discover follows the MCP specification from a server to its authorization server.
func discover(ctx context.Context, w checkedTransport, address string) (*authServer, error) {
	if err := w.check(address); err != nil {
		return nil, err
	}
	server, _ := url.Parse(address) // check has parsed it
	challenge, err := fetchChallenge(ctx, w, address)
	if err != nil {
		return nil, err
	}
	const wellKnown = "/.well-known/oauth-protected-resource"
	candidates := []string{origin(server) + wellKnown + trimmedPath(server), origin(server) + wellKnown}
	if named := challenge["resource_metadata"]; named != "" {
		candidates = slices.Insert(candidates, 0, named)
	}
	namesResource := func(m *oauthex.ProtectedResourceMetadata) bool { return m.Resource != "" }
	resource, err := firstDocument(ctx, w, slices.Compact(candidates), namesResource)
	if err != nil {
		return nil, err
	}
	a := &authServer{resource: address, scopes: strings.Fields(challenge["scope"])}
	issuer := origin(server)
	if resource != nil {
		// Else a server could have the user fetch it a token for another (RFC 9728, section 7.3).
		if !resourceCovers(resource.Resource, server) {
			return nil, fmt.Errorf("its metadata is for another resource, %q; check the credential's url=", resource.Resource)
		}
		a.resource = resource.Resource
		if len(a.scopes) == 0 {
			a.scopes = resource.ScopesSupported
		}
		if len(resource.AuthorizationServers) > 0 {
			issuer = resource.AuthorizationServers[0]
		}
	}
	a.AuthServerMeta, err = fetchServerMetadata(ctx, w, issuer)
	if err != nil {
		return nil, err
	}
	switch {
	case a.AuthServerMeta != nil:
		return a, a.check(w, issuer)
	case strings.TrimSuffix(issuer, "/") != origin(server):
		return nil, fmt.Errorf("its authorization server %q publishes no metadata", issuer)
	case resource == nil && challenge == nil:
		return nil, errors.New("it neither asks for a login nor says where to get one; " +
			"check the credential's url=, or give it a token with from=")
	}
	// The specification of 2025-03-26 has fixed paths for a server that publishes nothing.
	a.AuthServerMeta = &oauthex.AuthServerMeta{Issuer: issuer, AuthorizationEndpoint: origin(server) + "/authorize",
		TokenEndpoint: origin(server) + "/token", RegistrationEndpoint: origin(server) + "/register"}
	return a, nil
}

// fetchChallenge calls the server with no token, as each transport would, and returns the parameters of its
// challenge. They are nil if it does not ask for a token.
func fetchChallenge(ctx context.Context, w checkedTransport, address string) (map[string]string, error) {
	for _, call := range []struct{ method, body string }{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`}, {http.MethodGet, ""},
	} {
		r, err := http.NewRequestWithContext(ctx, call.method, address, strings.NewReader(call.body))
		if err != nil {
			return nil, err
		}
		r.Header.Set("Accept", "application/json, text/event-stream")
		r.Header.Set("Content-Type", "application/json")
		resp, err := w.client().Do(r)
		if err != nil {
			return nil, err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusUnauthorized {
			challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // the well-known paths remain
			for _, c := range challenges {
				if c.Scheme == "bearer" && c.Params != nil {
					return c.Params, nil
				}
			}
			return map[string]string{}, nil
		}
	}
	return nil, nil
}

// fetchServerMetadata fetches an issuer's metadata, in the form of RFC 8414 or of OpenID Connect. It is nil if there is none.
func fetchServerMetadata(ctx context.Context, w checkedTransport, issuer string) (*oauthex.AuthServerMeta, error) {
	if err := w.check(issuer); err != nil {
		return nil, fmt.Errorf("its authorization server %w", err)
	}
	u, _ := url.Parse(issuer) // check has parsed it
	candidates := []string{
		origin(u) + "/.well-known/oauth-authorization-server" + trimmedPath(u),
		origin(u) + "/.well-known/openid-configuration" + trimmedPath(u),
		origin(u) + trimmedPath(u) + "/.well-known/openid-configuration",
	}
	return firstDocument(ctx, w, slices.Compact(candidates), func(m *oauthex.AuthServerMeta) bool {
		return m.Issuer != "" || m.TokenEndpoint != ""
	})
}

func (a *authServer) check(w checkedTransport, issuer string) error {
	if strings.TrimSuffix(a.Issuer, "/") != strings.TrimSuffix(issuer, "/") {
		return fmt.Errorf("the metadata of %q is for another issuer, %q", issuer, a.Issuer)
	}
	if !slices.Contains(a.CodeChallengeMethodsSupported, "S256") {
		return fmt.Errorf("its authorization server %q does not offer PKCE with S256, which MCP requires", issuer)
	}
	if err := w.check(a.AuthorizationEndpoint); err != nil {
		return fmt.Errorf("its authorization endpoint %w", err)
	}
	if err := w.check(a.TokenEndpoint); err != nil {
		return fmt.Errorf("its token endpoint %w", err)
	}
	if w.check(a.RevocationEndpoint) != nil {
		a.RevocationEndpoint = ""
	}
	return nil
}

// resourceCovers reports whether a resource identifier is the server's URL, or a folder of it.
func resourceCovers(resource string, server *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	r, err := url.Parse(resource)
	return err == nil && r.User == nil && r.Scheme == server.Scheme && strings.EqualFold(r.Hostname(), server.Hostname()) &&
		port(r) == port(server) &&
		strings.HasPrefix(trimmedPath(server)+"/", trimmedPath(r)+"/") && (r.RawQuery == "" || r.RawQuery == server.RawQuery)
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

func trimmedPath(u *url.URL) string { return strings.TrimSuffix(u.EscapedPath(), "/") }
