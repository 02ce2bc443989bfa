//go:build linux

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/host/home"
)

func init() {
	commands["artifactregistry"] = artifactRegistry
	commands["codeassist"] = codeAssist
}

// artifactregistry starts a stand-in for Google's Artifact Registry at pkg.example.test, which has the same image under every name.
// It takes the password $REAL, and redirects within its host for blobs. $WORK/registry.log has a line for each request.
func artifactRegistry(ts *testscript.TestScript, _ bool, _ []string) {
	const config, token = `{"architecture":"amd64","os":"linux","rootfs":{"type":"layers"}}`, "live-registry-token"
	log := ts.Getenv("WORK") + "/registry.log"
	appendLine(log, "")
	standIn(ts, "artifactregistry", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization := r.Header.Get("Authorization")
		appendLine(log, fmt.Sprintf("%s %s [%s]", r.Method, r.URL.Path, authorization))
		_, password, _ := r.BasicAuth()
		switch {
		case strings.HasPrefix(r.URL.Path, "/artifacts-downloads/"):
			io.WriteString(w, config)
		case r.URL.Path == "/v2/token" && password == realToken:
			writeObject(w, object{"token": token})
		case authorization != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://pkg.example.test/v2/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/blobs/"):
			http.Redirect(w, r, "/artifacts-downloads/namespaces/acme/repositories/images/downloads/"+rand.Text(), http.StatusFound)
		default:
			const mediaType = "application/vnd.oci.image.manifest.v1+json"
			w.Header().Set("Content-Type", mediaType)
			io.WriteString(w, marshal(object{"schemaVersion": 2, "mediaType": mediaType, "layers": []object{}, "config": object{
				"mediaType": "application/vnd.oci.image.config.v1+json", "size": len(config),
				"digest": fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(config))),
			}}))
		}
	}), []string{"pkg.example.test"})
}

// codeassist starts stand-ins for Google's token endpoint and for Gemini Code Assist, and writes an expired login of
// Gemini CLI's to $HOME. Each token has "r3alT0k" in it. $WORK/google.log has a line for each request.
func codeAssist(ts *testscript.TestScript, _ bool, _ []string) {
	const scope = "https://www.googleapis.com/auth/cloud-platform"
	refresh, access := "1//r3alT0k"+rand.Text()+rand.Text(), "ya29.r3alT0k"+rand.Text()+rand.Text()
	ts.Check(home.WriteFile(ts.Getenv("HOME")+"/.gemini/oauth_creds.json", []byte(marshal(object{
		"access_token": "ya29.r3alT0k-old" + rand.Text(), "refresh_token": refresh, "scope": scope, "token_type": "Bearer",
		"expiry_date": time.Now().Add(-time.Hour).UnixMilli(),
	}))))
	log := ts.Getenv("WORK") + "/google.log"
	appendLine(log, "")
	standIn(ts, "google", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isUser := r.Header.Get("Authorization") == "Bearer "+access || r.PostFormValue("refresh_token") == refresh
		appendLine(log, fmt.Sprintf("%s %s%s user=%t", r.Method, r.Host, r.URL.Path, isUser))
		w.Header().Set("Content-Type", "application/json")
		reply := object{"response": object{"candidates": []object{
			{"finishReason": "STOP", "content": object{"role": "model", "parts": []object{{"text": "Hello from Code Assist"}}}},
		}}}
		switch name := path.Base(r.URL.Path); {
		case !isUser:
			w.WriteHeader(http.StatusUnauthorized)
		case name == "token":
			writeObject(w, object{"access_token": access, "expires_in": 3599, "scope": scope, "token_type": "Bearer"})
		case name == "tokeninfo", name == "userinfo":
			writeObject(w, object{"email": "user@example.test", "expires_in": 3599, "scope": scope})
		case name == "v1internal:loadCodeAssist":
			writeObject(w, object{"currentTier": object{"id": "free-tier"}, "cloudaicompanionProject": "project"})
		case name == "v1internal:streamGenerateContent":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: %s\n\n", marshal(reply))
		default:
			writeObject(w, reply)
		}
	}), []string{"oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com", "play.googleapis.com"})
}
