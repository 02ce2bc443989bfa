// Package k8s decodes requests to a Kubernetes API server. It derives verb, resource, namespace and name as
// the server does, and reads a body where the server would act on it.
package k8s

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"verbot/internal/protocols"
)

// Protocol is the name that rules and actions use.
const Protocol = "k8s"

// A Decoder is a protocols.Decoder. Its zero value is ready for use.
type Decoder struct {
	// Prefixes has the paths at which the clusters of an endpoint, in canonical form, are known to be served.
	// At other endpoints, the API starts at the first segment that looks like its root.
	Prefixes map[protocols.Endpoint][]string
}

// Verbs returns the API's verbs, with one of their own for the subresources that open a stream.
func (Decoder) Verbs(string) []string {
	return []string{
		"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
		"exec", "attach", "portforward", "proxy", "impersonate",
	}
}

// Recognise claims every request.
func (d Decoder) Recognise(r *protocols.Request) protocols.Claim {
	if t, err := d.target(r); err == nil && t.resource != "" && t.changes() {
		return protocols.Claim{Mine: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Mine: true}
}

// Decode returns what a request does, and an action more for each identity that it assumes.
func (d Decoder) Decode(r *protocols.Request) []protocols.Action {
	t, err := d.target(r)
	var actions []protocols.Action
	switch {
	case err != nil:
		actions = []protocols.Action{{Resource: r.Path, Anywhere: true, Note: err.Error()}}
	case t.resource == "":
		actions = []protocols.Action{t.nonResource(r)}
	default:
		actions = t.actions(r)
	}
	actions = append(actions, impersonations(r.Header)...)
	for i := range actions {
		actions[i].Protocol = Protocol
	}
	return actions
}

func (d Decoder) target(r *protocols.Request) (*target, error) {
	path, err := url.PathUnescape(r.Path)
	if err != nil {
		return nil, errors.New("its path is not valid")
	}
	query, err := url.ParseQuery(r.Query)
	switch {
	case err != nil:
		return nil, errors.New("servers differ in how they read its query")
	case r.Overridden():
		return nil, errors.New("it names a second method")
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
		kind, ok := strings.CutPrefix(strings.ToLower(strings.ReplaceAll(name, "_", "-")), "impersonate-")
		if !ok {
			continue
		}
		for _, v := range values {
			account, isAccount := strings.CutPrefix(v, "system:serviceaccount:")
			switch namespace, name, _ := strings.Cut(account, ":"); {
			case kind == "user" && isAccount && name != "" && !strings.ContainsAny(account, "/*") && !strings.Contains(name, ":"):
				resources = append(resources, fmt.Sprintf("%s/serviceaccounts/%s", namespace, name))
			case kind == "user", kind == "group":
				resources = append(resources, fmt.Sprintf("_/%ss/%s", kind, v))
			case kind == "uid":
				resources = append(resources, "_/uids.authentication.k8s.io/"+v)
			default:
				resources = append(resources, fmt.Sprintf("_/userextras.authentication.k8s.io/%s/%s", v, strings.TrimPrefix(kind, "extra-")))
			}
		}
	}
	slices.Sort(resources)
	var actions []protocols.Action
	for _, resource := range slices.Compact(resources) {
		actions = append(actions, protocols.Action{
			Verb: "impersonate", Resource: resource, Explicit: true, Note: "acting as someone else needs a rule that lists impersonate",
		})
	}
	return actions
}

// Refuse returns a Status. Clients read it as JSON even where they asked for protobuf.
func (Decoder) Refuse(_ *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	reason := metav1.StatusReasonForbidden
	if why.Status != http.StatusForbidden {
		reason = metav1.StatusReasonServiceUnavailable
	}
	h.Set("Content-Type", "application/json")
	body, _ := json.Marshal(metav1.Status{ // it holds only strings and a number
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Message: why.Message, Reason: reason, Code: int32(why.Status),
	})
	return why.Status, body
}
