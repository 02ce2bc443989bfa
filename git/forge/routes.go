package forge

import (
	_ "embed"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

var (
	//go:embed github.txt
	githubTable string
	// annotationTable says what each route does. Its first lines describe the format.
	//
	//go:embed notes.txt
	annotationTable string
)

// An apiFlavour is one forge's REST API.
type apiFlavour string

const (
	github apiFlavour = "github"
	gitlab apiFlavour = "gitlab"
	gitea  apiFlavour = "gitea"
)

// A route is an operation of a REST API.
type route struct {
	methods, pattern []string
	// verb is empty if the method's default verb applies.
	verb        string
	annotations []string
}

func (r *route) hasAnnotation(annotation string) bool {
	return slices.Contains(r.annotations, annotation)
}

type catalog struct {
	routes             map[apiFlavour][]*route
	queries, mutations []string
}

var loadCatalog = sync.OnceValue(func() *catalog {
	c := &catalog{routes: map[apiFlavour][]*route{}}
	for f := range protocols.Rows(githubTable) {
		switch f[0] {
		case "query":
			c.queries = append(c.queries, f[1])
		case "mutation":
			c.mutations = append(c.mutations, f[1])
		default:
			c.routes[github] = append(c.routes[github], &route{methods: f[:1], pattern: splitPath(f[1]), verb: f[2]})
		}
	}
	// GitHub's most literal route goes first.
	slices.SortStableFunc(c.routes[github], func(a, b *route) int { return b.specificity() - a.specificity() })
	c.addAnnotations()
	return c
})

// addAnnotations reads notes.txt, which annotates GitHub's routes and lists those of the other forges.
func (c *catalog) addAnnotations() {
	var section apiFlavour
	for f := range protocols.Rows(annotationTable) {
		switch {
		case len(f) == 1:
			section = apiFlavour(f[0])
		case section == github:
			for _, r := range c.routes[github] {
				if ok, _ := path.Match(f[0], r.verb); ok {
					r.annotations = append(r.annotations, f[1:]...)
				}
			}
		default:
			c.routes[section] = append(c.routes[section], &route{
				methods: strings.Split(f[0], ","), pattern: splitPath(f[1]), verb: strings.Trim(f[2], "-"), annotations: f[3:],
			})
		}
	}
}

func splitPath(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// specificity scores how much of a path the route spells out.
func (r *route) specificity() (n int) {
	for _, segment := range r.pattern {
		switch segment {
		case "**":
		case "*":
			n++
		default:
			n += 2
		}
	}
	return n
}

// findRoute returns the route of a request, or nil, and what its "**" stands for.
func (f apiFlavour) findRoute(method string, segments []string) (*route, string) {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for _, r := range loadCatalog().routes[f] {
		if slices.Contains(r.methods, method) {
			if wildcardValue, ok := matchPath(r.pattern, segments); ok {
				return r, strings.Join(wildcardValue, "/")
			}
		}
	}
	return nil, ""
}

// matchPath reports whether a path fits a pattern of the tables, and returns what its "**" stands for.
func matchPath(pattern, segments []string) (wildcardValue []string, ok bool) {
	for i, want := range pattern {
		if want == "**" || want == "..." {
			return matchWildcard(want, pattern[i+1:], segments)
		}
		if !protocols.StartsWith(segments, want) {
			return nil, false
		}
		segments = segments[1:]
	}
	return nil, len(segments) == 0
}

// matchWildcard gives a wildcard as many segments as leave a match for the rest: "**" one or more, and "..." any number.
func matchWildcard(wildcard string, rest, segments []string) (wildcardValue []string, ok bool) {
	for n := len(segments); n >= 0; n-- {
		later, ok := matchPath(rest, segments[n:])
		switch {
		case ok && wildcard == "...":
			return later, true
		case ok && n > 0:
			return segments[:n], true
		}
	}
	return nil, false
}

// defaultActionByMethod has the verb and the effect of a request that no route says more of.
var defaultActionByMethod = map[string]protocols.Action{
	http.MethodGet: {Verb: "get", Effect: protocols.Read}, http.MethodHead: {Verb: "get", Effect: protocols.Read},
	http.MethodPost: {Verb: "create", Effect: protocols.Write},
	http.MethodPut:  {Verb: "update", Effect: protocols.Write}, http.MethodPatch: {Verb: "update", Effect: protocols.Write},
	http.MethodDelete: {Verb: "delete", Effect: protocols.Destructive},
}
