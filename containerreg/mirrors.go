package containerreg

import (
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// wellKnownRegistries are the ones that any guest may name to a mirror. A third party cannot read their logs.
var wellKnownRegistries = []string{
	"docker.io", "registry-1.docker.io", "index.docker.io", "ghcr.io", "quay.io", "registry.gitlab.com", "gcr.io", "registry.k8s.io",
	"k8s.gcr.io", "public.ecr.aws", "mcr.microsoft.com", "nvcr.io", "cgr.dev", "docker.elastic.co", "registry.access.redhat.com",
	"registry.redhat.io",
}

// mirrorFetchActions returns an action for each registry that a request names in ns=, unless that registry is trusted.
// containerd tells a mirror in this way where an image comes from, and some mirrors then send the path to any such host.
func (d Decoder) mirrorFetchActions(r *protocols.Request, actions []protocols.Action) (fetches []protocols.Action) {
	query, _ := r.Params() // the request has been decoded
	for _, upstream := range query["ns"] {
		if upstream == "" || slices.Contains(wellKnownRegistries, strings.ToLower(upstream)) {
			continue
		}
		to, err := protocols.ParseEndpoint(upstream, 443)
		if err == nil && d.Allows != nil && d.Allows(to, slices.Concat(actions, protocols.Web(r))) {
			continue
		}
		note := fmt.Sprintf("a mirror may send this path to %q, which is not well known and is allowed by no rule", upstream)
		fetches = append(fetches, protocols.Action{Protocol: Name, Verb: "fetch", Resource: upstream, Effect: verbs["fetch"], Note: note})
	}
	return fetches
}
