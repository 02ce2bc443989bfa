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

// A Server is where an MCP server is.
type Server struct {
	At protocols.Endpoint
	// Path is as on the wire.
	Path  string
	Query url.Values
	// Program tells apart the servers that different policies put at one address.
	Program string
}

func (s Server) isAt(to protocols.Endpoint, path string) bool {
	return s.At.Canonical() == to.Canonical() && bare(s.Path) == bare(path)
}

// bare takes the slash off a path's end. Many servers redirect from the one form to the other.
func bare(path string) string { return strings.TrimSuffix(path, "/") }

// Reaches reports whether a request goes to a server's URL, or to where an open stream from that URL has said that messages go.
func (d *Decoder) Reaches(r *protocols.Request, s Server) bool {
	at, _ := d.locate(r)
	query, err := url.ParseQuery(at.query)
	for name, values := range s.Query {
		if err != nil || !slices.Equal(query[name], values) {
			return false
		}
	}
	return s.isAt(r.To, at.path)
}

// A place is the server that a request is for.
type place struct {
	// Action has the resource, and is otherwise unknown.
	protocols.Action
	// path and query are as on the wire. For a message of the SSE transport, they are those of its stream.
	path, query string
	// server is its name among the pins, and session tells its clients apart.
	server, session string
	named           bool
}

// locate finds a request's place, and reports whether an MCP server is known to be there.
func (d *Decoder) locate(r *protocols.Request) (at place, known bool) {
	at, known = d.Sessions.announced(r)
	if known {
		return at, true
	}
	head := *r
	head.Body = nil
	web := protocols.Web(&head)
	at = place{path: r.Path, query: r.Query, server: d.nameOf(r), session: r.Header.Get("Mcp-Session-Id")}
	if mark := d.Sessions.openedElsewhere(r.To, at.session, at.server); mark != "" {
		at.server += "?" + mark // the session may keep the mode that it was opened in
	}
	at.Action = protocols.Action{
		Protocol: Name, Resource: web[0].Resource,
		ResourceHints: protocols.ResourceHints{Aliases: web[0].Aliases},
	}
	at.MayTouchAny = slices.ContainsFunc(web, func(a protocols.Action) bool { return a.MayTouchAny || a.Resource != at.Resource })
	known = d.isKnown(r.To, r.Path)
	at.named = known || d.Named == nil || !at.MayTouchAny && d.Named(r.To, at.Resource)
	return at, known
}

func (d *Decoder) isKnown(to protocols.Endpoint, path string) bool {
	return slices.Contains([]string{"/mcp", "/sse"}, bare(path)) || d.Sessions.opened(to, path) ||
		slices.ContainsFunc(d.Servers, func(s Server) bool { return s.isAt(to, path) })
}

// nameOf names a server among the pins. A query or an X-MCP header may choose a mode in which the same tool only reads,
// so each choice has pins of its own. It may also hold a key, so only its hash is in the name.
func (d *Decoder) nameOf(r *protocols.Request) string {
	name, variant := r.To.Canonical().String()+cmp.Or(bare(r.Path), "/"), r.Query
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

func (at place) method(verb string) protocols.Action {
	a := at.Action
	a.Verb, a.Effect, a.Discovery = verb, methods[verb].effect, methods[verb].handshake && at.named
	return a
}

func (at place) unreadable(note string) []protocols.Action {
	at.Note = note
	return []protocols.Action{at.Action}
}
