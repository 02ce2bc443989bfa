//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["tokenhosts"] = tokenHosts }

// forgeMade is the token that the stand-in forges put in their responses.
const forgeMade = "AAFORGEMADE0123456789"

// tokenhosts starts stand-ins for GitHub's API and downloads, for GitLab at gitlab.example.test, and for APIs at one., two.
// and three.example.test, which set cookies, redirect and echo. They note each request, with its cookies, in $WORK/hosts.log.
func tokenHosts(ts *testscript.TestScript, _ bool, _ []string) {
	log := ts.Getenv("WORK") + "/hosts.log"
	appendLine(log, "")
	ts.Setenv("FORGE_MADE", forgeMade)
	answer := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json; charset=utf-8")
			io.WriteString(w, strings.ReplaceAll(body, "TOKEN", forgeMade))
		}
	}
	mux := http.NewServeMux()
	mux.Handle("api.github.com/repos/acme/app", answer(`{"name":"app","temp_clone_token":"TOKEN"}`))
	mux.Handle("api.github.com/repos/acme/app/readme",
		answer(`{"download_url":"https://raw.githubusercontent.com/acme/app/README?token=TOKEN"}`))
	mux.Handle("api.github.com/graphql", answer(`{"data":{"repository":{"name":"app","alias":"TOKEN"}}}`))
	mux.Handle("gitlab.example.test/api/v4/projects", answer(`[{"id":1,"runners_token":"TOKEN"}]`))
	mux.HandleFunc("raw.githubusercontent.com/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the link works:", r.URL.Query().Get("token") == forgeMade)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/login":
			w.Header().Add("Set-Cookie", "session=7")
			w.Header().Add("Set-Cookie", "site=8; Domain=example.test")
		case strings.HasSuffix(r.URL.Path, "/moved"):
			http.Redirect(w, r, strings.Replace(r.RequestURI, "/moved", "/here", 1), http.StatusFound)
		case strings.HasSuffix(r.URL.Path, "/broken"):
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintln(w, "you asked for", r.RequestURI)
	})
	logged := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		appendLine(log, fmt.Sprintf("%s %s%s [%s]", r.Method, r.Host, r.RequestURI, r.Header.Get("Cookie")))
		mux.ServeHTTP(w, r)
	})
	standIn(ts, "hosts", logged, []string{"api.github.com", "raw.githubusercontent.com", "gitlab.example.test",
		"one.example.test", "two.example.test", "three.example.test"})
}
