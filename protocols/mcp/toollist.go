package mcp

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// A responseFilter reads the server's response to one request, to pin and filter the tools that it lists.
type responseFilter struct {
	*Decoder
	ctx      context.Context
	r        *protocols.Request
	target   serverTarget
	upstream protocols.Upstream
	// isToolList reports whether an id is that of a tools/list request. No other response is pinned, since a guest may have
	// chosen its content.
	isToolList func(id string) bool
}

// Screen filters the responses that may hold a list of tools. It pins the tools, and hides the ones that the policy denies.
func (d *Decoder) Screen(ctx context.Context, r *protocols.Request, upstream protocols.Upstream) (*protocols.Filter, error) {
	a := &responseFilter{Decoder: d, ctx: ctx, r: r, upstream: upstream}
	a.target, _ = d.findTarget(r)
	opensSession := false
	if r.Method == http.MethodGet {
		a.isToolList = func(id string) bool { return d.Sessions.isToolList(a.target, id) }
	} else {
		messages, _ := readMessages(r) // what cannot be read pins nothing
		lists := map[string]bool{}
		for _, m := range messages {
			if m.id != "" && !m.isResponse {
				_, again := lists[m.id]
				lists[m.id] = m.method == listTools && !again
				d.Sessions.recordRequest(a.target, m.id, lists[m.id])
			}
			opensSession = opensSession || m.method == "initialize"
			if m.method == listTools {
				a.isToolList = func(id string) bool { return lists[id] }
			}
		}
	}
	if a.isToolList == nil && !opensSession {
		return nil, nil
	}
	return &protocols.Filter{
		Request: func(h http.Header) { delete(h, "Range") },
		Stream: func(h http.Header) func(io.Reader) io.Reader {
			if id := h.Get("Mcp-Session-Id"); opensSession && id != "" {
				d.Sessions.recordOpened(r.To, a.target, id)
			}
			if a.isToolList == nil || protocols.MediaType(h) != eventStream {
				return nil
			}
			return func(body io.Reader) io.Reader { return newEventFilter(ctx, body, a.filterEvent) }
		},
		Response: func(http.Header) func([]byte) ([]byte, error) {
			if a.isToolList == nil || r.Method == http.MethodGet {
				return nil
			}
			return func(body []byte) ([]byte, error) { return a.filterToolLists(body), nil }
		},
	}, nil
}

func (a *responseFilter) filterEvent(e event) []byte {
	if e.name == "endpoint" && e.first && a.r.Method == http.MethodGet {
		a.recordEndpoint(strings.TrimSpace(string(e.data)))
	}
	return a.filterToolLists(e.data)
}

// recordEndpoint records the URL to which a stream of the SSE transport tells its client to post messages.
func (a *responseFilter) recordEndpoint(reference string) {
	base, err := url.Parse("https://" + a.r.To.String() + a.r.Path)
	if err != nil {
		return
	}
	u, err := base.Parse(reference)
	if err != nil {
		return
	}
	// A stream may not claim a URL on another host, or one of a server that has its own pins and rules.
	to, err := protocols.EndpointOf(u)
	path := u.EscapedPath()
	if err == nil && to.Canonical() == a.r.To.Canonical() && (trimSlash(path) == trimSlash(a.r.Path) || !a.isKnownServer(to, path)) {
		a.target.session = u.RequestURI()
		context.AfterFunc(a.ctx, a.Sessions.bindEndpoint(endpointKey(to, path, u.RawQuery), a.target))
	}
}

// filterToolLists returns a message or a batch without the tools that the policy denies. All other bytes stay as they are.
func (a *responseFilter) filterToolLists(text []byte) []byte {
	body, err := protocols.ParseJSON(text)
	if err != nil {
		return text // nothing is pinned from it, so its tools stay unknown
	}
	var out []byte
	done := 0
	for item := range body.Batch() {
		result := item.Get("result")
		list := result.Get("tools")
		if !list.IsArray() || result.Get("content") != nil {
			continue
		}
		if a.Pins != nil && a.isToolList(idKey(item.Get("id"))) {
			a.pin(list)
		}
		if shown, hides := a.allowedTools(list); hides {
			start := done + offsetIn(text[done:], list)
			out = append(out, text[done:start]...)
			out = append(out, shown...)
			done = start + len(list)
		}
	}
	if out == nil {
		return text
	}
	return append(out, text[done:]...)
}

// offsetIn returns the index at which value starts in document, of which it must be a subslice.
func offsetIn(document, value []byte) int {
	for i := range document {
		if &document[i] == &value[0] {
			return i
		}
	}
	panic("mcp: a value is not part of its document")
}

func (a *responseFilter) pin(list protocols.JSON) {
	var tools []Tool
	for tool := range list.Items() {
		tools = append(tools, Tool{tool.Get("name").Text(), hintsOf(tool)})
	}
	a.Pins.RecordTools(a.target.server, slices.DeleteFunc(tools, func(t Tool) bool { return !isUnambiguousName(t.Name) }))
}

func (a *responseFilter) allowedTools(list protocols.JSON) (shown []byte, hides bool) {
	var kept []protocols.JSON
	for tool := range list.Items() {
		if a.upstream.Denies([]protocols.Action{a.toolCallAction(a.target, tool.Get("name").Text())}) {
			hides = true
		} else {
			kept = append(kept, tool)
		}
	}
	return protocols.Array(kept), hides
}
