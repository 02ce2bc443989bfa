package audit

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/policy"
	"verbot/protocols/survey"
	"verbot/swap"
)

const (
	goodToken   = "glpat-Zq8vN3kLw0RtY6uHb2Xc"
	staleToken  = "glpat-Mn4pQ7sVd1KjF9gAe5Wz"
	deployToken = "gldt-Hy2cB8nXr5TqL0mVk7Js"
)

// apiAt stands in for a forge whose API is below a path, and takes goodToken as a Bearer token.
func apiAt(root string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, root) {
			http.NotFound(w, r)
		} else if r.Header.Get("Authorization") != "Bearer "+goodToken {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func challenging(challenge string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Www-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func TestOnlyABadTokenIsRejected(t *testing.T) {
	gitlab, enterprise, gitea := apiAt("/api/v4/"), apiAt("/api/v3/"), apiAt("/api/v1/")
	for _, c := range []struct {
		name, protocol, options, token string
		server                         http.HandlerFunc
		want                           survey.Outcome
	}{
		{"GitLab", "git", "", goodToken, gitlab, survey.NotRejected},
		{"GitLab, stale", "git", "", staleToken, gitlab, survey.Rejected},
		{"GitLab, a deploy token", "git", "", deployToken, gitlab, survey.NotRejected},
		{"GitLab, as Basic", "git", "attach user=oauth2", goodToken, gitlab, survey.NotRejected},
		{"GitHub Enterprise", "git", "", goodToken, enterprise, survey.NotRejected},
		{"GitHub Enterprise, stale", "git", "", staleToken, enterprise, survey.Rejected},
		{"Gitea, stale", "git", "", staleToken, gitea, survey.Rejected},
		{"the client may use Basic", "web", "", goodToken, challenging(`Basic realm="api"`), survey.Unclear},
		{"verbot adds Bearer itself", "web", "attach", goodToken, challenging(`Basic realm="api"`), survey.Rejected},
		{"the server takes Bearer", "web", "", staleToken, challenging(`Basic realm="api", Bearer realm="api"`), survey.Rejected},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := policyFor(t, c.server, fmt.Sprintf(
				"allow %s example.com read-only\ncredential api token hosts=example.com from=env:API_TOKEN %s\n", c.protocol, c.options))
			got := Try(t.Context(), p, p.Credentials[0], swap.Value{Secret: swap.NewSecret(c.token)})
			if got.Outcome != c.want {
				t.Errorf("got %+v, want outcome %d", got, c.want)
			}
		})
	}
}

// policyFor loads some rules, and routes example.com to a handler.
func policyFor(t *testing.T, handler http.Handler, rules string) *policy.Policy {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	rules += fmt.Sprintf("route example.com %s\nset upstream-ca %s\nset parent-proxy off\n", server.Listener.Addr(), policy.Quote(ca))
	p, err := policy.Loader{Protocols: builtin.Protocols, Text: rules}.Load()
	if err != nil {
		t.Fatal(err)
	}
	return p
}
