//go:build linux

package e2e

import (
	"io"
	"net/http"
	"regexp"
	"strings"
)

// github answers the GraphQL of gh pr list, create and merge, and notes each mutation.
func (o *origin) github(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	appendLine(o.log, regexp.MustCompile(`mutation \w+`).FindString(string(body)))
	data := `{"repository":{"id":"R1","name":"app","owner":{"login":"acme"},"viewerPermission":"WRITE","defaultBranchRef":{"name":"main"}}}`
	switch query := string(body); {
	case strings.Contains(query, "createPullRequest"):
		data = `{"createPullRequest":{"pullRequest":{"id":"P2","url":"https://github.com/acme/app/pull/2"}}}`
	case strings.Contains(query, "__type"):
		data = "{}"
	case strings.Contains(query, "PullRequestList"):
		data = `{"repository":{"pullRequests":{"totalCount":1,"nodes":[{"number":1,"title":"An open one","state":"OPEN"}]}}}`
	case strings.Contains(query, "PullRequestByNumber"):
		data = `{"repository":{"pullRequest":{"id":"P1","number":1,"state":"OPEN","mergeStateStatus":"CLEAN"}}}`
	}
	w.Header().Set("Content-Type", "application/json")
	io.WriteString(w, `{"data":`+data+"}")
}
