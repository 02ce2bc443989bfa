package classifier

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"verbot/protocols"
)

// A Source is a model on a hub with the layout of huggingface.co. What is left empty has its default.
type Source struct {
	Endpoint, Repo, Revision string
	// Token is sent to the endpoint, and to no host that it redirects to.
	Token string
}

// DefaultSource returns a model that needs no account, on the hub that HF_ENDPOINT names, with HF_TOKEN.
func DefaultSource() Source { return Source{}.withDefaults() }

func (s Source) withDefaults() Source {
	if s.Endpoint == "" {
		s.Endpoint = cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
		s.Token = cmp.Or(s.Token, strings.TrimSpace(os.Getenv("HF_TOKEN")))
	}
	s.Repo = cmp.Or(s.Repo, "protectai/deberta-v3-base-prompt-injection-v2")
	s.Revision = cmp.Or(s.Revision, "main")
	return s
}

// idleTimeout is how long a hub may send nothing.
const idleTimeout = time.Minute

type hub struct {
	Source
	base      *url.URL
	client    http.Client
	transport http.RoundTripper
}

func newHub(client *http.Client, from Source) (*hub, error) {
	h := &hub{Source: from.withDefaults(), client: *cmp.Or(client, http.DefaultClient)}
	var err error
	h.base, err = url.Parse(h.Endpoint)
	if err != nil || h.base.Host == "" || h.base.Scheme != "https" && h.base.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be a URL such as https://hub.example.com")
	}
	h.transport, h.client.Transport = cmp.Or(h.client.Transport, http.DefaultTransport), h
	return h, nil
}

// RoundTrip adds the token hop by hop, since http.Client would pass it on to a subdomain or another port.
func (h *hub) RoundTrip(r *http.Request) (*http.Response, error) {
	if h.base.Scheme == "https" && r.URL.Scheme != "https" {
		return nil, errors.New("the hub redirects to an address without TLS")
	}
	if h.Token != "" && r.URL.Scheme == h.base.Scheme && r.URL.Host == h.base.Host {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+h.Token)
	}
	return h.transport.RoundTrip(r)
}

// get passes a successful response to read, and gives up on a hub that falls silent.
func (h *hub) get(ctx context.Context, from *url.URL, header http.Header, read func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(idleTimeout, func() { cancel(errors.New("the hub has stopped sending")) })
	defer timer.Stop()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, from.String(), nil)
	if err != nil {
		return err
	}
	r.Header = header
	resp, err := h.client.Do(r)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the URL, which may be signed
	}
	defer resp.Body.Close()
	status := resp.StatusCode
	switch status {
	case http.StatusOK, http.StatusPartialContent:
		return read(resp, idleResetReader{resp.Body, timer})
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return fmt.Errorf("the hub answers %d; check the repository's name, and HF_TOKEN if it is gated or private", status)
	default:
		return fmt.Errorf("the hub answers %d %s", status, http.StatusText(status))
	}
}

type idleResetReader struct {
	io.Reader
	timer *time.Timer
}

func (w idleResetReader) Read(p []byte) (int, error) {
	w.timer.Reset(idleTimeout)
	return w.Reader.Read(p)
}

// A remoteFile is a file of one commit, as the hub lists it.
type remoteFile struct {
	Path   string `json:"rfilename"`
	Size   int64
	BlobID string
	LFS    struct{ SHA256 string }

	url *url.URL
}

// checksum returns what the file should sum to, and how. Of a file in LFS, the blob is only the pointer.
func (f remoteFile) checksum() (string, hash.Hash) {
	if f.LFS.SHA256 != "" {
		return f.LFS.SHA256, sha256.New()
	}
	blob := sha1.New()
	fmt.Fprintf(blob, "blob %d\x00", f.Size)
	return f.BlobID, blob
}

var digestPattern = protocols.LazyRegexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// list resolves the revision, and returns the model's files by the names that they get in a folder.
func (h *hub) list(ctx context.Context) (map[string]remoteFile, error) {
	var commit struct {
		SHA      string
		Siblings []remoteFile
	}
	api := h.base.JoinPath("api/models", h.Repo, "revision", url.PathEscape(h.Revision))
	api.RawQuery = "blobs=true"
	err := h.get(ctx, api, http.Header{}, func(_ *http.Response, body io.Reader) error {
		if json.NewDecoder(io.LimitReader(body, 16<<20)).Decode(&commit) != nil || !digestPattern().MatchString(commit.SHA) {
			return errors.New("the answer is not a hub's list of files; check HF_ENDPOINT")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	byPath := map[string]remoteFile{}
	for _, f := range commit.Siblings {
		byPath[f.Path] = f
	}
	paths, err := locate(func(path string) bool { return byPath[path].Path != "" })
	if err != nil {
		return nil, fmt.Errorf("the repository %w", err)
	}
	for _, weights := range []string{"_data", ".data"} {
		if f, ok := byPath[paths[modelFile]+weights]; ok {
			paths[modelFile+weights] = f.Path
		}
	}
	files := map[string]remoteFile{}
	for name, path := range paths {
		f := byPath[path]
		if sum, _ := f.checksum(); !digestPattern().MatchString(sum) || f.Size <= 0 {
			return nil, fmt.Errorf("the hub gives no size and checksum for %s", path)
		}
		f.url = h.base.JoinPath(h.Repo, "resolve", commit.SHA, path)
		files[name] = f
	}
	return files, nil
}
