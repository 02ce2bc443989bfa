package mcphost

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"verbot/protocols"
)

// A message is a JSON-RPC message. Its bytes are forwarded unchanged, so that the server reads what the proxy has judged.
type message struct {
	// line has no line break in it, which would make two messages of it.
	line, id protocols.JSON
	method   string
}

// parseMessages returns the messages of a batch, or the one that stands alone.
func parseMessages(text []byte) (messages []message, err error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, errors.New("it is not valid JSON")
	}
	body, err := protocols.ParseJSON(compact.Bytes())
	if err != nil {
		return nil, err
	}
	items := slices.Collect(body.Items())
	if items == nil {
		items = append(items, body)
	}
	for _, item := range items {
		if item[0] != '{' {
			return nil, errors.New("it is not a JSON-RPC message")
		}
		m := message{line: item, method: item.Get("method").Text()}
		if id := item.Get("id"); !id.Absent() {
			m.id = id
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// idKey returns an id in a form that does not depend on its escapes.
func idKey(id protocols.JSON) string {
	if text := id.Text(); text != "" {
		return `"` + text
	}
	return string(id)
}

func errorResponse(id []byte, why string) []byte {
	if id == nil {
		id = []byte("null")
	}
	quoted, _ := json.Marshal("verbot: " + why) // a string always can be
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":%s}}`, id, quoted)
}
