package registryauth

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"verbot/protocols"
)

// The paths of token services. The user's login goes there, so no pattern may reach into a server's other APIs.
var (
	usualTokenPaths = []string{"token", "auth", "v2/token", "v2/auth", "jwt/auth", "service/token", "oauth2/token"}
	// These count only in a GET that names a service or a scope.
	otherTokenPaths = []string{
		"proxy_auth", "auth/token", "oauth/token", "openshift/token", "v2/registry/auth", "*/docker/token", "*/v2/token", "*/jwt/auth",
		"api/docker/*/v2/token", "artifactory/api/docker/*/v2/token", "repository/*/v2/token",
		"realms/*/protocol/*docker-v2/auth", "auth/realms/*/protocol/*docker-v2/auth",
	}
)

// AnyTag is the header by which verbot asks its own policy whether some tag of a repository may be deleted.
// No request on the wire can have it, since its name holds a space.
const AnyTag = "Any Tag"

// IsTokenRequest reports whether a request has the form of one to a container registry's token service.
// The decoder calls such a request a read, and the swap replaces its response, so the two must agree on it.
func IsTokenRequest(r *protocols.Request) bool {
	segments, plain := protocols.Segments(r.Path)
	if !plain || r.Overridden() || r.Method != http.MethodGet && r.Method != http.MethodPost {
		return false
	}
	whole, query := strings.Join(segments, "/"), "&"+r.Query
	if slices.Contains(usualTokenPaths, whole) {
		return true
	}
	return r.Method == http.MethodGet && (strings.Contains(query, "&service=") || strings.Contains(query, "&scope=")) &&
		slices.ContainsFunc(otherTokenPaths, func(pattern string) bool {
			matches, _ := path.Match(pattern, whole) // the patterns are valid
			return matches
		})
}
