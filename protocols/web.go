package protocols

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Request is an HTTP request as the guest sent it. It never holds a real secret.
type Request struct {
	To     Endpoint
	Method string
	// Path and Query are byte for byte as on the wire, without the "?".
	Path, Query string
	Header      http.Header
	// Body is as much of the body's start as has been read.
	Body []byte
}

// Upgrade returns the protocol that the request asks to switch to, in lower case, or "".
// An offer of h2c does not count: it is never passed on, and clients carry on without it.
func (r *Request) Upgrade() string {
	upgrade := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	if upgrade == "h2c" || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return ""
	}
	return upgrade
}

// methods has the usual effect of each method that a rule may list. The effect of the rarer ones depends
// too much on the server to be stated.
var methods = map[string]Effect{
	"GET": Read, "HEAD": Read, "OPTIONS": Read,
	"POST": Write, "PUT": Write, "PATCH": Write,
	"DELETE":  Destructive,
	"CONNECT": Unknown, "TRACE": Unknown, "QUERY": Unknown, "PURGE": Unknown, "LIST": Unknown,
	"PROPFIND": Unknown, "PROPPATCH": Unknown, "MKCOL": Unknown, "COPY": Unknown, "MOVE": Unknown,
	"LOCK": Unknown, "UNLOCK": Unknown, "REPORT": Unknown, "SEARCH": Unknown,
}

// WebVerbs returns the verbs of the web protocol, sorted.
func WebVerbs() []string { return slices.Sorted(maps.Keys(methods)) }

// Web returns the web view of a request: its method and path. Where servers differ in what they would
// take those to be, there is an action for each reading, the plain one first.
func Web(r *Request) []Action {
	verbs := []string{strings.ToUpper(r.Method)}
	for _, v := range overrides(r) {
		if v = strings.ToUpper(strings.TrimSpace(v)); v == "" {
			continue
		}
		if _, known := methods[v]; !known {
			v = ""
		}
		if !slices.Contains(verbs, v) {
			verbs = append(verbs, v)
		}
	}
	var actions []Action
	for _, a := range readPath(r.Path) {
		for _, verb := range verbs {
			a.Protocol, a.Verb, a.Effect, a.Unusual = "web", verb, methods[verb], false
			switch upgrade := r.Upgrade(); {
			case upgrade == "websocket" && verb == "GET":
				a.Effect, a.Unusual = Write, true
			case upgrade != "":
				a.Effect, a.Unusual = Unknown, true
			}
			actions = append(actions, a)
		}
	}
	return actions
}
