// Package containerreg decodes the OCI distribution API, and requests to a registry's token service.
package containerreg

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"verbot/internal/protocols"
)

// Protocol is the name that rules and actions use.
const Protocol = "oci"

// A Decoder is a protocols.Decoder. Its zero value is ready for use.
type Decoder struct {
	// LeaksTokens reports whether a token service at an endpoint could be sent one of the user's credentials,
	// and its answer reach the guest as it is. It may be nil.
	LeaksTokens func(protocols.Endpoint) bool
}

// Verbs returns the verbs.
func (Decoder) Verbs(string) []string { return []string{"pull", "push", "delete"} }

// Recognise claims what is below /v2, however a server may come to read it so, and requests for a token.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	segments, _ := protocols.Segments(r.Path)
	return protocols.Claim{Mine: len(segments) > 0 && strings.EqualFold(segments[0], "v2") || protocols.AsksForRegistryToken(r)}
}

// Decode returns what a request does, with an action more for each repository or tag that its query names.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	actions, why := d.decode(r)
	if actions == nil {
		actions = []protocols.Action{{Resource: r.Path, Anywhere: true, Note: cmp.Or(why, "it is no part of the distribution API that verbot knows")}}
	}
	for i := range actions {
		actions[i].Protocol = Protocol
	}
	return actions
}

func (d Decoder) decode(r *protocols.Request) (actions []protocols.Action, why string) {
	segments, plain := protocols.Segments(r.Path)
	query, err := url.ParseQuery(r.Query)
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	handshake := protocols.Action{Verb: "pull", Resource: r.Path, Effect: protocols.Read, Discovery: true}
	switch {
	case !plain || err != nil || r.Overridden() || r.Upgrade() != "":
		return nil, "servers differ in how they read its method, path or query"
	case protocols.AsksForRegistryToken(r) && d.LeaksTokens != nil && d.LeaksTokens(r.To):
		return []protocols.Action{{
			Verb: "pull", Resource: r.Path, Effect: protocols.Secret, Unusual: true,
			Note: "the answer is a live token, which only a credential of the kind registry replaces with a placeholder",
		}}, ""
	case protocols.AsksForRegistryToken(r), reads && len(segments) == 1 && segments[0] == "v2":
		return []protocols.Action{handshake}, ""
	case segments[0] != "v2":
		return nil, ""
	case reads && len(segments) == 2 && segments[1] == "_catalog":
		return []protocols.Action{{Verb: "pull", Resource: "_catalog", Effect: protocols.Read, Reach: []string{"**"}, Parted: true}}, ""
	}
	repo, kind, ref := split(segments[1:])
	if !repo.valid() {
		return nil, ""
	}
	switch isDigest := ref == "" || digestForm().MatchString(ref); {
	case kind == "uploads":
		return repo.upload(r, ref, query)
	case r.Method == http.MethodDelete && r.Header[protocols.AnyTag] != nil && ref == "-":
		return []protocols.Action{repo.preparing("delete", "")}, ""
	case reads && kind == "tags" && ref == "list":
		return []protocols.Action{repo.anyTag("pull")}, ""
	case reads && isDigest && kind != "tags":
		return []protocols.Action{repo.preparing("pull", "@"+ref)}, ""
	case r.Method == http.MethodDelete && isDigest && (kind == "manifests" || kind == "blobs"):
		a := repo.part("delete", "@"+ref)
		a.Reach, a.Note = []string{string(repo) + ":*"}, "every tag that points to it goes with it"
		return []protocols.Action{a}, ""
	case kind != "manifests" || !isDigest && !isTag(ref):
	case reads:
		return []protocols.Action{repo.part("pull", ":"+ref)}, ""
	case r.Method == http.MethodDelete:
		return []protocols.Action{repo.part("delete", ":"+ref)}, ""
	case r.Method == http.MethodPut:
		return repo.pushManifest(ref, isDigest, query["tag"])
	}
	return nil, ""
}

// split reads a path from its end, since a repository's name may hold the API's own words.
func split(segments []string) (repo repository, kind, ref string) {
	for _, words := range [][]string{{"blobs", "uploads", "*"}, {"blobs", "upload", "*"}, {"blobs", "uploads"}, {"*", "*"}} {
		at := len(segments) - len(words)
		if at < 1 || words[0] != "*" && (segments[at] != words[0] || segments[at+1] != words[1]) {
			continue
		}
		repo, kind, ref = repository(strings.Join(segments[:at], "/")), segments[at], segments[len(segments)-1]
		if words[0] == "*" && (kind == "manifests" || kind == "blobs" || kind == "tags" || kind == "referrers") {
			return repo, kind, ref
		} else if words[0] != "*" && len(words) == 2 {
			return repo, "uploads", ""
		} else if words[0] != "*" {
			return repo, "uploads", ref
		}
	}
	return "", "", ""
}

// Refuse returns the API's list of errors.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	code := "DENIED"
	if why.Status != http.StatusForbidden {
		code = "UNAVAILABLE"
	}
	h.Set("Content-Type", "application/json")
	h.Set("Docker-Distribution-Api-Version", "registry/2.0")
	body, _ := json.Marshal(map[string][]map[string]string{"errors": {{"code": code, "message": why.Message}}})
	return why.Status, body
}
