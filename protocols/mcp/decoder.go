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
	// Servers are the ones that the policy configures.
	Servers []Server
	// RuleAllowsPath reports whether a rule allows something at a path. A handshake at any other path is an ordinary read, since the
	// path may belong to another API, which ignores the body. If it is nil, every path counts as allowed.
	RuleAllowsPath func(to protocols.Endpoint, path string) bool
	Pins           Pins
	Sessions       *Sessions
}

// verbNames returns the methods, and the glob itself, since a tool may have any name.
func verbNames(glob string) []string { return append(methodNames(), glob) }

// Recognise claims a request that has MCP's headers, goes to a known server, or has a body that a server could read as a
// message.
func (d *Decoder) Recognise(r *protocols.Request) protocols.Claim {
	_, known := d.findTarget(r)
	isMCP := known || headerValues(r, "Mcp-Session-Id") != nil || headerValues(r, "Mcp-Protocol-Version") != nil ||
		headerValues(r, "Mcp-Method") != nil
	switch strings.ToUpper(r.Method) {
	case http.MethodPost:
		return protocols.Claim{Recognised: isMCP || r.Partial || resemblesMessage(r.Body), Body: protocols.WholeBody}
	case http.MethodGet:
		isMCP = isMCP || headerContains(r, "Accept", eventStream) || headerContains(r, "Sec-Websocket-Protocol", "mcp")
	}
	return protocols.Claim{Recognised: isMCP}
}

// Decode returns an action for each message, or one for a request that opens a stream or ends a session.
func (d *Decoder) Decode(r *protocols.Request) []protocols.Action {
	target, known := d.findTarget(r)
	switch {
	case r.Upgrade() != "":
		return target.unknownActions("verbot does not read MCP in a WebSocket; use streamable HTTP")
	case r.MethodInDoubt():
		return target.unknownActions(protocols.ErrMethod.Error())
	case r.Method == http.MethodPost:
		messages, err := readMessages(r)
		if err != nil {
			return target.unknownActions("the request cannot be read in just one way: " + err.Error())
		}
		actions := make([]protocols.Action, len(messages))
		for i, m := range messages {
			actions[i] = d.messageAction(target, m)
		}
		return actions
	case r.Partial || len(r.Body) > 0:
		return target.unknownActions("only a POST carries messages, and this request has a body")
	case r.IsGetOrHead(), r.Method == http.MethodOptions:
		return []protocols.Action{target.methodAction(verbListen)}
	case r.Method == http.MethodDelete && known:
		return []protocols.Action{target.methodAction(verbClose)}
	case r.Method == http.MethodDelete:
		return target.unknownActions("no MCP session has been opened at this path, so this may delete something else")
	}
	return target.unknownActions("MCP has no request with this HTTP method")
}

func (d *Decoder) messageAction(target serverTarget, m message) protocols.Action {
	switch {
	case m.isResponse:
		return target.methodAction(verbRespond)
	case m.method == callTool:
		return d.toolCallAction(target, m.tool)
	}
	_, known := methods[m.method]
	if known && !strings.HasPrefix(m.method, sessionVerbPrefix) {
		return target.methodAction(m.method)
	}
	a := target.Action
	a.Verb = unknownMethodVerb(m.method)
	a.EquivalentVerb = toolVerb(m.method)
	a.Note = "verbot does not know this method"
	return a
}

// toolCallAction returns the action of calling a tool.
func (d *Decoder) toolCallAction(target serverTarget, tool string) protocols.Action {
	a := target.Action
	if !isUnambiguousName(tool) {
		a.Note = "servers differ in which tool they take this name for"
		return a
	}
	a.Verb = toolVerb(tool)
	a.EquivalentVerb = callTool
	if slices.Contains(keywords, strings.ToLower(tool)) {
		a.Family = toolPrefix + tool // which is how a rule spells it without quotes
	}
	var pin Pin
	if d.Pins != nil {
		pin = d.Pins.Pin(target.server, tool)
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

// An errorResponse is JSON-RPC's error response.
type errorResponse struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Refuse returns a JSON-RPC error for each request of a batch. Its code is the HTTP status, since clients give the codes near
// -32000 meanings of their own.
func (*Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	response := errorResponse{Version: "2.0"}
	response.Error.Code, response.Error.Message = why.Status, why.Message
	var batch []errorResponse
	body, _ := protocols.ParseJSON(r.Body) // what cannot be read has no id
	for item := range body.Batch() {
		id := item.Get("id")
		if idKey(id) != "" && item.Get("method") != nil && len(batch) < maxBatch {
			response.ID = json.RawMessage(id)
			batch = append(batch, response)
		}
	}
	if body.IsArray() && batch != nil {
		return protocols.RefuseInJSON(why, h, batch)
	}
	return protocols.RefuseInJSON(why, h, response)
}

// headerValues returns a header's values, also those under the spelling with underscores, which CGI cannot tell from it.
func headerValues(r *protocols.Request, name string) (values []string) {
	for given, more := range r.Header {
		if len(given) == len(name) && protocols.HeaderName(given) == protocols.HeaderName(name) {
			values = append(values, more...)
		}
	}
	return values
}

func headerContains(r *protocols.Request, name, word string) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header[name], ",")), word)
}
