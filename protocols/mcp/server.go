package mcp

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Server is the address of an MCP server.
type Server struct {
	Endpoint protocols.Endpoint
	// Path is as on the wire.
	Path  string
	Query url.Values
	// Program tells apart the servers that different policies put at one address.
	Program string
}

func (s Server) isAt(to protocols.Endpoint, path string) bool {
	return s.Endpoint.Canonical() == to.Canonical() && trimSlash(s.Path) == trimSlash(path)
}

// trimSlash takes the slash off a path's end. Many servers redirect from the one form to the other.
func trimSlash(path string) string { return strings.TrimSuffix(path, "/") }

// Reaches reports whether a request goes to a server's URL, or to where an open stream from that URL has said that messages go.
func (d *Decoder) Reaches(r *protocols.Request, s Server) bool {
	target, _ := d.findTarget(r)
	query, err := url.ParseQuery(target.query)
	for name, values := range s.Query {
		if err != nil || !slices.Equal(query[name], values) {
			return false
		}
	}
	return s.isAt(r.To, target.path)
}

// A serverTarget is the server that a request is for.
type serverTarget struct {
	// Action has the resource, and is otherwise unknown.
	protocols.Action
	// path and query are as on the wire. For a message of the SSE transport, they are those of its stream.
	path, query string
	// server is its name in the pin store, and session tells its clients apart.
	server, session string
	isNamedByRule   bool
}

// findTarget returns the server that a request is for, and whether an MCP server is known to be there.
func (d *Decoder) findTarget(r *protocols.Request) (target serverTarget, known bool) {
	target, known = d.Sessions.boundStream(r)
	if known {
		return target, true
	}
	head := *r
	head.Body = nil
	web := protocols.Web(&head)
	target = serverTarget{path: r.Path, query: r.Query, server: d.pinName(r), session: r.Header.Get("Mcp-Session-Id")}
	if opener := d.Sessions.openedElsewhere(r.To, target.session, target.server); opener != "" {
		target.server += "?" + opener // the session may keep the mode that it was opened in
	}
	target.Action = protocols.Action{
		Protocol: Name, Resource: web[0].Resource,
		ResourceHints: protocols.ResourceHints{Aliases: web[0].Aliases},
	}
	target.MayTouchAny = slices.ContainsFunc(web, func(a protocols.Action) bool { return a.MayTouchAny || a.Resource != target.Resource })
	known = d.isKnownServer(r.To, r.Path)
	target.isNamedByRule = known || d.RuleAllowsPath == nil || !target.MayTouchAny && d.RuleAllowsPath(r.To, target.Resource)
	return target, known
}

func (d *Decoder) isKnownServer(to protocols.Endpoint, path string) bool {
	return slices.Contains([]string{"/mcp", "/sse"}, trimSlash(path)) || d.Sessions.wasOpenedAt(to, path) ||
		slices.ContainsFunc(d.Servers, func(s Server) bool { return s.isAt(to, path) })
}

// pinName returns a server's name in the pin store. A query or an X-MCP header may choose a mode in which the same tool only
// reads, so each mode has its own pins. They may also hold a key, so only their hash is in the name.
func (d *Decoder) pinName(r *protocols.Request) string {
	name := r.To.Canonical().String() + cmp.Or(trimSlash(r.Path), "/")
	variant := r.Query
	for _, header := range slices.Sorted(maps.Keys(r.Header)) {
		if strings.HasPrefix(protocols.HeaderName(header), "x-mcp-") {
			variant += fmt.Sprintf("\n%s: %q", header, r.Header[header])
		}
	}
	for _, s := range d.Servers {
		if s.Program != "" && s.isAt(r.To, r.Path) {
			variant += "\n" + s.Program
		}
	}
	if variant == "" {
		return name
	}
	return name + "?" + digestOf(variant).String()
}

func (target serverTarget) methodAction(verb string) protocols.Action {
	a := target.Action
	a.Verb = verb
	a.Effect = methods[verb].effect
	a.Discovery = methods[verb].handshake && target.isNamedByRule
	return a
}

func (target serverTarget) unknownActions(note string) []protocols.Action {
	target.Note = note
	return []protocols.Action{target.Action}
}
