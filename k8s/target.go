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

// A target is what a method and URL address. It follows RequestInfoFactory of k8s.io/apiserver, which is too
// heavy to link; a test compares the two.
type target struct {
	verb string
	// resource is empty for a path outside the resources, such as /version.
	group, resource, namespace, name, subresource string
	// collection says that the path has no name, though a selector or the body may give one.
	collection bool
	// path is the segments from the API's root on.
	path  []string
	query url.Values
	// ignoresDryRun has the request judged as a server would take it that knows no dry run.
	ignoresDryRun bool
}

// segments returns a decoded path's segments from the API's root on.
func segments(path string, prefixes []string) ([]string, error) {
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
		root := findRoot(parts)
		if slices.ContainsFunc(parts[:root], isDoubtful) {
			return nil, protocols.ErrPath
		}
		parts = parts[root:]
	}
	return parts, nil
}

// isDoubtful reports whether a segment could be split or dropped on the way. No name holds these characters.
func isDoubtful(part string) bool { return part == "" || strings.ContainsAny(part, `%\`) }

// findRoot returns where the API starts behind a prefix that is not known, such as Rancher's /k8s/clusters/ID.
func findRoot(parts []string) int {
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

func parseTarget(method string, parts []string, query url.Values) (*target, error) {
	t := &target{verb: verbsByMethod[method], path: parts, query: query}
	rest := parts
	switch {
	case len(parts) >= 3 && parts[0] == "api":
		rest = parts[2:]
	case len(parts) >= 4 && parts[0] == "apis":
		t.group, rest = parts[1], parts[3:]
	case len(parts) > 1 && slices.ContainsFunc(parts, isDoubtful):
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
	named := min(len(rest), 3) // what follows a subresource is its own affair
	if t.verb == "proxy" {
		named = min(named, 2)
	}
	if slices.ContainsFunc(parts[:len(parts)-len(rest)+named], isDoubtful) {
		return nil, protocols.ErrPath
	}
	var names [3]string
	copy(names[:], rest[:named])
	t.resource, t.name, t.subresource = names[0], names[1], names[2]
	t.collection = t.name == ""
	switch {
	case slices.Contains(streams, t.subresource):
		t.verb = t.subresource
	case t.collection && t.verb == "get":
		t.verb, t.name = listVerb(query), selectedName(query)
	case t.collection && t.verb == "delete":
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

// kind returns the resource with its group, as in "deployments.apps".
func (t *target) kind() string {
	if t.group == "" {
		return t.resource
	}
	return t.resource + "." + t.group
}

// changes reports whether the verb is one that writes an object.
func (t *target) changes() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, t.verb)
}
