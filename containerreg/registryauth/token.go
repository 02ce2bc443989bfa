package registryauth

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"verbot/protocols"
	"verbot/swap"
)

// A registryToken is one that a token service has issued, and the placeholder that the guest got for it.
type registryToken struct {
	swap.KnownSecret
	credential *swap.Issued
}

func (k *registries) add(t *registryToken) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tokens = append(k.tokens[max(len(k.tokens)+1-maxRemembered, 0):], t)
}

func (k *registries) find(placeholder string, c *swap.Issued) *registryToken {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range slices.Backward(k.tokens) {
		if t.Placeholder == placeholder && t.credential.SameSource(c) {
			return t
		}
	}
	return nil
}

// A tokenRequest is one for a registry's token. Of the guest's own, only the service and the scopes that
// the policy allows are passed on, so it cannot ask for a refresh token either.
type tokenRequest struct {
	service string
	scopes  []string
}

// probes are the requests by which the policy is asked for each action of a scope.
var probes = []struct{ action, method, path string }{
	{"pull", http.MethodHead, "/blobs/sha256:" + strings.Repeat("0", 64)},
	{"push", http.MethodPost, "/blobs/uploads/"},
	{"delete", http.MethodDelete, "/manifests/-"},
}

const maxScopes = 64

func newTokenRequest(r *protocols.Request, registries []protocols.Endpoint, allows func(*protocols.Request) bool) *tokenRequest {
	may := func(method, path string) bool {
		return allows != nil && slices.ContainsFunc(registries, func(to protocols.Endpoint) bool {
			return allows(&protocols.Request{To: to, Method: method, Path: "/v2/" + path, Header: http.Header{AnyTag: {"1"}}})
		})
	}
	var asked []string
	for name, value := range swap.Params(r) {
		if name == "scope" {
			asked = append(asked, strings.Fields(value)...)
		}
	}
	t := &tokenRequest{service: swap.Param(r, "service")}
	for _, scope := range asked[:min(len(asked), maxScopes)] {
		if allowed := narrowScope(scope, may); allowed != "" {
			t.scopes = append(t.scopes, allowed)
		}
	}
	return t
}

// narrowScope returns the part of a scope that the policy allows, or "". may asks it about a path below /v2/.
func narrowScope(scope string, may func(method, path string) bool) string {
	if scope == "registry:catalog:*" && may(http.MethodGet, "_catalog") {
		return scope
	}
	rest, isRepository := strings.CutPrefix(scope, "repository:")
	colon := strings.LastIndexByte(rest, ':') // the name may hold one too
	if !isRepository || colon <= 0 {
		return ""
	}
	name, actions := rest[:colon], strings.Split(rest[colon+1:], ",")
	if strings.Trim(name, swap.Alphanumeric+"._-/:") != "" {
		return ""
	}
	var granted []string
	for _, probe := range probes {
		wanted := slices.Contains(actions, probe.action) || slices.Contains(actions, "*")
		if wanted && may(probe.method, name+probe.path) {
			granted = append(granted, probe.action)
		}
	}
	if granted == nil {
		return ""
	}
	return "repository:" + name + ":" + strings.Join(granted, ",")
}

func (t *tokenRequest) apply(out *http.Request, user string, v swap.Value) {
	form := url.Values{"service": {t.service}, "scope": t.scopes}
	if t.service == "" {
		delete(form, "service")
	}
	out.Header = http.Header{
		"User-Agent": out.Header["User-Agent"], "Accept": {"application/json"}, "Proxy-Authorization": out.Header["Proxy-Authorization"],
	}
	out.Body, out.GetBody, out.ContentLength, out.Trailer = http.NoBody, nil, 0, nil
	if out.Method != http.MethodPost && !v.IsRefreshToken {
		out.URL.RawQuery = form.Encode()
		out.SetBasicAuth(user, v.Secret.Reveal())
		return
	}
	form.Set("scope", strings.Join(t.scopes, " "))
	form.Set("client_id", "verbot")
	if v.IsRefreshToken {
		form.Set("grant_type", "refresh_token")
		form.Set("refresh_token", v.Secret.Reveal())
	} else {
		form.Set("grant_type", "password")
		form.Set("username", user)
		form.Set("password", v.Secret.Reveal())
	}
	body := form.Encode()
	out.Method, out.URL.RawQuery = http.MethodPost, ""
	out.Body, out.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	out.Header.Set("Content-Type", swap.FormType)
}

type tokenResponse struct {
	Token       string `json:"token"`
	AccessToken string `json:"access_token"`
	ExpiresIn   int64  `json:"expires_in"`
	IssuedAt    string `json:"issued_at"`
}

// replaceToken replaces a token service's response with one that has a placeholder, and nothing else of it but the lifetime.
func (l *authenticator) replaceToken(body []byte) ([]byte, error) {
	var response tokenResponse
	_ = json.Unmarshal(body, &response) // a field of another type is left out, and only the token matters
	real := cmp.Or(response.Token, response.AccessToken)
	if len(real) < swap.MinSecretLength || strings.ContainsFunc(real, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, swap.ErrUnreplaced
	}
	now := time.Now()
	lifetime := min(cmp.Or(max(response.ExpiresIn, 0), 60), 1<<24) // the protocol's default is a minute
	// Its subject is the credential's own placeholder, by which the tripwire knows it.
	placeholder, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		Issuer: "verbot", Subject: l.Placeholder, ID: rand.Text(), IssuedAt: jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(time.Duration(lifetime) * time.Second)),
	}).SignedString([]byte(rand.Text()))
	if err != nil {
		return nil, err
	}
	token := swap.KnownSecret{
		Secret: swap.NewSecret(real), Credential: l.Name, Placeholder: placeholder, WholeOnly: !swap.IsJWT(real), Role: "registry token",
	}
	l.vault.AddSecrets(token)
	swap.State[registries](l.vault).add(&registryToken{token, l.Issued})
	return json.Marshal(tokenResponse{placeholder, placeholder, lifetime, now.UTC().Format(time.RFC3339)})
}
