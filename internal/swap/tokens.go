package swap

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

	"verbot/internal/protocols"
)

// A registryToken is one that a token service has issued, and the placeholder that the guest got for it.
type registryToken struct {
	placeholder string
	real        Secret
	from        *cell
}

func (k *registries) find(placeholder string, c *issued) *registryToken {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range slices.Backward(k.tokens) {
		if t.placeholder == placeholder && t.from == c.cell {
			return t
		}
	}
	return nil
}

// An exchange is a request for a registry's token. Of the guest's own, only the service and the scopes that
// the policy allows are passed on, so it cannot ask for a refresh token either.
type exchange struct {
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

func newExchange(r *protocols.Request, registries []protocols.Endpoint, allows func(*protocols.Request) bool) *exchange {
	may := func(method, path string) bool {
		return allows != nil && slices.ContainsFunc(registries, func(to protocols.Endpoint) bool {
			return allows(&protocols.Request{To: to, Method: method, Path: "/v2/" + path, Header: http.Header{protocols.AnyTag: {"1"}}})
		})
	}
	var asked []string
	for name, value := range fields(r) {
		if name == "scope" {
			asked = append(asked, strings.Fields(value)...)
		}
	}
	e := &exchange{service: field(r, "service")}
	for _, scope := range asked[:min(len(asked), maxScopes)] {
		kind, rest, _ := strings.Cut(scope, ":")
		colon := max(strings.LastIndexByte(rest, ':'), 0) // the name may hold one too
		name, actions, granted := rest[:colon], strings.Split(strings.TrimPrefix(rest[colon:], ":"), ","), []string{}
		for _, probe := range probes {
			wanted := slices.Contains(actions, probe.action) || slices.Contains(actions, "*")
			if wanted && kind == "repository" && name != "" && strings.Trim(name, mixedCase+"._-/:") == "" && may(probe.method, name+probe.path) {
				granted = append(granted, probe.action)
			}
		}
		if len(granted) > 0 {
			e.scopes = append(e.scopes, "repository:"+name+":"+strings.Join(granted, ","))
		} else if scope == "registry:catalog:*" && may(http.MethodGet, "_catalog") {
			e.scopes = append(e.scopes, scope)
		}
	}
	return e
}

func (e *exchange) apply(out *http.Request, user string, v Value) {
	form := url.Values{"service": {e.service}, "scope": e.scopes}
	if e.service == "" {
		delete(form, "service")
	}
	out.Header = http.Header{"User-Agent": out.Header["User-Agent"], "Accept": {"application/json"}, "Proxy-Authorization": out.Header["Proxy-Authorization"]}
	out.Body, out.GetBody, out.ContentLength, out.Trailer = http.NoBody, nil, 0, nil
	if out.Method != http.MethodPost && !v.IsRefreshToken {
		out.URL.RawQuery = form.Encode()
		out.SetBasicAuth(user, v.Secret.Reveal())
		return
	}
	form["scope"], form["client_id"] = []string{strings.Join(e.scopes, " ")}, []string{"verbot"}
	if v.IsRefreshToken {
		form["grant_type"], form["refresh_token"] = []string{"refresh_token"}, []string{v.Secret.Reveal()}
	} else {
		form["grant_type"], form["username"], form["password"] = []string{"password"}, []string{user}, []string{v.Secret.Reveal()}
	}
	body := form.Encode()
	out.Method, out.URL.RawQuery, out.Body, out.ContentLength = http.MethodPost, "", io.NopCloser(strings.NewReader(body)), int64(len(body))
	out.Header.Set("Content-Type", "application/x-www-form-urlencoded")
}

type tokenAnswer struct {
	Token       string `json:"token"`
	AccessToken string `json:"access_token"`
	ExpiresIn   int64  `json:"expires_in"`
	IssuedAt    string `json:"issued_at"`
}

// catchToken replaces a token service's answer with one that has a placeholder, and nothing else of it but the lifetime.
func (p *Plan) catchToken(body []byte) ([]byte, error) {
	var answer tokenAnswer
	_ = json.Unmarshal(body, &answer) // a field of another type is left out, and only the token matters
	real := cmp.Or(answer.Token, answer.AccessToken)
	if len(real) < gramSize || strings.ContainsFunc(real, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, ErrUncaught
	}
	l, now, lifetime := p.login, time.Now(), min(cmp.Or(max(answer.ExpiresIn, 0), 60), 1<<24) // the protocol's default is a minute
	// Its subject is the credential's own placeholder, by which the tripwire knows it.
	placeholder, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		Issuer: "verbot", Subject: l.placeholder, ID: rand.Text(), IssuedAt: jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(time.Duration(lifetime) * time.Second)),
	}).SignedString([]byte(rand.Text()))
	if err != nil {
		return nil, err
	}
	v := p.set.vault
	v.hold(held{secret: NewSecret(real), credential: l.Name, standIn: placeholder, whole: !isJWT(real), role: "registry token"})
	v.registries.mu.Lock()
	defer v.registries.mu.Unlock()
	tokens := v.registries.tokens
	v.registries.tokens = append(tokens[max(len(tokens)+1-maxRemembered, 0):], &registryToken{placeholder, NewSecret(real), l.cell})
	return json.Marshal(tokenAnswer{placeholder, placeholder, lifetime, now.UTC().Format(time.RFC3339)})
}
