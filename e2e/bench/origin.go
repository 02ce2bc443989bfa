//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"time"
)

const (
	bulkMiB  = 512
	packages = 200
)

// An origin is the server behind every contender. It offers HTTP/2 and HTTP/1.1. Its API takes only the real token,
// so a clean run proves the swap. It is also a git server, an npm registry and a bucket.
type origin struct {
	address string
	noise   []byte // a MiB
	object  []byte
}

func startOrigin(cert tls.Certificate, dir string) (*origin, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	git, noGit := exec.LookPath("git")
	if err := errors.Join(err, noGit); err != nil {
		return nil, err
	}
	o := &origin{address: listener.Addr().String(), noise: make([]byte, 1<<20)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(o.noise) // it cannot fail
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{case}", o.serveAPI)
	mux.HandleFunc("/npm/{name}", o.servePackage)
	mux.HandleFunc("/npm/{name}/-/{file}", o.serveTarball)
	mux.HandleFunc("/bucket/object", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"1"`)
		http.ServeContent(w, r, "object", time.Unix(1, 0), bytes.NewReader(o.object))
	})
	mux.Handle("/repo.git/", &cgi.Handler{
		Path: git, Args: []string{"-c", "safe.directory=*", "http-backend"}, Env: []string{
			"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + dir + "/gitconfig",
		},
	})
	server := &http.Server{
		Handler: mux, TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}}, ErrorLog: log.New(io.Discard, "", 0),
	}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // it serves until the benchmark ends
	return o, nil
}

func (o *origin) serveAPI(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	var err error
	switch name := r.PathValue("case"); {
	case r.Header.Get("Authorization") != "Bearer "+realToken:
		err = errors.New("the token is not the real one")
	case name == "small":
		_, err = w.Write(o.noise[:1024])
	case name == "bulk":
		w.Header().Set("Content-Length", fmt.Sprint(bulkMiB<<20))
		_, err = io.Copy(w, o.bulk())
	default:
		var n int64
		n, err = io.Copy(io.Discard, r.Body)
		if n != bulkMiB<<20 {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (o *origin) bulk() io.Reader {
	parts := make([]io.Reader, bulkMiB)
	for i := range parts {
		parts[i] = bytes.NewReader(o.noise)
	}
	return io.MultiReader(parts...)
}

func (o *origin) servePackage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"name":%q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0",`+
		`"dist":{"tarball":"https://%s/npm/%[1]s/-/%[1]s-1.0.0.tgz"}}}}`,
		r.PathValue("name"), o.address)
}

// serveTarball makes a package of 20 files of 4 KiB.
func (o *origin) serveTarball(w http.ResponseWriter, r *http.Request) {
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(packed)
	add := func(name, content string) {
		_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(content))}) // npm reports a broken one
		_, _ = io.Copy(archive, strings.NewReader(content))
	}
	add("package.json", fmt.Sprintf(`{"name":%q,"version":"1.0.0"}`, r.PathValue("name")))
	for i := range 19 {
		add(fmt.Sprint(i, ".js"), fmt.Sprintf("//%x", o.noise[i<<11:][:2<<10]))
	}
	archive.Close()
	packed.Close()
}
