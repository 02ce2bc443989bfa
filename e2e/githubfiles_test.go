//go:build linux

package e2e

import (
	"archive/zip"
	"fmt"
	"io"
	"net/http"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["githubfiles"] = githubFiles }

// githubfiles starts a stand-in for the parts of GitHub that redirect to its file hosts, and for those hosts.
// $WORK/github.log has a line for each request.
func githubFiles(ts *testscript.TestScript, _ bool, _ []string) {
	const storage, artifact = "productionresultssa7.blob.core.windows.net", "api.github.com/repos/acme/app/actions/artifacts/1/zip"
	redirects := map[string]string{
		"api.github.com/repos/acme/app/actions/jobs/1/logs": storage + "/actions-results/job-logs.txt?sig=a",
		"api.github.com/repos/acme/app/actions/runs/1/logs": "results-receiver.actions.githubusercontent.com/rest/runs/1/logs?signature=a",
		artifact:                             storage + "/actions-results/build.zip?sig=a",
		"github.com/acme/app/pull/1.diff":    "patch-diff.githubusercontent.com/raw/acme/app/pull/1.diff",
		"github.com/acme/app/pull/1.patch":   "patch-diff.githubusercontent.com/raw/acme/app/pull/1.patch",
		"github.com/acme/app/raw/main/a.png": "media.githubusercontent.com/media/acme/app/main/a.png",
		"gist.github.com/acme/1/raw":         "gist.githubusercontent.com/acme/1/raw",
	}
	log := ts.Getenv("WORK") + "/github.log"
	appendLine(log, "")
	standIn(ts, "githubfiles", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target := r.Host + r.URL.Path
		appendLine(log, fmt.Sprintf("%s %s [%s]", r.Method, target, r.Header.Get("Authorization")))
		switch {
		case redirects[target] != "":
			http.Redirect(w, r, "https://"+redirects[target], http.StatusFound)
		case r.URL.Path == "/repos/acme/app/actions/runs/1/artifacts":
			writeObject(w, object{"artifacts": []object{{"name": "build", "archive_download_url": "https://" + artifact}}})
		case r.URL.Path == "/actions-results/build.zip":
			archive := zip.NewWriter(w)
			defer archive.Close()
			file, _ := archive.Create("result.txt")
			io.WriteString(file, "built\n")
		default:
			fmt.Fprintln(w, "served by", r.Host)
		}
	}), []string{
		"github.com", "api.github.com", "gist.github.com", storage, "results-receiver.actions.githubusercontent.com",
		"patch-diff.githubusercontent.com", "media.githubusercontent.com", "gist.githubusercontent.com",
	})
}
