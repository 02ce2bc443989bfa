// Package containerreg decodes the OCI distribution API, and requests to a registry's token service.
package containerreg

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"verbot/containerreg/registryauth"
	"verbot/protocols"
)

// Name is the name that rules and actions use.
const Name = "oci"

var verbs = protocols.Verbs{"pull": protocols.Read, "push": protocols.Write, "delete": protocols.Destructive, "fetch": protocols.Unknown}

// A Decoder is a protocols.HTTPDecoder. Its zero value is ready for use.
type Decoder struct {
	// LeaksTokens reports whether a token service at an endpoint could be sent one of the user's credentials, and its response
	// reach the guest with the real token in it. It may be nil.
	LeaksTokens func(protocols.Endpoint) bool
	// Allows reports whether the policy would let the guest take some actions at a registry. It may be nil.
	Allows func(protocols.Endpoint, []protocols.Action) bool
	// Locations may be nil.
	Locations *BlobLocations
}

// Recognise claims any path that a server could read as below /v2, requests for a token, and the other URLs on a registry's
// host at which it serves blobs.
func (d Decoder) Recognise(r *protocols.Request) protocols.Claim {
	segments, _ := protocols.Segments(r.Path)
	if protocols.StartsWith(segments, "v2") || registryauth.IsTokenRequest(r) {
		return protocols.Claim{Recognised: true}
	}
	transfer, _ := parseArtifactRegistryPath(segments)
	_, isKnownLocation := d.Locations.find(r)
	return protocols.Claim{Recognised: transfer != "" || isKnownLocation}
}

// Decode returns the request's action, plus one for each repository, tag or untrusted registry that its query names.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	actions, err := d.decode(r)
	if err != nil {
		return []protocols.Action{protocols.Unclassified(Name, r.Path, err.Error())}
	}
	actions = protocols.InProtocol(Name, actions)
	return append(d.mirrorFetchActions(r, actions), actions...)
}

var errNotInAPI = errors.New("it is no part of the distribution API that verbot knows")

func (d Decoder) decode(r *protocols.Request) ([]protocols.Action, error) {
	segments, unambiguous := protocols.Segments(r.Path)
	if !unambiguous {
		return nil, protocols.ErrPath
	}
	query, queryErr := r.Params()
	if err := cmp.Or(queryErr, r.CheckMethod()); err != nil {
		return nil, err
	}
	if a, ok := d.Locations.find(r); ok {
		return []protocols.Action{a}, nil
	}
	if verb, parent := parseArtifactRegistryPath(segments); verb != "" {
		return anyImageActions(r, verb, parent)
	}
	handshake := protocols.Action{
		Verb: "pull", Resource: r.Path, Effect: protocols.Read,
		VerbHints: protocols.VerbHints{Discovery: true},
	}
	forToken := registryauth.IsTokenRequest(r)
	switch {
	case forToken && d.LeaksTokens != nil && d.LeaksTokens(r.To):
		return []protocols.Action{{
			Verb: "pull", Resource: r.Path, Effect: protocols.Secret,
			Note:      "the response is a live token, which only a credential of the kind registry replaces with a placeholder",
			VerbHints: protocols.VerbHints{UnusualEffect: true},
		}}, nil
	case forToken:
		return []protocols.Action{handshake}, nil
	case len(segments) == 0 || segments[0] != "v2":
		return nil, errNotInAPI
	case r.IsGetOrHead() && len(segments) == 1:
		return []protocols.Action{handshake}, nil
	case r.IsGetOrHead() && len(segments) == 2 && segments[1] == "_catalog":
		return []protocols.Action{{
			Verb: "pull", Resource: "_catalog", Effect: protocols.Read,
			ResourceHints: protocols.ResourceHints{MayTouch: []string{"**"}, HasSubresources: true},
		}}, nil
	}
	repo, kind, ref := splitAPIPath(segments[1:])
	if !repo.isValid() {
		return nil, errNotInAPI
	}
	return repo.actions(r, kind, ref, query)
}

// splitAPIPath reads a path from its end, since a repository's name may hold the API's own words.
func splitAPIPath(segments []string) (repo repository, kind, ref string) {
	n := len(segments)
	before := func(words int) repository { return repository(strings.Join(segments[:n-words], "/")) }
	switch {
	case n > 3 && segments[n-3] == "blobs" && (segments[n-2] == "uploads" || segments[n-2] == "upload"):
		return before(3), "uploads", segments[n-1]
	case n > 2 && segments[n-2] == "blobs" && segments[n-1] == "uploads":
		return before(2), "uploads", ""
	case n > 2 && slices.Contains([]string{"manifests", "blobs", "tags", "referrers"}, segments[n-2]):
		return before(2), segments[n-2], segments[n-1]
	}
	return "", "", ""
}

// Refuse returns the API's list of errors.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	code := "DENIED"
	if why.IsUpstreamError() {
		code = "UNAVAILABLE"
	}
	h.Set("Docker-Distribution-Api-Version", "registry/2.0")
	return protocols.RefuseInJSON(why, h, map[string][]map[string]string{"errors": {{"code": code, "message": why.Message}}})
}
