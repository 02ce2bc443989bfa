//go:build linux

package e2e

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"testing/fstest"
	"time"
)

// datedPackages serves npm and pip a package "aged", whose version 1.0.0 is a month old and 2.0.0 an hour.
func datedPackages(w http.ResponseWriter, r *http.Request) {
	old, young := time.Now().AddDate(0, -1, 0).UTC().Format(time.RFC3339), time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
	version := regexp.MustCompile(`\d\.0\.0`).FindString(r.URL.Path)
	switch {
	case r.URL.Path == "/aged":
		const entry = `"%[1]s":{"name":"aged","version":"%[1]s","dist":{"tarball":"https://packages.example.test/aged/-/aged-%[1]s.tgz"}}`
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name":"aged","dist-tags":{"latest":"2.0.0"},"versions":{%s,%s},"time":{"1.0.0":%q,"2.0.0":%q}}`,
			fmt.Sprintf(entry, "1.0.0"), fmt.Sprintf(entry, "2.0.0"), old, young)
	case r.URL.Path == "/simple/aged/":
		const entry = `{"filename":"aged-%[1]s-py3-none-any.whl","url":"/packages/aged-%[1]s-py3-none-any.whl",` +
			`"hashes":{},"upload-time":%[2]q}`
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		fmt.Fprintf(w, `{"meta":{"api-version":"1.1"},"name":"aged","files":[%s,%s]}`,
			fmt.Sprintf(entry, "1.0.0", old), fmt.Sprintf(entry, "2.0.0", young))
	case path.Ext(r.URL.Path) == ".tgz":
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		archive.AddFS(fstest.MapFS{"package/package.json": {Data: fmt.Appendf(nil, `{"name":"aged","version":%q}`, version), Mode: 0o644}})
	case path.Ext(r.URL.Path) == ".whl":
		archive := zip.NewWriter(w)
		defer archive.Close()
		archive.AddFS(fstest.MapFS{
			"aged-" + version + ".dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: aged\nVersion: " + version + "\n")},
			"aged-" + version + ".dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nTag: py3-none-any\n")},
		})
	default:
		http.NotFound(w, r)
	}
}
