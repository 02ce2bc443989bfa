package containerreg

import (
	"net/http"
	"net/url"
	"strings"
	"sync"

	"verbot/containerreg/registryauth"
	"verbot/protocols"
)

const maxLocations = 4096

// BlobLocations remembers where registries have sent a client, on their own host, to fetch or to upload a blob.
// Such a URL does not name the image, so a request for it is judged as the one that led there.
// The zero value is ready for use.
type BlobLocations struct {
	mu sync.Mutex
	// When recent is full, it replaces older.
	recent, older map[location]protocols.Action
}

type location struct {
	to protocols.Endpoint
	// query is empty for an upload, since the client adds to it.
	path, query string
	isUpload    bool
}

func (l *BlobLocations) add(key location, a protocols.Action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil || len(l.recent) >= maxLocations {
		l.recent, l.older = map[location]protocols.Action{}, l.recent
	}
	l.recent[key] = a
}

// find returns the action that has led to a request's URL.
func (l *BlobLocations) find(r *protocols.Request) (protocols.Action, bool) {
	if l == nil || r.Method == http.MethodPost {
		return protocols.Action{}, false
	}
	keys := []location{{to: r.To.Canonical(), path: r.Path, isUpload: true}}
	if r.IsGetOrHead() {
		keys = append(keys, location{to: r.To.Canonical(), path: r.Path, query: r.Query})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		for _, known := range []map[location]protocols.Action{l.recent, l.older} {
			if a, ok := known[key]; ok {
				return a, true
			}
		}
	}
	return protocols.Action{}, false
}

// ObserveResponse records the Location of the response to an allowed blob request.
func (d Decoder) ObserveResponse(r *protocols.Request, status int, h http.Header) {
	if d.Locations == nil || h.Get("Location") == "" {
		return
	}
	actions, err := d.decode(r)
	if err != nil || actions[0].Prepares == nil { // only actions on untagged content have Prepares
		return
	}
	base := &url.URL{Scheme: "https", Host: r.To.String()}
	target, err := base.Parse(r.Path)
	if err == nil {
		target, err = target.Parse(h.Get("Location"))
	}
	if err != nil {
		return
	}
	to, err := protocols.EndpointOf(target)
	if err != nil || to.Canonical() != r.To.Canonical() {
		return
	}
	next := &protocols.Request{To: to, Method: http.MethodGet, Path: target.EscapedPath(), Query: target.RawQuery}
	segments, _ := protocols.Segments(next.Path)
	a := actions[0]
	switch {
	case a.Verb == "push" && isArtifactRegistryUpload(segments):
		d.Locations.add(location{to: to.Canonical(), path: next.Path, isUpload: true}, a)
	case a.Verb == "pull" && status/100 == 3 && !isInAPI(next, segments):
		d.Locations.add(location{to: to.Canonical(), path: next.Path, query: next.Query}, a)
	}
}

// isInAPI reports whether a request can be classified from its own path. A redirect to another repository is judged as a
// request for that one.
func isInAPI(r *protocols.Request, segments []string) bool {
	if !protocols.StartsWith(segments, "v2") {
		return registryauth.IsTokenRequest(r)
	}
	repo, _, _ := splitAPIPath(segments[1:])
	return len(segments) <= 2 || repo.isValid() || registryauth.IsTokenRequest(r)
}

// isArtifactRegistryUpload reports whether a path is that of an upload to Google's Artifact Registry, which is the same for
// all the images of one of its repositories.
func isArtifactRegistryUpload(segments []string) bool {
	verb, _ := parseArtifactRegistryPath(segments)
	return verb == "push" || len(segments) == 7 && protocols.StartsWith(segments, "v2", "*", "*", "pkg", "blobs", "uploads")
}

// parseArtifactRegistryPath reads the paths at which Artifact Registry, and so gcr.io, serves and takes blobs. It returns the
// verb, or "" for any other path, and the name below which the blob's image is.
func parseArtifactRegistryPath(segments []string) (verb, parent string) {
	switch {
	case protocols.StartsWith(segments, "artifacts-downloads", "namespaces", "*", "repositories", "*", "downloads", "*"):
		verb = "pull"
	case protocols.StartsWith(segments, "artifacts-uploads", "namespaces", "*", "repositories", "*", "uploads", "*"):
		verb = "push"
	default:
		return "", ""
	}
	project := strings.ReplaceAll(segments[2], ":", "/") // a project may be DOMAIN:NAME
	repo := segments[4]
	if repo == "gcr.io" || strings.HasSuffix(repo, ".gcr.io") {
		return verb, project
	}
	return verb, project + "/" + repo
}

// anyImageActions returns the action of a blob transfer whose redirect verbot has not seen. A rule has to allow every image
// that it could be for.
func anyImageActions(r *protocols.Request, verb, parent string) ([]protocols.Action, error) {
	if !repository(parent).isValid() || verb == "pull" && !r.IsGetOrHead() || r.Method == http.MethodPost {
		return nil, errNotInAPI
	}
	a := repository(parent).refAction(verb, "")
	a.Parent, a.Resource = "", parent+"/*"
	a.Within, a.MayTouch = parent+"/**", []string{parent + "/**", parent + ":*"}
	a.Note = "the URL does not name its image; start from the image's own URL below /v2/"
	return []protocols.Action{a}, nil
}
