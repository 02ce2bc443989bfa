//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// accounts starts stand-ins for GitHub, and for Artifactory, GitLab, STS and a cluster that cannot list its rules,
// with routes in $WORK/accounts.rules. They note each request in accounts.log. A token is $REAL, a hyphen and a role.
func accounts(ts *testscript.TestScript, _ bool, _ []string) {
	d, log := newDaemon(ts, "accounts"), ts.Getenv("WORK")+"/accounts.log"
	appendLine(log, "")
	address := d.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		appendLine(log, strings.TrimSpace(fmt.Sprintf("%s %s%s %s", r.Method, r.Host, r.RequestURI, body)))
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + r.Header.Get("Private-Token")
		if _, password, ok := r.BasicAuth(); ok {
			token = password
		}
		role, known := strings.CutPrefix(token, realToken+"-")
		switch host, _, _ := strings.Cut(r.Host, "."); {
		case host == "sts" && strings.Contains(token, realKeyID):
			io.WriteString(w, "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::123456789012:user/dev</Arn>"+
				"<Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>")
		case !known:
			w.WriteHeader(http.StatusUnauthorized)
		case host == "mirror":
			artifactoryAccount(w, r, role)
		case host == "gitlab":
			scopes := `["read_api","write_repository"]`
			if role == "granular" {
				scopes = `["granular"]`
			}
			answerFrom(w, r, map[string]string{
				"/api/v4/personal_access_tokens/self": `{"scopes":` + scopes + `}`,
				"/api/v4/user":                        `{"username":"bot"}`,
				"/api/v4/projects/acme%2Fapp":         `{"permissions":{"project_access":null,"group_access":{"access_level":30}}}`,
			})
		case host == "k8s":
			answerFrom(w, r, map[string]string{
				"/apis/authorization.k8s.io/v1/selfsubjectrulesreviews": `{"status":{"incomplete":true,"evaluationError":"a webhook ` +
					`cannot list"}}`,
			})
		case host == "moved":
			http.Redirect(w, r, "https://elsewhere.example.test"+r.RequestURI, http.StatusFound)
		case role == "echo": // in an encoding that the proxy's scrubber does not know, and with a terminal's escapes
			var escaped strings.Builder
			for _, c := range token {
				fmt.Fprintf(&escaped, `\u%04x`, c)
			}
			fmt.Fprintf(w, `{"login":"%s %s \u001b[2J\nerror: forged"}`, token, &escaped)
		case role == "app":
			w.Header().Set("X-OAuth-Scopes", "")
			w.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
			answerFrom(w, r, map[string]string{
				"/user": `{"login":"bot"}`, "/acme/app.git/info/refs": "0000",
				"/repos/acme/app": `{"permissions":{"admin":false,"push":false,"pull":false}}`,
			})
		default:
			if role == "classic" {
				w.Header().Set("X-OAuth-Scopes", "repo, read:org")
			}
			if r.URL.Path == "/acme/app.git/info/refs" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			answerFrom(w, r, map[string]string{
				"/user": `{"login":"bot"}`, "/repos/acme/app": `{"private":true,"permissions":{"admin":true,"push":true,"pull":true}}`,
			})
		}
	})).Listener.Addr()
	rules := "set upstream-ca accounts/public.crt\n"
	for _, host := range []string{"github.com", "api.github.com", "mirror.example.test", "gitlab.example.test", "sts.example.test",
		"k8s.example.test",
		"moved.example.test", "elsewhere.example.test"} {
		rules += fmt.Sprintf("route %s %s\n", host, address)
	}
	d.write("../accounts.rules", rules)
}

func artifactoryAccount(w http.ResponseWriter, r *http.Request, role string) {
	w.Header().Set("X-Artifactory-Id", "lab")
	scope := "applied-permissions/groups:readers"
	if role == "scoped" {
		scope = "artifact:npm-*:r,a"
	}
	switch {
	case r.Method == http.MethodPut:
		w.WriteHeader(http.StatusNoContent)
	case role != "reader" && r.URL.Query().Has("permissions"):
		w.WriteHeader(http.StatusForbidden)
	default:
		answerFrom(w, r, map[string]string{
			"/access/api/v1/tokens/me":      `{"subject":"jfac@01/users/reader","scope":"` + scope + `"}`,
			"/artifactory/api/repositories": `[{"key":"npm-local","type":"LOCAL"},{"key":"npm","type":"VIRTUAL"}]`,
			"/artifactory/api/storage/npm-local": `{"principals":{"users":{"ci":["r","w","d"]},"groups":{"readers":["r",` +
				`"n"],"deployers":["w"]}}}`,
		})
	}
}

func answerFrom(w http.ResponseWriter, r *http.Request, answers map[string]string) {
	if answer, known := answers[r.URL.EscapedPath()]; known {
		io.WriteString(w, answer)
	} else {
		http.NotFound(w, r)
	}
}
