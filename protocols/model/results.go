package model

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
)

// A result is what one call of a tool has returned.
type result struct {
	tool string
	// texts is how many of the user's came before it.
	texts  int
	pieces []piece
	// blanks are the values that Withhold replaces.
	blanks []blank
}

// A piece is a value that the model reads as text.
type piece struct {
	value
	form form
}

// A form is how a piece holds its text.
type form uint8

const (
	asString form = iota
	asData        // every name and string in it, at any depth
	asBase64
	asDataURL
)

// A blank is a value, and the JSON that can stand in its place, in which NOTICE is a string.
type blank struct {
	value
	with string
}

const (
	notice    = "NOTICE"
	emptyList = "[]"
)

// noteCalls remembers which tool each of an item's calls is for.
func (c *chat) noteCalls(v value, kind string) {
	if strings.HasSuffix(kind, "tool_use") || strings.HasSuffix(kind, "_call") {
		c.names[cmp.Or(v.get("call_id"), v.get("id")).text()] = v.get("name")
	}
	for call := range v.get("tool_calls").list() {
		c.names[call.get("id").text()] = cmp.Or(call.get("function"), call.get("custom")).get("name")
	}
}

// result takes an item if it is a tool's result, and reports whether that has taken in its content.
// The content of any other still has to be read: a server may ignore the member that made it look like a result.
func (c *chat) result(v value, kind, role string) (taken bool) {
	r := result{texts: c.texts}
	switch response := cmp.Or(v.get("function_response"), v.get("tool_response")); {
	case response.present():
		r.tool = response.get("name").text()
		r.data(response.get("response"), `{"output":`+notice+`}`)
		c.whole(&r, response.get("parts"), emptyList)
	case kind == "tool_result", kind == "mcp_tool_result":
		taken = true
		c.whole(&r, v.get("content"), notice)
	case kind == "shell_call_output", kind == "computer_call_output":
		c.fields(&r, v.get("output"))
	case strings.HasSuffix(kind, "_call_output"), kind == "mcp_call":
		c.whole(&r, v.get("output"), notice)
		c.fields(&r, v.get("error"))
	case kind == "tool_search_output", kind == "mcp_list_tools":
		r.data(v.get("tools"), emptyList)
	case strings.HasSuffix(kind, "_result"), strings.HasSuffix(kind, "_output"):
		taken = true
		c.fields(&r, v)
	case strings.HasSuffix(kind, "_call"): // the provider's own tools have their results in the call
		c.fields(&r, v.get("results"))
		c.fields(&r, v.get("outputs"))
	case v.get("code_execution_result").present():
		c.fields(&r, v.get("code_execution_result").get("output"))
	case (role == "tool" || role == "function") && !v.get("parts").present():
		taken = true
		c.whole(&r, v.get("content"), notice)
		c.fields(&r, v.get("text"))
	}
	c.keep(r, v)
	return taken
}

func (c *chat) keep(r result, item value) {
	if len(r.pieces) == 0 {
		return
	}
	if id := cmp.Or(item.get("tool_use_id"), item.get("tool_call_id"), item.get("call_id")).text(); id != "" {
		r.tool = cmp.Or(r.tool, c.names[id].text())
	}
	r.tool = cmp.Or(r.tool, item.get("name").text())
	c.results = append(c.results, r)
}

// data takes JSON of any shape.
func (r *result) data(v value, with string) {
	if v.present() {
		r.pieces, r.blanks = append(r.pieces, piece{v, asData}), append(r.blanks, blank{v, with})
	}
}

// whole takes a string or a list of parts, which is withheld as one.
func (c *chat) whole(r *result, v value, with string) {
	if v.present() {
		c.part(r, v)
		r.blanks = append(r.blanks, blank{v, with})
	}
}

// part takes the text of a part of a result.
func (c *chat) part(r *result, v value) {
	if v.is('[') {
		for member := range v.members() {
			c.part(r, member)
		}
		return
	}
	if !v.is('{') {
		if v.present() && !v.is('n') {
			r.pieces = append(r.pieces, piece{v, asData})
		}
		return
	}
	kind := v.kind()
	c.attachment(v, kind)
	switch kind {
	case "text", "input_text", "output_text", "refusal", "document", "search_result", "tool_reference", "content", "input_file", "file":
	case "image", "input_image", "image_url", "computer_screenshot", "input_audio", "audio", "encrypted_content", "url", "base64":
	case "":
		if inline := v.get("inline_data"); inline.present() {
			r.encoded(inline.get("data"), inline.get("mime_type").text())
		} else if !v.get("file_data").present() {
			r.pieces = append(r.pieces, piece{v, asData})
			return
		}
	case "browser_state":
		r.pieces = append(r.pieces, piece{v, asData})
		return
	default:
		c.unreadable = fmt.Errorf("a tool's result has a part of type %.40q, which verbot cannot read", kind)
	}
	for _, name := range []string{"title", "context", "source", "filename", "tool_name", "text", "refusal", "content"} {
		c.part(r, v.get(name))
	}
	switch kind {
	case "text":
		c.part(r, v.get("data"))
	case "base64":
		r.encoded(v.get("data"), v.get("media_type").text())
	case "input_file", "file":
		file := cmp.Or(v.get("file"), v)
		c.part(r, v.get("file").get("filename"))
		if data := file.get("file_data"); data.present() {
			r.pieces = append(r.pieces, piece{data, asDataURL})
		}
	}
}

// encoded takes data in base64, unless it is binary.
func (r *result) encoded(data value, mediaType string) {
	if data.present() && !isBinary(mediaType) {
		r.pieces = append(r.pieces, piece{data, asBase64})
	}
}

func isBinary(mediaType string) bool {
	family, rest, _ := strings.Cut(strings.ToLower(mediaType), "/")
	return family == "image" && !strings.HasPrefix(rest, "svg") || family == "audio" || family == "video" || strings.HasPrefix(rest, "pdf")
}

// fields takes the strings of a result whose shape is fixed, which are withheld one by one.
func (c *chat) fields(r *result, v value) {
	if v.is('"') {
		r.pieces, r.blanks = append(r.pieces, piece{v, asString}), append(r.blanks, blank{v, notice})
	}
	kind := v.kind()
	if kind == "base64" {
		if !isBinary(v.get("media_type").text()) {
			c.unreadable = fmt.Errorf("a tool's result has encoded data of type %.40q, which verbot cannot read",
				v.get("media_type").text())
		}
		return
	}
	if v.is('{') {
		c.attachment(v, kind)
	}
	for member := range v.members() {
		switch name := string(member.node().name); {
		case !member.is('"'):
			c.fields(r, member)
		// These have to keep their form.
		case name == "type", name == "id", name == "url", name == "status", name == "media_type", name == "error_code",
			name == "retrieved_at":
		case name == "ttl", name == "file_type", name == "tool_name", name == "detail":
		case strings.HasSuffix(name, "_id"), strings.HasSuffix(name, "_url"), strings.HasPrefix(name, "encrypted_"):
		default:
			c.fields(r, member)
		}
	}
}

// write adds the piece's text, on lines of its own.
func (p piece) write(out *strings.Builder) error {
	switch {
	case p.form == asBase64:
		return writeBase64(out, p.text())
	case p.form == asDataURL:
		return writeDataURL(out, p.text())
	case p.is('"'):
		writeLine(out, p.raw().Unquoted())
	case p.is('{'), p.is('['):
		for _, n := range p.doc.nodes[p.at+1 : p.node().next] {
			writeLine(out, n.name)
			writeLine(out, p.doc.text[n.start:n.end].Unquoted())
		}
	}
	return nil
}

func writeLine(out *strings.Builder, text []byte) {
	if len(text) > 0 && out.Len() > 0 {
		out.WriteByte('\n')
	}
	out.Write(text)
}

func writeDataURL(out *strings.Builder, link string) error {
	rest, isURL := strings.CutPrefix(link, "data:")
	switch mediaType, data, _ := strings.Cut(rest, ","); {
	case !isURL:
		return writeBase64(out, link)
	case isBinary(mediaType):
		return nil
	case strings.HasSuffix(mediaType, ";base64"):
		return writeBase64(out, data)
	default:
		text, err := url.PathUnescape(data)
		writeLine(out, []byte(text))
		return err
	}
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/", "=", "")

func writeBase64(out *strings.Builder, encoded string) error {
	data, err := base64.RawStdEncoding.DecodeString(standardAlphabet.Replace(encoded))
	if !bytes.HasPrefix(data, []byte("%PDF-")) {
		writeLine(out, bytes.ToValidUTF8(data, []byte("\uFFFD")))
	}
	return err
}
