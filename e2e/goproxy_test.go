//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"
)

func init() { commands["goproxy"] = goProxy }

// goproxy starts a module proxy at go.example.test and a checksum database at sum.example.test, and points the host's go at them.
// Each path that ends in /lib is a module at v1.0.0. $WORK/goproxy.log has a line for each request.
func goProxy(ts *testscript.TestScript, _ bool, _ []string) {
	signer, verifier, err := note.GenerateKey(rand.Reader, "sum.example.test")
	ts.Check(err)
	database := sumdb.NewServer(sumdb.NewTestServer(signer, goSumLines))
	log := ts.Getenv("WORK") + "/goproxy.log"
	appendLine(log, "")
	standIn(ts, "goproxy", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		appendLine(log, r.Host+r.RequestURI)
		if r.Host == "sum.example.test" {
			database.ServeHTTP(w, r)
			return
		}
		serveModule(w, r)
	}), []string{"go.example.test", "sum.example.test"})
	ts.Setenv("GOPROXY", "https://go.example.test")
	ts.Setenv("GOSUMDB", verifier)
}

const libSource = "package pkg\n"

func serveModule(w http.ResponseWriter, r *http.Request) {
	module, file, _ := strings.Cut(r.URL.Path[1:], "/@v/")
	if path.Base(module) != "lib" {
		http.NotFound(w, r)
		return
	}
	switch file {
	case "list":
		io.WriteString(w, "v1.0.0\n")
	case "v1.0.0.info":
		io.WriteString(w, `{"Version":"v1.0.0"}`)
	case "v1.0.0.mod":
		fmt.Fprintf(w, "module %s\n", module)
	case "v1.0.0.zip":
		archive := zip.NewWriter(w)
		defer archive.Close()
		source, _ := archive.Create(module + "@v1.0.0/pkg/pkg.go")
		io.WriteString(source, libSource)
	default:
		http.NotFound(w, r)
	}
}

// goSumLines returns the hashes of what serveModule serves, each of which is one file.
func goSumLines(module, version string) ([]byte, error) {
	hash := func(name, content string) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%x  %s\n", sha256.Sum256([]byte(content)), name))
		return "h1:" + base64.StdEncoding.EncodeToString(sum[:])
	}
	var lines bytes.Buffer
	fmt.Fprintln(&lines, module, version, hash(module+"@"+version+"/pkg/pkg.go", libSource))
	fmt.Fprintln(&lines, module, version+"/go.mod", hash("go.mod", "module "+module+"\n"))
	return lines.Bytes(), nil
}
