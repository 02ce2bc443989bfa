//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testca"
)

const realToken = "exb-0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c"

// serve starts the servers of a script: an origin with TLS at $ORIGIN and without on $PLAIN_PORT, and a parent
// proxy at $PARENT. They note each request in $WORK/origin.log. $WORK/lab.rules routes the test hosts there.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	work := ts.Getenv("WORK")
	o := &origin{log: work + "/origin.log", repos: work + "/repos", gate: make(chan struct{})}
	appendLine(o.log, "")
	cert := testca.New()
	secure := httptest.NewUnstartedServer(o)
	secure.EnableHTTP2, secure.TLS = true, &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2", "http/1.1"}}
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	address := secure.Listener.Addr().String()
	plain, parent := httptest.NewServer(o), httptest.NewServer(parentProxy(o.log, address))
	for _, s := range []*httptest.Server{secure, plain, parent} {
		ts.Defer(s.Close)
	}
	ts.Setenv("ORIGIN", address)
	ts.Setenv("ORIGIN_PORT", strconv.Itoa(secure.Listener.Addr().(*net.TCPAddr).Port))
	ts.Setenv("PLAIN_PORT", strconv.Itoa(plain.Listener.Addr().(*net.TCPAddr).Port))
	ts.Setenv("PARENT", parent.Listener.Addr().String())
	rules := ts.ReadFile(work+"/lab.rules") + "set upstream-ca origin-ca.pem\n"
	for _, name := range []string{"api", "cdn", "eks", "git", "llm", "npm", "packages", "paste", "s3"} {
		rules += fmt.Sprintf("route %s.example.test %s\n", name, address)
	}
	ts.Check(os.WriteFile(work+"/lab.rules", []byte(rules), 0o644))
	ts.Check(os.WriteFile(work+"/origin-ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}), 0o644))
}

// An origin is every test host: a git server, a package mirror with Artifactory's properties, and an echo.
type origin struct {
	log, repos string
	properties sync.Map
	gate       chan struct{}
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	auth := r.Header.Get("Authorization") + r.Header.Get("X-Api-Key")
	if user, password, ok := r.BasicAuth(); ok {
		auth = "Basic " + user + ":" + password
	}
	appendLine(o.log, strings.TrimSpace(fmt.Sprint(r.Method, " ", r.Host, r.RequestURI, " ", auth)))
	switch host, _, _ := strings.Cut(r.Host, "."); {
	case strings.HasPrefix(r.URL.Path, "/private/") && !strings.Contains(auth, realToken), host == "npm" && auth != "Bearer "+realToken:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(r.URL.Path, ".git/"):
		o.git(w, r)
	case host == "npm":
		o.mirror(w, r)
	case host == "api" && r.URL.Path == "/graphql":
		o.github(w, r)
	case host == "packages":
		datedPackages(w, r)
	case host == "eks":
		fmt.Fprintf(w, "signed by the real keys: %t; you sent %s\n", isEKSToken(auth), auth)
	case host == "s3":
		io.WriteString(w, "<ListAllMyBucketsResult><Buckets><Bucket><Name>reports</Name></Bucket></Buckets></ListAllMyBucketsResult>")
	case r.URL.Path == "/stream":
		io.WriteString(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		appendLine(o.log, "stream closed")
	case r.URL.Path == "/gated":
		io.WriteString(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		<-o.gate
		io.WriteString(w, "data: second\n\n")
	case r.URL.Path == "/sink":
		io.Copy(io.Discard, r.Body)
	case r.URL.Path == "/open-gate":
		close(o.gate)
	case strings.HasPrefix(r.URL.Path, "/files/"):
		http.FileServer(http.Dir(filepath.Dir(o.log))).ServeHTTP(w, r)
	default:
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "hello from %s over %s [%s] %s\n", r.Host, r.Proto, auth, body)
	}
}

func (o *origin) git(w http.ResponseWriter, r *http.Request) {
	git, _ := exec.LookPath("git")
	body, _ := io.ReadAll(r.Body) // CGI takes no chunked body
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	(&cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + o.repos, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}).ServeHTTP(w, r)
}

func (o *origin) mirror(w http.ResponseWriter, r *http.Request) {
	const manifest = `{"name":"@acme/widget","version":"1.0.0"`
	switch path := r.URL.Path; {
	case strings.HasPrefix(path, "/api/storage/") && r.Method == http.MethodPut:
		o.properties.Store(path, r.URL.Query().Get("properties"))
		w.WriteHeader(http.StatusNoContent)
	case strings.HasPrefix(path, "/api/storage/"):
		value, _ := o.properties.LoadOrStore(path, "none")
		fmt.Fprintln(w, "properties:", value)
	case path == "/@acme/widget":
		fmt.Fprintf(w,
			`{"name":"@acme/widget","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":%s,`+
				`"dist":{"tarball":"https://%s/@acme/widget/-/widget-1.0.0.tgz"}}}}`, manifest, r.Host)
	case strings.HasSuffix(path, ".tgz"):
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		archive.AddFS(fstest.MapFS{"package/package.json": {Data: []byte(manifest + "}"), Mode: 0o644}})
	case strings.HasSuffix(path, "/advisories/bulk"):
		io.WriteString(w, "{}")
	default:
		http.NotFound(w, r)
	}
}

// parentProxy connects every CONNECT to the origin.
func parentProxy(logPath, origin string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
		appendLine(logPath, fmt.Sprintf("parent: %s %s %s:%s", r.Method, r.RequestURI, user, password))
		server, err := net.Dial("tcp", origin)
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(client, server)
		io.Copy(server, client)
	}
}
