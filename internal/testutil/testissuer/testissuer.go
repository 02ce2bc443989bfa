// Package testissuer is a stand-in for an MCP server at /mcp, with its authorization server at /tenant.
// It is strict: a refresh token works once, and a second use ends the login.
package testissuer

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// An Issuer has one login at a time. Its tokens are real-access-token-N and real-refresh-token-N.
type Issuer struct {
	// Log is told of each event, in order.
	Log func(line string)
	// MCP answers the calls that have a good token.
	MCP http.Handler
	// Secret, if set, is given to the clients that register, and wanted back as Basic.
	Secret string

	mu                    sync.Mutex
	lifetime              int
	expires               time.Time
	serial                int
	access, refresh, code string
	asked                 url.Values
}

// SetLifetime sets the seconds that the next access token lasts. Others last an hour.
func (i *Issuer) SetLifetime(seconds int) { i.locked(func() { i.lifetime = seconds }) }

// Expire ends the access token before its time.
func (i *Issuer) Expire() { i.locked(func() { i.access = "" }) }

// End ends the login.
func (i *Issuer) End() { i.locked(func() { i.access, i.refresh = "", "" }) }

func (i *Issuer) locked(do func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	do()
}

// Metadata describes the authorization server, where its host is reached at base.
func Metadata(base string) oauthex.AuthServerMeta {
	return oauthex.AuthServerMeta{
		Issuer: base + "/tenant", AuthorizationEndpoint: base + "/authorize", TokenEndpoint: base + "/token",
		RegistrationEndpoint: base + "/register",
		RevocationEndpoint:   base + "/revoke", CodeChallengeMethodsSupported: []string{"S256"},
		AuthorizationResponseIssParameterSupported: true,
		ScopesSupported: []string{"issues", "offline_access"},
	}
}

// Reply sends a value as JSON.
func Reply[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client's result is what tests check
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	base := "https://" + r.Host
	if r.TLS == nil {
		base = "http://" + r.Host
	}
	switch r.URL.Path {
	case "/mcp":
		if i.admits(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			i.MCP.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="%s/about", scope="issues"`, base))
		w.WriteHeader(http.StatusUnauthorized)
	case "/about":
		Reply(w, http.StatusOK, oauthex.ProtectedResourceMetadata{
			Resource: base + "/mcp", AuthorizationServers: []string{base + "/tenant"},
		})
	case "/.well-known/oauth-authorization-server/tenant":
		Reply(w, http.StatusOK, Metadata(base))
	case "/register":
		i.locked(func() { i.Log("register") })
		Reply(w, http.StatusCreated, map[string]string{
			"client_id": "registered", "client_secret": i.Secret, "token_endpoint_auth_method": "client_secret_basic",
		})
	case "/authorize":
		i.locked(func() {
			i.asked, i.code = r.URL.Query(), rand.Text()
			i.Log(fmt.Sprintf("authorize client=%s resource=%s scope=%s",
				i.asked.Get("client_id"), i.asked.Get("resource"), i.asked.Get("scope")))
			answer := url.Values{"code": {i.code}, "state": i.asked["state"], "iss": {base + "/tenant"}}
			http.Redirect(w, r, i.asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
		})
	case "/token":
		i.locked(func() { i.token(w, r) })
	case "/revoke":
		i.End()
		i.locked(func() { i.Log("revoke " + r.PostFormValue("token")) })
	default:
		http.NotFound(w, r)
	}
}

func (i *Issuer) admits(token string) (good bool) {
	i.locked(func() {
		good = token != "" && token == i.access && time.Now().Before(i.expires)
		if good {
			i.Log("call " + token)
		} else if token != "" {
			i.Log("unauthorized " + token)
		}
	})
	return good
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	form := r.PostFormValue
	client, secret, basic := r.BasicAuth()
	if !basic {
		client = form("client_id")
	}
	known := client == i.asked.Get("client_id") && secret == i.Secret && form("resource") == i.asked.Get("resource")
	switch grant := form("grant_type"); {
	case known && grant == "authorization_code" && i.code != "" && form("code") == i.code &&
		form("redirect_uri") == i.asked.Get("redirect_uri") &&
		i.asked.Get("code_challenge_method") == "S256" &&
		oauth2.S256ChallengeFromVerifier(form("code_verifier")) == i.asked.Get("code_challenge"):
		i.Log("exchange")
	case known && grant == "refresh_token" && i.refresh != "" && form("refresh_token") == i.refresh:
		i.Log("refresh " + i.refresh)
	default:
		i.access, i.refresh = "", ""
		i.Log("invalid " + grant)
		Reply(w, http.StatusBadRequest, map[string]string{
			"error": "invalid_grant", "error_description": "unknown: " + form("refresh_token"),
		})
		return
	}
	lifetime := 3600
	if i.lifetime != 0 {
		lifetime = i.lifetime
	}
	i.serial, i.code, i.lifetime, i.expires = i.serial+1, "", 0, time.Now().Add(time.Duration(lifetime)*time.Second)
	i.access, i.refresh = fmt.Sprint("real-access-token-", i.serial), fmt.Sprint("real-refresh-token-", i.serial)
	Reply(w, http.StatusOK, oauth2.Token{AccessToken: i.access, RefreshToken: i.refresh, TokenType: "bearer", ExpiresIn: int64(lifetime)})
}
