// Package k8s decodes requests to a Kubernetes API server. It derives verb, resource, namespace and name as
// the server does, and reads a body where the server would act on it.
package k8s

import (
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"verbot/protocols"
)

// Name is the name that rules and actions use.
const Name = "k8s"

// A Decoder is a protocols.HTTPDecoder and a protocols.Screener. Its zero value is ready for use.
type Decoder struct {
	// Prefixes has the paths at which the clusters of an endpoint, in canonical form, are known to be served.
	// At other endpoints, the API starts at the first segment that looks like its root.
	Prefixes map[protocols.Endpoint][]string
}

// verbNames returns the API's verbs. Each subresource that opens a stream counts as a verb too.
func verbNames(string) []string {
	return []string{
		"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
		"exec", "attach", "portforward", "proxy", "impersonate",
	}
}

// Recognise claims every request.
func (d Decoder) Recognise(r *protocols.Request) protocols.Claim {
	t, err := d.requestInfo(r)
	if err == nil && t.resource != "" && t.isMutating() {
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Recognised: true}
}

// Decode returns the request's actions, plus one for each identity that it impersonates.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	t, err := d.requestInfo(r)
	var actions []protocols.Action
	switch {
	case err != nil:
		actions = []protocols.Action{protocols.Unclassified(Name, r.Path, err.Error())}
	case t.resource == "":
		actions = []protocols.Action{t.nonResourceAction(r)}
	default:
		actions = t.resourceActions(r)
	}
	return protocols.InProtocol(Name, append(actions, impersonationActions(r.Header)...))
}

func (d Decoder) requestInfo(r *protocols.Request) (*requestInfo, error) {
	path, err := url.PathUnescape(r.Path)
	if err != nil {
		return nil, protocols.ErrPath
	}
	query, err := r.Params()
	if err != nil {
		return nil, err
	}
	if r.Overridden() {
		return nil, protocols.ErrMethod
	}
	parts, err := apiSegments(path, d.Prefixes[r.To.Canonical()])
	if err != nil {
		return nil, err
	}
	return parseRequestInfo(r.Method, parts, query)
}

// Refuse returns a Status. Clients read it as JSON even where they asked for protobuf.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	reason := metav1.StatusReasonForbidden
	if why.IsUpstreamError() {
		reason = metav1.StatusReasonServiceUnavailable
	}
	return protocols.RefuseInJSON(why, h, metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Message: why.Message, Reason: reason, Code: int32(why.Status),
	})
}
