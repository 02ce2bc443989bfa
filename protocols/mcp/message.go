package mcp

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"verbot/protocols"
)

const (
	maxBatch    = 1000
	maxIDLength = 1024
)

// A message is a JSON-RPC message from a client.
type message struct {
	// id is as idKey returns it.
	id, method, tool string
	isResponse       bool
}

// idKey returns an id in a form that does not depend on its escapes, or "" if it is no string or number.
func idKey(id protocols.JSON) string {
	switch {
	case len(id) == 0 || len(id) > maxIDLength:
	case id.IsString():
		return `"` + id.Text()
	case id[0] == '-' || '0' <= id[0] && id[0] <= '9':
		return string(id)
	}
	return ""
}

// resemblesMessage reports whether some server could find a message in a body.
func resemblesMessage(text []byte) bool {
	body, err := protocols.ParseJSON(text)
	if err != nil { // JSON in any encoding, with or without comments, starts with one of these bytes
		text = bytes.TrimSpace(text)
		return len(text) > 0 && strings.IndexByte("{[/#+\x00\xef\xfe\xff", text[0]) >= 0 || bytes.Contains(text, []byte("jsonrpc"))
	}
	for item := range body.Batch() {
		if item.Named("jsonrpc") != nil ||
			slices.ContainsFunc(item.Named("method"), func(m protocols.JSON) bool { return isMethod(m.Text()) }) {
			return true
		}
	}
	return false
}

// readMessages parses a POST. It fails on anything that servers, or the gateways in front of them, could read in different
// ways.
func readMessages(r *protocols.Request) (messages []message, err error) {
	if err := checkEncoding(r); err != nil {
		return nil, err
	}
	body, err := protocols.ParseJSON(r.Body)
	if err != nil {
		return nil, err
	}
	for item := range body.Batch() {
		if len(messages) == maxBatch {
			return nil, fmt.Errorf("the batch has more than the limit of %d messages", maxBatch)
		}
		m, err := readMessage(item)
		if err == nil {
			err = checkHeaders(r, m, item.Get("params"))
		}
		if err != nil {
			return nil, err
		}
		messages = append(messages, m)
	}
	if messages == nil {
		return nil, errors.New("the batch is empty")
	}
	return messages, nil
}

func checkEncoding(r *protocols.Request) error {
	// Other encodings have no magic bytes, so a server that ignores the header could read the same body as JSON.
	coding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ","))
	if r.Partial || !slices.Contains([]string{"", "identity", "gzip"}, coding) {
		return errors.New("its body is incomplete, or compressed with something other than gzip")
	}
	kinds, err := r.TextTypes()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(kind, "form") }) {
		return errors.New("its Content-Type is that of a form; send it as application/json")
	}
	if !utf8.Valid(r.Body) {
		return errors.New("it is not UTF-8")
	}
	return nil
}

func readMessage(item protocols.JSON) (m message, err error) {
	var method, params protocols.JSON
	for name, value := range item.Fields() {
		switch name {
		case "jsonrpc":
		case "id":
			m.id = idKey(value)
		case "method":
			method = value
		case "params":
			params = value
		case "result", "error":
			m.isResponse = true
		default:
			return m, errors.New("a message has a member that JSON-RPC does not have, or has in another letter case")
		}
	}
	m.method = method.Text()
	if m.isResponse && method != nil || !m.isResponse && m.method == "" {
		return m, errors.New("a message is neither a request nor a response")
	}
	if m.method != callTool {
		return m, nil
	}
	for name, value := range params.Fields() {
		beforeNUL, _, _ := strings.Cut(name, "\x00")
		if name == "name" {
			m.tool = value.Text()
		} else if strings.EqualFold(strings.Map(onlyLetters, beforeNUL), "name") {
			return m, errors.New(`a call has "name" in another spelling`)
		}
	}
	if m.tool == "" {
		return m, errors.New("a call names no tool")
	}
	return m, nil
}

// onlyLetters drops the punctuation that lenient servers ignore in a member's name.
func onlyLetters(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return r
	}
	return -1
}

// checkHeaders compares a message with the headers that repeat it, by which a gateway may route it.
func checkHeaders(r *protocols.Request, m message, params protocols.JSON) error {
	if slices.ContainsFunc(headerValues(r, "Mcp-Method"), func(v string) bool { return v != m.method }) {
		return errors.New("the Mcp-Method header differs from the body")
	}
	member := map[string]string{callTool: "name", "prompts/get": "name", "resources/read": "uri"}[m.method]
	if member != "" && slices.ContainsFunc(headerValues(r, "Mcp-Name"),
		func(v string) bool { return decodeHeaderValue(v) != params.Get(member).Text() }) {
		return errors.New("the Mcp-Name header differs from the body")
	}
	return nil
}

// decodeHeaderValue undoes the Base64 in which a header carries what is not ASCII.
func decodeHeaderValue(value string) string {
	encoded, starts := strings.CutPrefix(value, "=?base64?")
	encoded, ends := strings.CutSuffix(encoded, "?=")
	plain, err := base64.StdEncoding.DecodeString(encoded)
	if starts && ends && err == nil {
		return string(plain)
	}
	return value
}
