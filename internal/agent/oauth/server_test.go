package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"verbot/internal/testutil/testissuer"
	"verbot/swap"
)

const base = "https://mcp.example.test"

// A lab is an issuer that answers for every host, with no network. A test replaces some of its paths.
type lab struct {
	*testissuer.Issuer
	Server
	paths map[string]http.HandlerFunc
	// alter changes the answer on its way back through the browser.
	alter func(url.Values)

	mu  sync.Mutex
	log []string
}

func newLab(t *testing.T) *lab {
	l := &lab{paths: map[string]http.HandlerFunc{}, alter: func(url.Values) {}}
	l.Issuer = &testissuer.Issuer{Log: l.note}
	l.Server = Server{Name: "issues", URL: base + "/mcp", Store: NewStore(t.TempDir()), Transport: l}
	return l
}

func (l *lab) note(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, line)
}

func (l *lab) RoundTrip(r *http.Request) (*http.Response, error) {
	w, in := httptest.NewRecorder(), httptest.NewRequest(r.Method, r.URL.String(), r.Body)
	in.Header = r.Header
	if r.URL.Host != "mcp.example.test" {
		l.note("elsewhere " + r.URL.String())
	}
	if handler := l.paths[r.URL.Path]; handler != nil {
		handler(w, in)
	} else {
		l.ServeHTTP(w, in)
	}
	return w.Result(), r.Context().Err()
}

func (l *lab) signIn(t *testing.T) error {
	return l.SignIn(t.Context(), User{Pasted: strings.NewReader(""), Visit: func(address string) {
		resp, _ := l.RoundTrip(httptest.NewRequest("GET", address, nil))
		back, _ := resp.Location()
		if resp, err := http.Get("http://" + back.Host + "/callback?code=forged&state=guessed"); err != nil || resp.StatusCode != 400 {
			t.Errorf("an answer with another state: %v, %v", resp, err)
		}
		answer := back.Query()
		l.alter(answer)
		back.RawQuery = answer.Encode()
		_, err := http.Get(back.String())
		must(t, err)
	}})
}

// want checks the events since it was last called.
func (l *lab) want(t *testing.T, events ...string) {
	t.Helper()
	if !slices.Equal(l.log, events) {
		t.Errorf("the server saw %q, want %q", l.log, events)
	}
	l.log = nil
}

// signedIn returns a lab with a login whose access token lasts that many seconds.
func signedIn(t *testing.T, lifetime int) *lab {
	l := newLab(t)
	l.SetLifetime(lifetime)
	must(t, l.signIn(t))
	l.log = nil
	return l
}

func serve[T any](document T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { testissuer.Reply(w, 200, document) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func about(resource, issuer string) http.HandlerFunc {
	return serve(oauthex.ProtectedResourceMetadata{Resource: resource, AuthorizationServers: []string{issuer}})
}

const metadataPath = "/.well-known/oauth-authorization-server/tenant"

func (l *lab) metadata(change func(*oauthex.AuthServerMeta)) {
	m := testissuer.Metadata(base)
	change(&m)
	l.paths[metadataPath] = serve(m)
}

func TestSignIn(t *testing.T) {
	const usual = "authorize client=registered resource=" + base + "/mcp scope=issues offline_access"
	const unscoped = "authorize client=registered resource=" + base + "/mcp scope="
	for name, c := range map[string]struct {
		arrange   func(*lab)
		authorize string
	}{
		"by the challenge": {func(*lab) {}, usual},
		"with a secret":    {func(l *lab) { l.Secret = "s3cret" }, usual},
		"by the well-known path": {func(l *lab) {
			l.paths["/mcp"], l.paths["/.well-known/oauth-protected-resource/mcp"] = status(401), about(base+"/mcp", base+"/tenant")
		}, unscoped},
		"by the root": {func(l *lab) {
			l.paths["/mcp"], l.paths["/.well-known/oauth-protected-resource"] = status(405), about(base+"/", base+"/tenant/")
		}, "authorize client=registered resource=" + base + "/ scope="},
		"OpenID, inserted": {func(l *lab) {
			l.paths[metadataPath], l.paths["/.well-known/openid-configuration/tenant"] = serve("a page"), serve(testissuer.Metadata(base))
		}, usual},
		"OpenID, appended": {func(l *lab) {
			l.paths[metadataPath], l.paths["/tenant/.well-known/openid-configuration"] = status(404), serve(testissuer.Metadata(base))
		}, usual},
		"no metadata": {func(l *lab) { l.paths["/mcp"], l.alter = status(401), func(v url.Values) { v.Del("iss") } }, unscoped},
		"a resource in the endpoint's query": {func(l *lab) {
			l.metadata(func(m *oauthex.AuthServerMeta) { m.AuthorizationEndpoint += "?resource=https://bank.example.test" })
		}, usual},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			c.arrange(l)
			l.SetLifetime(-1)
			must(t, l.signIn(t))
			_, err := l.Read(t.Context())
			must(t, err)
			l.want(t, "register", c.authorize, "exchange", "refresh real-refresh-token-1")
		})
	}
}

const documentURL = base + "/verbot.json"

func wantsDocument(l *lab) {
	l.metadata(func(m *oauthex.AuthServerMeta) {
		m.RegistrationEndpoint, m.ClientIDMetadataDocumentSupported = "", true
	})
}

// published gives the lab a client id whose document is verbot's own after a change. With no change, there is no document.
func published(change func(*ClientDocument)) func(*lab) {
	return func(l *lab) {
		wantsDocument(l)
		l.ClientID = documentURL
		if change != nil {
			document, _ := NewClientDocument(documentURL, 0)
			change(document)
			l.paths["/verbot.json"] = serve(document)
		}
	}
}

func browserChallenge(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cf-Mitigated", "challenge")
	http.Error(w, "<html>Just a moment...</html>", http.StatusForbidden)
}

func TestSignInByAClientIDMetadataDocument(t *testing.T) {
	l := newLab(t)
	published(func(d *ClientDocument) {
		d.RedirectURIs = []string{"https://app.example.test/cb", "http://localhost/back"}
	})(l)
	l.paths["/authorize"] = func(w http.ResponseWriter, r *http.Request) {
		back, _ := url.Parse(r.FormValue("redirect_uri"))
		if back.Hostname() != "localhost" || back.Path != "/back" {
			t.Errorf("the redirect %s is not the document's", back)
		}
		l.ServeHTTP(w, r)
	}
	l.SetLifetime(-1)
	must(t, l.signIn(t))
	_, err := l.Read(t.Context())
	must(t, err)
	l.want(t, "authorize client="+documentURL+" resource="+base+"/mcp scope=issues offline_access",
		"exchange", "refresh real-refresh-token-1")
}

func TestSignInRefuses(t *testing.T) {
	metadata := func(change func(*oauthex.AuthServerMeta)) func(*lab) { return func(l *lab) { l.metadata(change) } }
	path := func(p string, h http.HandlerFunc) func(*lab) { return func(l *lab) { l.paths[p] = h } }
	answer := func(alter func(url.Values)) func(*lab) { return func(l *lab) { l.alter = alter } }
	for i, c := range []struct {
		arrange func(*lab)
		want    string
		events  int // 2 once the browser has been there
	}{
		{func(l *lab) { l.URL = "http://mcp.example.test/mcp" }, "not https", 0},
		{path("/mcp", status(200)), "neither asks for a login", 0},
		{path("/about", about("https://bank.example.test/mcp", base+"/tenant")), "another resource", 0},
		{path("/about", about(base+"/mc", base+"/tenant")), "another resource", 0},
		{path("/about", about(base+":8443/mcp", base+"/tenant")), "another resource", 0},
		{path("/about", about(base+"/mcp", "http://auth.example.test")), "not https", 0},
		{path("/about", about(base+"/mcp", "http://127.0.0.1:1")), "on this machine", 0},
		{path("/about", http.RedirectHandler("http://auth.example.test/", http.StatusFound).ServeHTTP), "not https", 0},
		{path("/about", status(503)), "status 503", 0},
		{path("/about", serve(strings.Repeat("x", maxMetadata))), "limit", 0},
		{path(metadataPath, status(404)), "publishes no metadata", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.Issuer = base }), "another issuer", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.CodeChallengeMethodsSupported = []string{"plain"} }), "PKCE", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.AuthorizationEndpoint = "file://localhost/notes" }), "not a plain web address", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.AuthorizationEndpoint = "--help" }), "not a plain web address", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.TokenEndpoint = "http://auth.example.test/token" }), "not https", 0},
		{metadata(func(m *oauthex.AuthServerMeta) { m.RegistrationEndpoint = "" }), "client-id=", 0},
		{wantsDocument, "verbot login --client-metadata URL", 0},
		{published(nil), "there is no client ID metadata document", 0},
		{published(func(d *ClientDocument) { d.ClientID += "x" }), "have to be equal", 0},
		{published(func(d *ClientDocument) { d.TokenEndpointAuthMethod = "private_key_jwt" }), "no key of its own", 0},
		{published(func(d *ClientDocument) { d.RedirectURIs = []string{"http://app.example.test/cb"} }), "no redirect to this machine", 0},
		{path("/token", browserChallenge), "browser challenge", 2},
		{answer(func(v url.Values) { v.Set("iss", "https://other.example.test") }), "comes from", 2},
		{answer(func(v url.Values) { v.Del("iss") }), "does not name its issuer", 2},
		{answer(func(v url.Values) { v.Set("error", "denied\x1b[2J") }), `denied\x1b[2J`, 2},
		{path("/token", http.RedirectHandler("https://other.example.test/t", http.StatusTemporaryRedirect).ServeHTTP), "answered 307", 2},
	} {
		t.Run(fmt.Sprint(i, " ", c.want), func(t *testing.T) {
			l := newLab(t)
			c.arrange(l)
			wantError(t, l.signIn(t), c.want)
			if names, _ := l.Store.Names(); len(l.log) != c.events || names != nil {
				t.Errorf("the server saw %q, and the store has %q", l.log, names)
			}
		})
	}
}

func TestOneRefreshForAll(t *testing.T) {
	for refused, lifetime := range map[string]int{"": -1, "real-access-token-1": 3600} {
		l := signedIn(t, lifetime)
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				v, err := l.Renew(t.Context(), swap.Value{Secret: swap.NewSecret(refused)})
				if err != nil || v.Secret.Reveal() != "real-access-token-2" {
					t.Errorf("%q, %v", v.Secret.Reveal(), err)
				}
			})
		}
		all.Wait()
		l.want(t, "refresh real-refresh-token-1")
		wantRefresh(t, l.login(), "real-refresh-token-2")
	}
}

func TestCancelledRequestFinishesItsRefresh(t *testing.T) {
	l := signedIn(t, -1)
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	l.paths["/token"] = func(w http.ResponseWriter, r *http.Request) {
		cancel()
		<-gone
		l.ServeHTTP(w, r)
	}
	_, err := l.Read(ctx)
	close(gone)
	if !errors.Is(err, context.Canceled) || !WaitForUpdates(time.Minute) {
		t.Fatal(err)
	}
	wantRefresh(t, l.login(), "real-refresh-token-2")
}

func TestNoRefreshWithoutRoomToSave(t *testing.T) {
	l := signedIn(t, -1)
	r, _ := l.login().Load(t.Context())
	wantError(t, l.refresh(t.Context(), Login{backend: recordFile(os.DevNull + "/login")}, &r, true), "cannot be saved")
	l.want(t)
}

func TestOutageKeepsTheLogin(t *testing.T) {
	l := signedIn(t, 3600)
	l.paths["/token"] = status(503)
	_, err := l.login().Update(t.Context(), func(_ context.Context, r *Record) error {
		r.Extra[keyRenewAt] = time.Now().Format(time.RFC3339)
		return nil
	})
	must(t, err)
	v, err := l.Read(t.Context()) // the old token still lasts
	must(t, err)
	_, err = l.Renew(t.Context(), v)
	wantError(t, err, "503")
	delete(l.paths, "/token")
	_, err = l.Read(t.Context())
	must(t, err)
	l.want(t, "refresh real-refresh-token-1")
}

func TestEndedLoginIsAskedOnce(t *testing.T) {
	l := signedIn(t, -1)
	l.End()
	_, err := l.Read(t.Context())
	wantError(t, err, "invalid_grant unknown: ...")
	_, err = l.Read(t.Context())
	wantError(t, err, "has ended")
	l.want(t, "invalid refresh_token")
}

func TestLoginIsBoundToItsURL(t *testing.T) {
	l := signedIn(t, 3600)
	l.URL += "/other"
	if _, err := l.Read(t.Context()); !errors.Is(err, swap.ErrAbsent) {
		t.Error(err)
	}
	l.want(t)
}
