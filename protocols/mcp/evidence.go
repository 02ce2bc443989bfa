package mcp

import (
	"strings"

	"verbot/protocols"
)

var traceEvidence = protocols.Evidence{
	Headers:         []string{"Mcp-Method"},
	PresenceHeaders: []string{"Mcp-Session-Id", "Mcp-Protocol-Version"},
	RecordHead:      recordTransport,
}

// recordTransport keeps the words that mark an event stream or a WebSocket as MCP's.
func recordTransport(r *protocols.Request, record protocols.HeadRecorder) {
	keepWord := func(name, word string) {
		if strings.Contains(strings.ToLower(strings.Join(r.Header[name], ",")), word) {
			record.KeepHeader(name, word)
		}
	}
	keepWord("Accept", "text/event-stream")
	keepWord("Sec-Websocket-Protocol", "mcp")
	for name := range r.Header {
		if strings.HasPrefix(name, "Mcp_") {
			record.MarkIncomplete()
		}
	}
}
