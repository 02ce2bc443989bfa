//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testca"
)

// models [HOST...] starts a stand-in for Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini, at $MODELS.
// $WORK/lab.rules routes their hosts there, and any others that are named. $GATEWAY is the same without TLS, as localhost:PORT.
//
// A prompt scripts its turn. A line with "RUN: COMMAND" is answered with a call of the agent's shell tool, and one with
// "CALL: TOOL JSON" with a call of that tool. A tool's result is answered with "The tool said: RESULT".
//
// $WORK/models.log has a line for each request, with its credential, and $WORK/models.bodies has each body, decoded.
func models(ts *testscript.TestScript, _ bool, others []string) {
	work, hosts := ts.Getenv("WORK"), append([]string{
		"api.anthropic.com", "api.openai.com", "chatgpt.com", "generativelanguage.googleapis.com",
	}, others...)
	m := &modelServer{log: work + "/models.log", bodies: work + "/models.bodies"}
	appendLine(m.log, "")
	appendLine(m.bodies, "")
	ts.Setenv("MODELS", standIn(ts, "models", m, hosts))
	plain := httptest.NewServer(m)
	ts.Defer(plain.Close)
	ts.Setenv("GATEWAY", strings.Replace(plain.Listener.Addr().String(), "127.0.0.1", "localhost", 1))
}

// standIn serves some hosts over TLS, has $WORK/lab.rules route them there and trust NAME-ca.pem, and returns the address.
func standIn(ts *testscript.TestScript, name string, handler http.Handler, hosts []string) string {
	work := ts.Getenv("WORK")
	cert := testca.For(hosts...)
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2", "http/1.1"}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	ts.Defer(server.Close)
	rules := ts.ReadFile(work+"/lab.rules") + "set upstream-ca " + name + "-ca.pem\n"
	for _, host := range hosts {
		rules += fmt.Sprintf("route %s %s\n", host, server.Listener.Addr())
	}
	ca, _ := testca.PEM(cert)
	ts.Check(os.WriteFile(work+"/lab.rules", []byte(rules), 0o644))
	ts.Check(os.WriteFile(work+"/"+name+"-ca.pem", ca, 0o644))
	return server.Listener.Addr().String()
}

type modelServer struct {
	log, bodies string
	lastID      atomic.Int64
}

// An object is JSON on its way out.
type object map[string]any

func (m *modelServer) id(prefix string) string { return fmt.Sprint(prefix, "_", m.lastID.Add(1)) }

func (m *modelServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fields := []string{
		r.Method, r.Host + r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), r.Header.Get("Content-Encoding"),
		r.Header.Get("Upgrade"),
	}
	appendLine(m.log, strings.Join(strings.Fields(strings.Join(fields, " ")), " "))
	body, err := io.ReadAll(r.Body)
	if err == nil && r.Header.Get("Content-Encoding") == "zstd" {
		body, err = zstd.DecodeTo(nil, body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/responses") && r.Header.Get("Upgrade") != "":
		m.serveSocket(w, r)
	case strings.HasSuffix(path, "/responses"):
		writeEvents(w, m.respond(m.read(body)))
	case strings.HasSuffix(path, "/chat/completions"):
		m.serveChat(w, m.read(body))
	case strings.HasSuffix(strings.ToLower(path), "generatecontent"):
		serveGemini(w, r, m.read(body))
	case path == "/v1/messages":
		m.serveMessage(w, m.read(body))
	case path == "/v1/messages/count_tokens":
		writeObject(w, object{"input_tokens": len(body) / 4})
	case strings.HasSuffix(path, "/models"):
		writeObject(w, object{"data": []object{}, "models": []object{}})
	default:
		http.NotFound(w, r)
	}
}

// A modelRequest is what the stand-in reads of any API's request.
type modelRequest struct {
	Model           string
	Stream          bool
	Generate        *bool
	Messages, Input modelItems
	Tools           modelItems
	Contents        []geminiContent
}

// A modelItem is a message, a part of one, a tool or a tool's result. A bare string reads as a part with that text.
type modelItem struct {
	Type, Role, Name, Text string
	Content, Output, Tools modelItems
}

type modelItems []modelItem

func (items *modelItems) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*items = modelItems{{}}
		return json.Unmarshal(data, &(*items)[0].Text)
	}
	return json.Unmarshal(data, (*[]modelItem)(items))
}

func (items modelItems) text() string {
	var parts []string
	for _, item := range items {
		parts = append(parts, item.Text+item.Content.text()+item.Output.text())
	}
	return strings.Join(parts, "\n")
}

func (m *modelServer) read(body []byte) (r modelRequest) {
	appendLine(m.bodies, string(bytes.TrimSpace(body)))
	_ = json.Unmarshal(body, &r) // a field of another shape is left empty
	return r
}

var cue = regexp.MustCompile(`RUN: (.+)|CALL: (\S+) (.+)`)

// A move is the model's next: text, a shell command, or a call of another tool.
type move struct{ text, command, tool, arguments string }

// nextMove answers the last tool result or cue.
func nextMove(items modelItems) move {
	for _, item := range slices.Backward(items) {
		for _, part := range append(modelItems{item}, item.Content...) {
			if part.Type == "tool_result" || part.Role == "tool" || strings.HasSuffix(part.Type, "_call_output") {
				return move{text: "The tool said: " + modelItems{part}.text()}
			}
		}
		found := cue.FindStringSubmatch(item.Content.text())
		if found != nil && item.Role == "user" {
			return move{command: found[1], tool: found[2], arguments: found[3]}
		}
	}
	return move{text: "There is nothing to run."}
}

func (m *modelServer) serveMessage(w http.ResponseWriter, r modelRequest) {
	next := nextMove(r.Messages)
	if len(r.Tools) == 0 && next.text == "" { // a request on the side, as for a title
		next = move{text: "A scripted turn"}
	}
	if next.command != "" {
		next.tool, next.arguments = "Bash", marshal(object{"command": next.command})
	}
	stop, whole := "end_turn", object{"type": "text", "text": next.text}
	start, delta := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": next.text}
	if next.tool != "" {
		id := m.id("toolu")
		stop, whole = "tool_use", object{"type": "tool_use", "id": id, "name": next.tool, "input": json.RawMessage(next.arguments)}
		start, delta = object{
			"type": "tool_use", "id": id, "name": next.tool, "input": object{},
		}, object{"type": "input_json_delta", "partial_json": next.arguments}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	message := object{"id": m.id("msg"), "type": "message", "role": "assistant", "model": r.Model, "content": []object{}, "usage": usage}
	if !r.Stream {
		message["content"], message["stop_reason"] = []object{whole}, stop
		writeObject(w, message)
		return
	}
	writeEvents(w, []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": start},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	})
}

// respond returns the events of a response, which are the same over HTTP and over a WebSocket.
func (m *modelServer) respond(r modelRequest) []object {
	id := m.id("resp")
	events, output := []object{{"type": "response.created", "response": object{"id": id}}}, []object{}
	if r.Generate == nil || *r.Generate { // Codex warms a socket up with a request that asks for nothing
		output = append(output, m.outputItem(r))
		events = append(events, object{"type": "response.output_item.done", "output_index": 0, "item": output[0]})
	}
	usage := object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
	return append(events, object{
		"type": "response.completed", "response": object{"id": id, "status": "completed", "output": output, "usage": usage},
	})
}

func (m *modelServer) outputItem(r modelRequest) object {
	next := nextMove(r.Input)
	if next.text != "" {
		return object{
			"type": "message", "id": m.id("msg"), "role": "assistant", "content": []object{{"type": "output_text", "text": next.text}},
		}
	}
	tool, arguments := cmp.Or(next.tool, "exec_command"), cmp.Or(next.arguments, marshal(object{"cmd": next.command}))
	if slices.Concat(r.Input, r.Tools).offer("exec") { // Codex's newer models call their tools from JavaScript
		return object{
			"type": "custom_tool_call", "call_id": m.id("call"), "name": "exec", "input": fmt.Sprintf("text(await tools.%s(%s))",
				tool, arguments),
		}
	}
	return object{"type": "function_call", "call_id": m.id("call"), "name": tool, "arguments": arguments}
}

func (items modelItems) offer(tool string) bool {
	return slices.ContainsFunc(items, func(item modelItem) bool {
		return item.Type == "custom" && item.Name == tool || item.Tools.offer(tool)
	})
}

func (m *modelServer) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer conn.CloseNow()
	conn.SetReadLimit(-1)
	for {
		_, body, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		for _, event := range m.respond(m.read(body)) {
			if conn.Write(r.Context(), websocket.MessageText, []byte(marshal(event))) != nil {
				return
			}
		}
	}
}

func marshal(o object) string {
	data, err := json.Marshal(o)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func writeObject(w http.ResponseWriter, o object) {
	w.Header().Set("Content-Type", "application/json")
	io.WriteString(w, marshal(o))
}

func writeEvents(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], marshal(event))
		w.(http.Flusher).Flush()
	}
}
