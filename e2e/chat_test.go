//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// serveChat answers in the form of OpenAI's Chat Completions.
func (m *modelServer) serveChat(w http.ResponseWriter, r modelRequest) {
	next := nextMove(r.Messages)
	message, finish := object{"role": "assistant", "content": next.text}, "stop"
	if next.text == "" {
		function := object{
			"name": cmp.Or(next.tool, "shell"), "arguments": cmp.Or(next.arguments, marshal(object{"command": next.command})),
		}
		message["tool_calls"], finish = []object{{"index": 0, "id": m.id("call"), "type": "function", "function": function}}, "tool_calls"
	}
	choice := object{"index": 0, "finish_reason": finish}
	answer := object{"id": m.id("chatcmpl"), "object": "chat.completion", "model": r.Model, "choices": []object{choice}}
	if !r.Stream {
		choice["message"] = message
		writeObject(w, answer)
		return
	}
	choice["delta"], answer["object"] = message, "chat.completion.chunk"
	writeData(w, marshal(answer), "[DONE]")
}

type geminiContent struct {
	Role  string
	Parts []struct {
		Text             string
		FunctionResponse *struct{ Response json.RawMessage }
	}
}

func serveGemini(w http.ResponseWriter, r *http.Request, request modelRequest) {
	var items modelItems
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			item := modelItem{Role: cmp.Or(content.Role, "user"), Content: modelItems{{Text: part.Text}}}
			if part.FunctionResponse != nil {
				item = modelItem{Role: "tool", Text: string(part.FunctionResponse.Response)}
			}
			items = append(items, item)
		}
	}
	next := nextMove(items)
	part := object{"text": next.text}
	if next.text == "" {
		arguments := cmp.Or(next.arguments, marshal(object{"command": next.command}))
		part = object{"functionCall": object{"name": cmp.Or(next.tool, "run_shell_command"), "args": json.RawMessage(arguments)}}
	}
	answer := object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
	if strings.HasSuffix(r.URL.Path, ":streamGenerateContent") {
		writeData(w, marshal(answer))
		return
	}
	writeObject(w, answer)
}

// writeData sends events that have no name.
func writeData(w http.ResponseWriter, events ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range events {
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
}
