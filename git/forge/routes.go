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
	// notes has its format in its first lines.
	//
	//go:embed notes.txt
	notes string
)

// A flavour is one forge's REST API.
type flavour string

const (
	github flavour = "github"
	gitlab flavour = "gitlab"
	gitea  flavour = "gitea"
)

// A route is an operation of a REST API.
type route struct {
	methods, pattern []string
	// verb is empty where the method's own stands for it.
	verb  string
	marks []string
}

func (r *route) has(mark string) bool { return slices.Contains(r.marks, mark) }

type catalog struct {
	routes             map[flavour][]*route
	queries, mutations []string
}

var apis = sync.OnceValue(func() *catalog {
	c := &catalog{routes: map[flavour][]*route{}}
	for f := range protocols.Rows(githubTable) {
		switch f[0] {
		case "query":
			c.queries = append(c.queries, f[1])
		case "mutation":
			c.mutations = append(c.mutations, f[1])
		default:
			c.routes[github] = append(c.routes[github], &route{methods: f[:1], pattern: split(f[1]), verb: f[2]})
		}
	}
	// GitHub's most literal route goes first.
	slices.SortStableFunc(c.routes[github], func(a, b *route) int { return b.literals() - a.literals() })
	var under flavour
	for f := range protocols.Rows(notes) {
		switch {
		case len(f) == 1:
			under = flavour(f[0])
		case under == github:
			for _, r := range c.routes[github] {
				if is, _ := path.Match(f[0], r.verb); is {
					r.marks = append(r.marks, f[1:]...)
				}
			}
		default:
			c.routes[under] = append(c.routes[under], &route{
				methods: strings.Split(f[0], ","), pattern: split(f[1]), verb: strings.Trim(f[2], "-"), marks: f[3:],
			})
		}
	}
	return c
})

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// literals scores how much of a path the route spells out.
func (r *route) literals() (n int) {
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

// find returns the route of a request, or nil, and what its "**" stands for.
func (f flavour) find(method string, segments []string) (*route, string) {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for _, r := range apis().routes[f] {
		if slices.Contains(r.methods, method) {
			if spanned, ok := match(r.pattern, segments); ok {
				return r, strings.Join(spanned, "/")
			}
		}
	}
	return nil, ""
}

// match reports whether a path fits a pattern of the tables, and returns what its "**" stands for.
func match(pattern, segments []string) (spanned []string, ok bool) {
	for i, want := range pattern {
		if want == "**" || want == "..." {
			return matchSpan(want, pattern[i+1:], segments)
		}
		if !protocols.StartsWith(segments, want) {
			return nil, false
		}
		segments = segments[1:]
	}
	return nil, len(segments) == 0
}

// matchSpan gives a wildcard as many segments as leave a match for the rest: "**" one or more, and "..." any number.
func matchSpan(wildcard string, rest, segments []string) (spanned []string, ok bool) {
	for n := len(segments); n >= 0; n-- {
		switch later, ok := match(rest, segments[n:]); {
		case ok && wildcard == "...":
			return later, true
		case ok && n > 0:
			return segments[:n], true
		}
	}
	return nil, false
}

// byMethod has the verb and the effect of a request that no route says more of.
var byMethod = map[string]protocols.Action{
	http.MethodGet: {Verb: "get", Effect: protocols.Read}, http.MethodHead: {Verb: "get", Effect: protocols.Read},
	http.MethodPost: {Verb: "create", Effect: protocols.Write},
	http.MethodPut:  {Verb: "update", Effect: protocols.Write}, http.MethodPatch: {Verb: "update", Effect: protocols.Write},
	http.MethodDelete: {Verb: "delete", Effect: protocols.Destructive},
}
