package classifier

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"verbot/internal/host/hostpath"
)

// A testHub serves the test model, with the graph in LFS on another host.
type testHub struct {
	Source
	dir   string
	model []byte

	mu     sync.Mutex
	faults []string // one for each request for the graph
	ranges []string
}

func newTestHub(t *testing.T, faults ...string) *testHub {
	from, files := modelDir(t, nil), map[string][]byte{}
	for _, name := range []string{modelFile, tokenizerFile, configFile} {
		data, err := os.ReadFile(filepath.Join(from, name))
		must(t, err)
		files[name] = data
	}
	h := &testHub{dir: filepath.Join(t.TempDir(), "models", "guard"), model: files[modelFile], faults: faults}
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		h.serveModel(w, r)
	}))
	t.Cleanup(cdn.Close)

	commit, mux := strings.Repeat("c", 40), http.NewServeMux()
	listed := fmt.Sprintf(`{"rfilename": "onnx/model.onnx", "size": %d, "blobId": %q, "lfs": {"sha256": "%x"}}`,
		len(h.model), commit, sha256.Sum256(h.model))
	for _, name := range []string{tokenizerFile, configFile} {
		data := files[name]
		listed += fmt.Sprintf(`, {"rfilename": %q, "size": %d, "blobId": "%x"}`,
			name, len(data), sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data)))
		mux.HandleFunc("/example/guard/resolve/"+commit+"/"+name, func(w http.ResponseWriter, _ *http.Request) { w.Write(data) })
	}
	mux.Handle("/example/guard/resolve/"+commit+"/onnx/model.onnx", http.RedirectHandler(cdn.URL, http.StatusFound))
	mux.HandleFunc("/api/models/example/guard/revision/main", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" || r.FormValue("blobs") != "true" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"sha": %q, "siblings": [%s]}`, commit, listed)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	h.Source = Source{Endpoint: server.URL, Repo: "example/guard", Token: "secret"}
	return h
}

func (h *testHub) serveModel(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ranges = append(h.ranges, r.Header.Get("Range")+r.Header.Get("If-Range"))
	fault := ""
	if len(h.faults) > 0 {
		fault, h.faults = h.faults[0], h.faults[1:]
	}
	w.Header().Set("ETag", `"v1"`)
	switch fault {
	case "cut":
		w.Header().Set("Content-Length", fmt.Sprint(len(h.model)))
		w.Write(h.model[:1000])
	case "down":
		w.WriteHeader(http.StatusServiceUnavailable)
	case "corrupt":
		w.Write(bytes.Repeat([]byte("x"), len(h.model)))
	case "no ranges":
		w.Write(h.model)
	default:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.model))
	}
}

func TestFetch(t *testing.T) {
	const resumed = `bytes=1000-"v1"`
	for name, c := range map[string]struct {
		faults, ranges []string
		firstError     string
	}{
		"plain":         {ranges: []string{""}},
		"resumed":       {faults: []string{"cut"}, ranges: []string{"", resumed}},
		"resumed later": {[]string{"cut", "down", "down", "down"}, []string{"", resumed, resumed, resumed, resumed}, "503"},
		"no ranges":     {faults: []string{"cut", "no ranges"}, ranges: []string{"", resumed}},
		"corrupt once":  {faults: []string{"corrupt"}, ranges: []string{"", ""}},
		"corrupt twice": {[]string{"corrupt", "corrupt"}, []string{"", "", ""}, "checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newTestHub(t, c.faults...)
			if c.firstError != "" {
				wantError(t, Fetch(t.Context(), nil, h.Source, h.dir, nil), c.firstError)
				if hostpath.Exists(h.dir) {
					t.Fatal("a failed download left a model's folder")
				}
			}
			var progress strings.Builder
			must(t, Fetch(t.Context(), nil, h.Source, h.dir, &progress))
			h.mu.Lock()
			defer h.mu.Unlock()
			if !slices.Equal(h.ranges, c.ranges) || !strings.Contains(progress.String(), "model.onnx: 100%") {
				t.Errorf("asked for %q, want %q; showed %q", h.ranges, c.ranges, &progress)
			}
			wantVerdict(t, open(t, h.dir), "zebrafish", true)
		})
	}
}

func TestFetchOnceForAll(t *testing.T) {
	h := newTestHub(t)
	must(t, os.MkdirAll(h.dir, 0o700))
	t.Setenv("HF_ENDPOINT", h.Endpoint+"/")
	t.Setenv("HF_TOKEN", h.Token)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if err := Fetch(t.Context(), nil, Source{Repo: h.Repo}, h.dir, nil); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.ranges) != 1 {
		t.Errorf("the model was downloaded %d times", len(h.ranges))
	}
}

func TestFetchRefuses(t *testing.T) {
	h := newTestHub(t)
	wantError(t, Fetch(t.Context(), nil, Source{Endpoint: h.Endpoint, Repo: h.Repo}, h.dir, nil), "HF_TOKEN")
	wantError(t, Fetch(t.Context(), nil, Source{Endpoint: "no address"}, h.dir, nil), "HF_ENDPOINT")
	wantError(t, Fetch(t.Context(), nil, h.Source, modelDir(t, map[string]string{modelFile: ""}), nil), "is not empty")
	if len(h.ranges) > 0 {
		t.Errorf("the model was asked for: %q", h.ranges)
	}
}
