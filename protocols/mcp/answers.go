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

// answers reads what a server sends back to one request.
type answers struct {
	*Decoder
	ctx   context.Context
	r     *protocols.Request
	at    place
	means protocols.Upstream
	// isList reports whether an id is that of a request for tools. No other answer is pinned, since a guest may have chosen its content.
	isList func(id string) bool
}

// Screen watches the answers in which a list of tools may come. It pins the tools, and hides those that the policy denies.
func (d *Decoder) Screen(ctx context.Context, r *protocols.Request, m protocols.Upstream) (*protocols.Filter, error) {
	a := &answers{Decoder: d, ctx: ctx, r: r, means: m}
	a.at, _ = d.locate(r)
	opens := false
	if r.Method == http.MethodGet {
		a.isList = func(id string) bool { return d.Sessions.isList(a.at, id) }
	} else {
		messages, _ := readMessages(r) // what cannot be read pins nothing
		lists := map[string]bool{}
		for _, m := range messages {
			if _, again := lists[m.id]; m.id != "" && !m.isResponse {
				lists[m.id] = m.method == listTools && !again
				d.Sessions.sent(a.at, m.id, lists[m.id])
			}
			opens = opens || m.method == "initialize"
			if m.method == listTools {
				a.isList = func(id string) bool { return lists[id] }
			}
		}
	}
	if a.isList == nil && !opens {
		return nil, nil
	}
	return &protocols.Filter{
		Request: func(h http.Header) { delete(h, "Range") },
		Stream: func(h http.Header) func(io.Reader) io.Reader {
			if id := h.Get("Mcp-Session-Id"); opens && id != "" {
				d.Sessions.open(r.To, a.at, id)
			}
			if a.isList == nil || protocols.MediaType(h) != eventStream {
				return nil
			}
			return func(body io.Reader) io.Reader { return newEventFilter(ctx, body, a.event) }
		},
		Response: func(http.Header) func([]byte) ([]byte, error) {
			if a.isList == nil || r.Method == http.MethodGet {
				return nil
			}
			return func(body []byte) ([]byte, error) { return a.rewrite(body), nil }
		},
	}, nil
}

func (a *answers) event(e event) []byte {
	if e.name == "endpoint" && e.first && a.r.Method == http.MethodGet {
		a.announce(strings.TrimSpace(string(e.data)))
	}
	return a.rewrite(e.data)
}

// announce takes note of where a stream of the SSE transport says that its messages go.
func (a *answers) announce(reference string) {
	base, err := url.Parse("https://" + a.r.To.String() + a.r.Path)
	if err != nil {
		return
	}
	u, err := base.Parse(reference)
	if err != nil {
		return
	}
	// No stream speaks for another host, or for a server that has pins and rules of its own.
	to, err := protocols.EndpointOf(u)
	path := u.EscapedPath()
	if err == nil && to.Canonical() == a.r.To.Canonical() && (bare(path) == bare(a.r.Path) || !a.isKnown(to, path)) {
		a.at.session = u.RequestURI()
		context.AfterFunc(a.ctx, a.Sessions.announce(endpointKey(to, path, u.RawQuery), a.at))
	}
}

// rewrite returns a message or a batch without the tools that the policy denies. All other bytes stay as they are.
func (a *answers) rewrite(text []byte) []byte {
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
		if a.Pins != nil && a.isList(idKey(item.Get("id"))) {
			a.pin(list)
		}
		if shown, hides := a.visible(list); hides {
			start := done + offset(text[done:], list)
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

// offset returns where in a document a value stands that was read from it in place.
func offset(document, value []byte) int {
	for i := range document {
		if &document[i] == &value[0] {
			return i
		}
	}
	panic("mcp: a value is not part of its document")
}

func (a *answers) pin(list protocols.JSON) {
	var tools []Tool
	for tool := range list.Items() {
		tools = append(tools, Tool{tool.Get("name").Text(), hintsOf(tool)})
	}
	a.Pins.Saw(a.at.server, slices.DeleteFunc(tools, func(t Tool) bool { return !isPlain(t.Name) }))
}

func (a *answers) visible(list protocols.JSON) (shown []byte, hides bool) {
	var kept []protocols.JSON
	for tool := range list.Items() {
		if a.means.Denies([]protocols.Action{a.call(a.at, tool.Get("name").Text())}) {
			hides = true
		} else {
			kept = append(kept, tool)
		}
	}
	return protocols.Array(kept), hides
}
