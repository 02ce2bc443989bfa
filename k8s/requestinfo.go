package k8s

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"verbot/protocols"
)

// A requestInfo is the verb and the object that a method and URL stand for. It follows RequestInfoFactory of k8s.io/apiserver,
// which is too heavy to link; a test compares the two.
type requestInfo struct {
	verb string
	// resource is empty for a path outside the resources, such as /version.
	group, resource, namespace, name, subresource string
	// isCollection is set if the path has no object name, though a selector or the body may supply one.
	isCollection bool
	// path is the segments from the API's root on.
	path  []string
	query url.Values
	// ignoresDryRun classifies the request as it would be run by a server that does not support dry runs.
	ignoresDryRun bool
}

// apiSegments returns a decoded path's segments from the API's root on.
func apiSegments(path string, prefixes []string) ([]string, error) {
	longest := ""
	for _, prefix := range prefixes {
		if len(prefix) > len(longest) && strings.HasPrefix(path+"/", prefix+"/") {
			longest = prefix
		}
	}
	if prefixes != nil && longest == "" && !slices.Contains(prefixes, "") {
		return nil, errors.New("its path is outside the clusters of this host")
	}
	path = path[len(longest):]
	// A gateway in front of the server may resolve these.
	if protocols.HasDotSegment(path) || strings.ContainsFunc(path, unicode.IsControl) {
		return nil, protocols.ErrPath
	}
	parts := protocols.SplitPath(path)
	if prefixes == nil {
		root := findAPIRoot(parts)
		if slices.ContainsFunc(parts[:root], isAmbiguousSegment) {
			return nil, protocols.ErrPath
		}
		parts = parts[root:]
	}
	return parts, nil
}

// isAmbiguousSegment reports whether a segment could be split or dropped on the way. No name holds these characters.
func isAmbiguousSegment(part string) bool { return part == "" || strings.ContainsAny(part, `%\`) }

// findAPIRoot returns where the API starts behind a prefix that is not known, such as Rancher's /k8s/clusters/ID.
func findAPIRoot(parts []string) int {
	for i, part := range parts {
		next := ""
		if i+1 < len(parts) {
			next = parts[i+1]
		}
		switch {
		case part == "apis", part == "api" && (next == "" || next == "v1"), part == "openapi" && (next == "v2" || next == "v3"):
			return i
		case next == "" && (part == "version" || slices.Contains(healthPaths, part)):
			return i
		}
	}
	return 0
}

var verbsByMethod = map[string]string{
	http.MethodGet: "get", http.MethodHead: "get", http.MethodPost: "create", http.MethodPut: "update",
	http.MethodPatch: "patch", http.MethodDelete: "delete",
}

func parseRequestInfo(method string, parts []string, query url.Values) (*requestInfo, error) {
	t := &requestInfo{verb: verbsByMethod[method], path: parts, query: query}
	rest := parts
	switch {
	case len(parts) >= 3 && parts[0] == "api":
		rest = parts[2:]
	case len(parts) >= 4 && parts[0] == "apis":
		t.group, rest = parts[1], parts[3:]
	case len(parts) > 1 && slices.ContainsFunc(parts, isAmbiguousSegment):
		return nil, protocols.ErrPath
	default:
		return t, nil
	}
	if len(rest) > 1 && (rest[0] == "watch" || rest[0] == "proxy") { // the legacy paths
		if rest[0] == "watch" && t.verb != "get" {
			return nil, errors.New("only GET can watch")
		}
		t.verb, rest = rest[0], rest[1:]
	}
	if len(rest) > 1 && rest[0] == "namespaces" {
		t.namespace = rest[1]
		if len(rest) > 2 && rest[2] != "status" && rest[2] != "finalize" {
			rest = rest[2:]
		}
	}
	nameCount := min(len(rest), 3) // only the subresource's handler reads the rest
	if t.verb == "proxy" {
		nameCount = min(nameCount, 2)
	}
	if slices.ContainsFunc(parts[:len(parts)-len(rest)+nameCount], isAmbiguousSegment) {
		return nil, protocols.ErrPath
	}
	var names [3]string
	copy(names[:], rest[:nameCount])
	t.resource = names[0]
	t.name = names[1]
	t.subresource = names[2]
	t.isCollection = t.name == ""
	switch {
	case slices.Contains(streamSubresources, t.subresource):
		t.verb = t.subresource
	case t.isCollection && t.verb == "get":
		t.verb = listVerb(query)
		t.name = selectedName(query)
	case t.isCollection && t.verb == "delete":
		t.verb = "deletecollection"
	}
	return t, nil
}

func listVerb(query url.Values) string {
	values, watch := query["watch"], false
	if runtime.Convert_Slice_string_To_bool(&values, &watch, nil) == nil && watch {
		return "watch"
	}
	return "list"
}

// selectedName returns the one name that a list is narrowed to, or "".
func selectedName(query url.Values) string {
	selector, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return ""
	}
	name, ok := selector.RequiresExactMatch("metadata.name")
	if ok && len(content.IsPathSegmentName(name)) == 0 {
		return name
	}
	return ""
}

// groupResource returns the resource with its group, as in "deployments.apps".
func (t *requestInfo) groupResource() string {
	if t.group == "" {
		return t.resource
	}
	return t.resource + "." + t.group
}

// isMutating reports whether the verb writes an object.
func (t *requestInfo) isMutating() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, t.verb)
}
