package protocols

import (
	"net/http"
	"slices"
	"strings"
)

// AsksForRegistryToken reports whether a request has the form of one to a container registry's token service.
// The decoder calls such a request a read, and the swap replaces its answer, so the two must agree on it.
func AsksForRegistryToken(r *Request) bool {
	segments, plain := Segments(r.Path)
	n := len(segments)
	if !plain || n == 0 || segments[n-1] != "token" && segments[n-1] != "auth" || r.Overridden() {
		return false
	}
	inAPI := segments[0] == "v2" && n > 3 && slices.ContainsFunc(segments[n-3:n-1], func(s string) bool { return s == "manifests" || s == "blobs" })
	isUsual := slices.Contains([]string{"token", "auth", "v2/token", "v2/auth", "jwt/auth", "service/token", "oauth2/token"}, strings.Join(segments, "/"))
	switch r.Method {
	case http.MethodGet:
		return !inAPI && (isUsual || strings.Contains("&"+r.Query, "&service="))
	case http.MethodPost:
		return isUsual
	}
	return false
}
