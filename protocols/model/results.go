package model

import (
	"cmp"
	"fmt"
	"strings"
)

// A toolResult is what one call of a tool has returned.
type toolResult struct {
	tool string
	// userTextsBefore is the number of the user's messages that precede it.
	userTextsBefore int
	texts           []resultText
	// replacements are the values that Withhold replaces.
	replacements []replacement
}

// A resultText is a value that the model reads as text.
type resultText struct {
	value
	encoding textEncoding
}

// A textEncoding is how a resultText holds its text.
type textEncoding uint8

const (
	asString textEncoding = iota
	asData                // every name and string in it, at any depth
	asBase64
	asDataURL
)

// A replacement is a value, and the JSON that Withhold puts in its place. In the template, NOTICE stands for the notice as a
// JSON string.
type replacement struct {
	value
	template string
}

const (
	noticeMarker = "NOTICE"
	emptyList    = "[]"
)

// recordToolCalls remembers which tool each of an item's calls is for.
func (c *bodyScanner) recordToolCalls(v value, kind string) {
	if strings.HasSuffix(kind, "tool_use") || strings.HasSuffix(kind, "_call") {
		c.toolByCallID[cmp.Or(v.get("call_id"), v.get("id")).text()] = v.get("name")
	}
	for call := range v.get("tool_calls").list() {
		c.toolByCallID[call.get("id").text()] = cmp.Or(call.get("function"), call.get("custom")).get("name")
	}
}

// scanToolResult collects an item if it is a tool's result, and reports whether that has consumed its content. Otherwise the
// content still has to be scanned: a server may ignore the member that made the item look like a result.
func (c *bodyScanner) scanToolResult(v value, kind, role string) (consumed bool) {
	r := toolResult{userTextsBefore: c.userTexts}
	response := cmp.Or(v.get("function_response"), v.get("tool_response"))
	switch {
	case response.present():
		r.tool = response.get("name").text()
		r.collectJSON(response.get("response"), `{"output":`+noticeMarker+`}`)
		c.collectContent(&r, response.get("parts"), emptyList)
	case kind == "tool_result", kind == "mcp_tool_result":
		consumed = true
		c.collectContent(&r, v.get("content"), noticeMarker)
	case kind == "shell_call_output", kind == "computer_call_output":
		c.collectStrings(&r, v.get("output"))
	case strings.HasSuffix(kind, "_call_output"), kind == "mcp_call":
		c.collectContent(&r, v.get("output"), noticeMarker)
		c.collectStrings(&r, v.get("error"))
	case kind == "tool_search_output", kind == "mcp_list_tools":
		r.collectJSON(v.get("tools"), emptyList)
	case strings.HasSuffix(kind, "_result"), strings.HasSuffix(kind, "_output"):
		consumed = true
		c.collectStrings(&r, v)
	case strings.HasSuffix(kind, "_call"): // the provider's own tools have their results in the call
		c.collectStrings(&r, v.get("results"))
		c.collectStrings(&r, v.get("outputs"))
	case v.get("code_execution_result").present():
		c.collectStrings(&r, v.get("code_execution_result").get("output"))
	case (role == "tool" || role == "function") && !v.get("parts").present():
		consumed = true
		c.collectContent(&r, v.get("content"), noticeMarker)
		c.collectStrings(&r, v.get("text"))
	}
	c.addResult(r, v)
	return consumed
}

func (c *bodyScanner) addResult(r toolResult, item value) {
	if len(r.texts) == 0 {
		return
	}
	if id := cmp.Or(item.get("tool_use_id"), item.get("tool_call_id"), item.get("call_id")).text(); id != "" {
		r.tool = cmp.Or(r.tool, c.toolByCallID[id].text())
	}
	r.tool = cmp.Or(r.tool, item.get("name").text())
	c.results = append(c.results, r)
}

// collectJSON collects JSON of any shape.
func (r *toolResult) collectJSON(v value, template string) {
	if v.present() {
		r.texts = append(r.texts, resultText{v, asData})
		r.replacements = append(r.replacements, replacement{v, template})
	}
}

// collectContent collects a string or a list of parts, which is withheld as a whole.
func (c *bodyScanner) collectContent(r *toolResult, v value, template string) {
	if v.present() {
		c.collectPart(r, v)
		r.replacements = append(r.replacements, replacement{v, template})
	}
}

// collectPart collects the text of one content part.
func (c *bodyScanner) collectPart(r *toolResult, v value) {
	if v.startsWith('[') {
		for member := range v.members() {
			c.collectPart(r, member)
		}
		return
	}
	if !v.startsWith('{') {
		if v.present() && !v.startsWith('n') {
			r.texts = append(r.texts, resultText{v, asData})
		}
		return
	}
	kind := v.typeName()
	c.scanAttachment(v, kind)
	switch kind {
	case "text", "input_text", "output_text", "refusal", "document", "search_result", "tool_reference", "content", "input_file", "file":
	case "image", "input_image", "image_url", "computer_screenshot", "input_audio", "audio", "encrypted_content", "url", "base64":
	case "":
		if inline := v.get("inline_data"); inline.present() {
			r.collectBase64(inline.get("data"), inline.get("mime_type").text())
		} else if !v.get("file_data").present() {
			r.texts = append(r.texts, resultText{v, asData})
			return
		}
	case "browser_state":
		r.texts = append(r.texts, resultText{v, asData})
		return
	default:
		c.resultErr = fmt.Errorf("a tool's result has a part of type %.40q, which verbot cannot read", kind)
	}
	for _, name := range []string{"title", "context", "source", "filename", "tool_name", "text", "refusal", "content"} {
		c.collectPart(r, v.get(name))
	}
	switch kind {
	case "text":
		c.collectPart(r, v.get("data"))
	case "base64":
		r.collectBase64(v.get("data"), v.get("media_type").text())
	case "input_file", "file":
		file := cmp.Or(v.get("file"), v)
		c.collectPart(r, v.get("file").get("filename"))
		if data := file.get("file_data"); data.present() {
			r.texts = append(r.texts, resultText{data, asDataURL})
		}
	}
}

// collectBase64 collects base64 data, unless it is binary.
func (r *toolResult) collectBase64(data value, mediaType string) {
	if data.present() && !isBinary(mediaType) {
		r.texts = append(r.texts, resultText{data, asBase64})
	}
}

func isBinary(mediaType string) bool {
	family, rest, _ := strings.Cut(strings.ToLower(mediaType), "/")
	return family == "image" && !strings.HasPrefix(rest, "svg") || family == "audio" || family == "video" || strings.HasPrefix(rest, "pdf")
}

// collectStrings collects the strings of a result whose shape is fixed. They are withheld one by one.
func (c *bodyScanner) collectStrings(r *toolResult, v value) {
	if v.startsWith('"') {
		r.texts = append(r.texts, resultText{v, asString})
		r.replacements = append(r.replacements, replacement{v, noticeMarker})
	}
	kind := v.typeName()
	if kind == "base64" {
		if !isBinary(v.get("media_type").text()) {
			c.resultErr = fmt.Errorf("a tool's result has encoded data of type %.40q, which verbot cannot read",
				v.get("media_type").text())
		}
		return
	}
	if v.startsWith('{') {
		c.scanAttachment(v, kind)
	}
	for member := range v.members() {
		name := string(member.node().name)
		switch {
		case !member.startsWith('"'):
			c.collectStrings(r, member)
		// These have to keep their form.
		case name == "type", name == "id", name == "url", name == "status", name == "media_type", name == "error_code",
			name == "retrieved_at":
		case name == "ttl", name == "file_type", name == "tool_name", name == "detail":
		case strings.HasSuffix(name, "_id"), strings.HasSuffix(name, "_url"), strings.HasPrefix(name, "encrypted_"):
		default:
			c.collectStrings(r, member)
		}
	}
}
