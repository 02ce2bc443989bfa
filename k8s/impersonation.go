package k8s

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// impersonationActions returns an action for each identity in the headers, named as the server authorises it.
func impersonationActions(h http.Header) []protocols.Action {
	var resources []string
	for name, values := range h {
		if kind, ok := strings.CutPrefix(protocols.HeaderName(name), "impersonate-"); ok {
			for _, value := range values {
				resources = append(resources, impersonatedResource(kind, value))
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

// impersonatedResource returns the resource that the header Impersonate-KIND names.
func impersonatedResource(kind, value string) string {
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
