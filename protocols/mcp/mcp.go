// Package mcp decodes the Model Context Protocol, over streamable HTTP and the older SSE transport.
// Each JSON-RPC message is an action, whose resource is the server's path.
package mcp

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// Name is the name of the protocol in rules and actions.
const Name = "mcp"

const eventStream = "text/event-stream"

// A Decoder reads MCP. The zero Decoder remembers nothing, so every tool is unknown to it.
type Decoder struct {
	// Servers are those that are known before any request.
	Servers []Server
	// Named reports whether a rule allows something at a path. A handshake elsewhere is an ordinary read, since the
	// path may be that of another API, which ignores the body. If it is nil, every path is named.
	Named    func(to protocols.Endpoint, path string) bool
	Pins     Pins
	Sessions *Sessions
}

// verbNames returns the methods, and the glob itself, since a tool may have any name.
func verbNames(glob string) []string { return append(methodNames(), glob) }

// Recognise claims what has the protocol's headers, goes to a known server, or has a body that a server could take for a message.
func (d *Decoder) Recognise(r *protocols.Request) protocols.Claim {
	_, known := d.locate(r)
	mine := known || header(r, "Mcp-Session-Id") != nil || header(r, "Mcp-Protocol-Version") != nil || header(r, "Mcp-Method") != nil
	switch strings.ToUpper(r.Method) {
	case http.MethodPost:
		return protocols.Claim{Recognised: mine || r.Partial || resemblesMessage(r.Body), Body: protocols.WholeBody}
	case http.MethodGet:
		mine = mine || mentions(r, "Accept", eventStream) || mentions(r, "Sec-Websocket-Protocol", "mcp")
	}
	return protocols.Claim{Recognised: mine}
}

// Decode returns an action for each message, or one for a request that opens a stream or ends a session.
func (d *Decoder) Decode(r *protocols.Request) []protocols.Action {
	at, known := d.locate(r)
	switch {
	case r.Upgrade() != "":
		return at.unreadable("verbot does not read MCP in a WebSocket; use streamable HTTP")
	case r.MethodInDoubt():
		return at.unreadable(protocols.ErrMethod.Error())
	case r.Method == http.MethodPost:
		messages, err := readMessages(r)
		if err != nil {
			return at.unreadable("the request cannot be read in just one way: " + err.Error())
		}
		actions := make([]protocols.Action, len(messages))
		for i, m := range messages {
			actions[i] = d.action(at, m)
		}
		return actions
	case r.Partial || len(r.Body) > 0:
		return at.unreadable("only a POST carries messages, and this request has a body")
	case r.IsGetOrHead(), r.Method == http.MethodOptions:
		return []protocols.Action{at.method(verbListen)}
	case r.Method == http.MethodDelete && known:
		return []protocols.Action{at.method(verbClose)}
	case r.Method == http.MethodDelete:
		return at.unreadable("no MCP session has been opened at this path, so this may delete something else")
	}
	return at.unreadable("MCP has no request with this HTTP method")
}

func (d *Decoder) action(at place, m message) protocols.Action {
	switch {
	case m.isResponse:
		return at.method(verbRespond)
	case m.method == callTool:
		return d.call(at, m.tool)
	}
	_, known := methods[m.method]
	if known && !strings.HasPrefix(m.method, ownVerbs) {
		return at.method(m.method)
	}
	a := at.Action
	a.Verb, a.EquivalentVerb, a.Note = otherVerb(m.method), toolVerb(m.method), "verbot does not know this method"
	return a
}

// call returns the action of calling a tool.
func (d *Decoder) call(at place, tool string) protocols.Action {
	a := at.Action
	if !isPlain(tool) {
		a.Note = "servers differ in which tool they take this name for"
		return a
	}
	a.Verb, a.EquivalentVerb = toolVerb(tool), callTool
	if slices.Contains(keywords, strings.ToLower(tool)) {
		a.Family = toolPrefix + tool // which is how a rule spells it without quotes
	}
	var pin Pin
	if d.Pins != nil {
		pin = d.Pins.Pin(at.server, tool)
	}
	switch {
	case !pin.Listed:
		a.Note = "the server has not listed this tool to this workspace, so its effect is not known; send tools/list first"
	case pin.Changed:
		a.Note = "the tool's annotations have changed since they were pinned; the user can look at them with verbot mcp list"
	default:
		a.Effect = pin.Hints.Effect()
	}
	return a
}

// A failure is JSON-RPC's error response.
type failure struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Refuse answers each request with a JSON-RPC error. Its code is the HTTP status, since clients give those near -32000 meanings of
// their own.
func (*Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	answer := failure{Version: "2.0"}
	answer.Error.Code, answer.Error.Message = why.Status, why.Message
	var batch []failure
	body, _ := protocols.ParseJSON(r.Body) // what cannot be read has no id
	for item := range body.Batch() {
		id := item.Get("id")
		if idKey(id) != "" && item.Get("method") != nil && len(batch) < maxBatch {
			answer.ID = json.RawMessage(id)
			batch = append(batch, answer)
		}
	}
	if body.IsArray() && batch != nil {
		return protocols.RefuseInJSON(why, h, batch)
	}
	return protocols.RefuseInJSON(why, h, answer)
}

// header returns a header's values, also those under the spelling with underscores, which CGI cannot tell from it.
func header(r *protocols.Request, name string) (values []string) {
	for given, more := range r.Header {
		if len(given) == len(name) && protocols.HeaderName(given) == protocols.HeaderName(name) {
			values = append(values, more...)
		}
	}
	return values
}

func mentions(r *protocols.Request, name, word string) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header[name], ",")), word)
}
