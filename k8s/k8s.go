// Package k8s decodes requests to a Kubernetes API server. It derives verb, resource, namespace and name as
// the server does, and reads a body where the server would act on it.
package k8s

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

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

// verbNames returns the API's verbs, with one of their own for the subresources that open a stream.
func verbNames(string) []string {
	return []string{
		"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
		"exec", "attach", "portforward", "proxy", "impersonate",
	}
}

// Recognise claims every request.
func (d Decoder) Recognise(r *protocols.Request) protocols.Claim {
	if t, err := d.target(r); err == nil && t.resource != "" && t.changes() {
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Recognised: true}
}

// Decode returns what a request does, and an action more for each identity that it assumes.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	t, err := d.target(r)
	var actions []protocols.Action
	switch {
	case err != nil:
		actions = []protocols.Action{protocols.Unclassified(Name, r.Path, err.Error())}
	case t.resource == "":
		actions = []protocols.Action{t.nonResource(r)}
	default:
		actions = t.actions(r)
	}
	return protocols.InProtocol(Name, append(actions, impersonations(r.Header)...))
}

func (d Decoder) target(r *protocols.Request) (*target, error) {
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
	parts, err := segments(path, d.Prefixes[r.To.Canonical()])
	if err != nil {
		return nil, err
	}
	return parseTarget(r.Method, parts, query)
}

// impersonations returns an action for each identity in the headers, named as the server authorises it.
func impersonations(h http.Header) []protocols.Action {
	var resources []string
	for name, values := range h {
		if kind, ok := strings.CutPrefix(protocols.HeaderName(name), "impersonate-"); ok {
			for _, value := range values {
				resources = append(resources, identity(kind, value))
			}
		}
	}
	slices.Sort(resources)
	var actions []protocols.Action
	for _, resource := range slices.Compact(resources) {
		actions = append(actions, protocols.Action{
			Verb: "impersonate", Resource: resource, Note: "acting as someone else needs a rule that lists impersonate",
			VerbHints: protocols.VerbHints{MustBeListed: true},
		})
	}
	return actions
}

// identity returns the resource that the header Impersonate-KIND names.
func identity(kind, value string) string {
	account, isAccount := strings.CutPrefix(value, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	switch {
	case kind == "user" && isAccount && name != "" && !strings.ContainsAny(account, "/*") && !strings.Contains(name, ":"):
		return fmt.Sprintf("%s/serviceaccounts/%s", namespace, name)
	case kind == "user", kind == "group":
		return fmt.Sprintf("_/%ss/%s", kind, value)
	case kind == "uid":
		return "_/uids.authentication.k8s.io/" + value
	}
	return fmt.Sprintf("_/userextras.authentication.k8s.io/%s/%s", value, strings.TrimPrefix(kind, "extra-"))
}

// Refuse returns a Status. Clients read it as JSON even where they asked for protobuf.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	reason := metav1.StatusReasonForbidden
	if why.IsFault() {
		reason = metav1.StatusReasonServiceUnavailable
	}
	return protocols.RefuseInJSON(why, h, metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Message: why.Message, Reason: reason, Code: int32(why.Status),
	})
}
