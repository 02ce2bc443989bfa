package model

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

const (
	messages  = "POST api.anthropic.com/v1/messages"
	responses = "POST api.openai.com/v1/responses"
	chats     = "POST api.openai.com/v1/chat/completions"
	generate  = "POST generativelanguage.googleapis.com/v1beta/models/g:generateContent"
	frame     = "MESSAGE chatgpt.com/backend-api/codex/responses"
)

// request takes "METHOD HOST/PATH", where the method may be UPGRADE or MESSAGE.
func request(line, body string) *protocols.Request {
	r := testreq.Parse(line)
	r.Body = []byte(body)
	if method := r.Method; method == "UPGRADE" || method == "MESSAGE" {
		r.Method, r.Message, r.Header = http.MethodGet, method == "MESSAGE", http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		}
	}
	return r
}

// decode gives each action as its verb and resource, with a star if it may touch any. An unknown one is a question mark.
func decode(r *protocols.Request) string {
	if !(Decoder{}).Recognise(r).Recognised {
		return ""
	}
	var all []string
	for _, a := range (Decoder{}).Decode(r) {
		switch {
		case a.Verb == "":
			all = append(all, "?")
		case a.MayTouchAny:
			all = append(all, a.Verb+" *")
		default:
			all = append(all, a.Verb+" "+a.Resource)
		}
	}
	return strings.Join(all, ", ")
}

var decodings = []struct{ line, body, want string }{
	{"POST gw.test/a/b/v1/messages/count_tokens?beta=true", `{"model":"m"}`, "infer m"},
	{"POST gw.test/V1/%4dessages/", `{"mod\u0065l":"m"}`, "infer m"},
	{"POST gw.test/openai/deployments/prod/chat/completions", `{"model":"m"}`, "infer prod"},
	{"POST gw.test/v1/projects/p/locations/l/publishers/anthropic/models/c@1:streamRawPredict", `{}`, "infer c@1"},
	{"POST gw.test/model/us.c-v1:0/invoke", `{}`, "infer us.c-v1:0"},
	{"POST gw.test/model/arn%3Aaws%3Abedrock%3Aprofile%2Fp/invoke-with-response-stream", `{}`, "infer arn:aws:bedrock:profile/p"},
	{"POST gw.test/v1internal:streamGenerateContent", `{"model":"g","request":{"tools":[{"urlContext":{}}]}}`, "infer g, web-fetch g"},
	{"POST gw.test/v1beta/models/g:countTokens", `{"generateContentRequest":{"tools":{"google_search":{}}}}`, "infer g, web-search g"},
	{"POST gw.test/v1beta/models/g:generateContent", `{"tools":[{"parallelAiSearch":{}}]}`, "infer g, web-search g"},
	{"POST gw.test/v1beta/models/g:generateContent", `{"tools":[{"exaAiSearch":{}}]}`, "infer g, web-search g"},
	{"POST gw.test/v1beta/cachedContents", `{"model":"models/g","tools":[{"urlContext":{}}]}`, "infer g, web-fetch g"},
	{messages + "/batches", `{"requests":[{"params":{"model":"a"}},{"params":{"model":"b","tools":[{"type":"web_fetch_20250910"}]}}]}`,
		"infer a, infer b, web-fetch b"},
	{responses + "/compact", `{"model":"m"}`, "infer m"},
	{"POST chatgpt.com/backend-api/codex/alpha/search", `{"model":"m","commands":{"open":[{"ref_id":"turn0search1"}]}}`, "web-search m"},
	{"POST chatgpt.com/backend-api/codex/alpha/search", `{"model":"m","commands":{"open":[{"ref_id":"https://a.test"}]}}`,
		"web-search m, web-fetch m"},
	{"GET gw.test/v1beta/models/g", "", "describe /v1beta/models/g"},
	{"POST auth.openai.com/oauth/token", "", "login /oauth/token"},
	{"POST api.anthropic.com/v1/files", "", "upload /v1/files"},
	{"POST api.openai.com/v1/threads/t/messages", "", "other /v1/threads/t/messages"},
	{"DELETE api.openai.com/v1/models/m", "", "other /v1/models/m"},
	{"POST gw.test/api/channels/1/messages", "", ""},
	{"POST gw.test/x/../v1/messages", `{"model":"m"}`, "?"},
	{"GET api.openai.com/v1/models/m?_method=DELETE", "", "?"},
	{responses + "?_method=DELETE", `{"model":"m"}`, "?"},

	{"UPGRADE api.openai.com/v1/responses", "", "infer -"},
	{"UPGRADE api.openai.com/v1/realtime", "", "?"},
	{"UPGRADE api.openai.com/v1/models", "", "?"},
	{frame, `{"type":"response.create","model":"m","tools":[{"type":"web_search"}]}`, "infer m, web-search m"},
	{frame, `{"type":"response.interrupt"}`, "infer -"},
	{frame, `{"type":"session.update","model":"m"}`, "?, infer m"},

	{
		messages, `{"model":"m","tools":[{"name":"WebFetch",` +
			`"input_schema":{"type":"web_fetch"}},{"type":"bash_20250124"},{"type":"code_execution_20250825"}]}`, "infer m",
	},
	{messages, `{"model":"m","tools":[{"type":"advisor_20260301","model":"big"}]}`, "infer m, infer big"},
	{messages, `{"model":"m","tools":[{"type":"mail_20260101","name":"mail"}]}`, "infer m, ?"},
	{messages, `{"model":"m","mcp_servers":[{"url":"https://u:pw@A.test.:443/s/0123456789abcdef01/mcp?key=k#f"}]}`,
		"infer m, connector https://a.test/s/.../mcp"},
	{messages, `{"model":"m","mcp_servers":[{"url":"https://a.test/x/../y"}]}`, "infer m, connector *"},
	{messages, `{"model":"m","mcp_servers":[{"url":"https://b.test\\@a.test/"}]}`, "infer m, connector *"},
	{
		messages, `{"model":"m","messages":[{"content":[{"type":"tool_result","content":[{"type":"image","source":{"type":"url",` +
			`"url":"https://a.test"}}]}]}]}`, "infer m, web-fetch m",
	},
	{messages, `{"model":"m","messages":[{"content":[{"type":"tool_use","input":{"image_url":"https://a.test","tools":["x"]}}]}]}`,
		"infer m"},
	{
		messages, `{"model":"m","messages":[{"content":[{"type":"web_fetch_tool_result","content":{"type":"web_fetch_result",` +
			`"url":"https://a.test"}}]}]}`, "infer m",
	},
	{chats, `{"model":"gpt-4o-search-preview"}`, "infer gpt-4o-search-preview, web-search gpt-4o-search-preview"},
	{chats, `{"model":"m","web_search_options":{}}`, "infer m, web-search m"},
	{chats, `{"model":"m","messages":[{"content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}}]}]}`, "infer m"},
	{chats, `{"model":"m","messages":[{"content":[{"type":"image_url","image_url":{"url":"http://a.test"}}]}]}`, "infer m, web-fetch m"},
	{
		responses, `{"model":"m","input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"mcp",` +
			`"connector_id":"connector_gmail"}]}]}]}`, "infer m, connector connector_gmail",
	},
	{responses, `{"model":"m","input":[{"content":[{"type":"input_file","file_url":"https://a.test"}]}]}`, "infer m, web-fetch m"},
	{chats, `{"model":"m","messages":[{"type":"a_call","content":[{"image_url":"http://a.test"}]}]}`, "infer m, web-fetch m"},
	{responses, `{"model":"m","prompt":{"id":"p"}}`, "infer m, web-search *, web-fetch *, connector *"},
	{
		responses, `{"model":"m","tools":[{"type":"shell","environment":{"type":"local"}},{"type":"code_interpreter",` +
			`"container":{"type":"auto"}}]}`, "infer m",
	},
	{responses, `{"model":"m","tools":[{"type":"shell","environment":{"type":"container_auto","network_policy":{"type":"allowlist"}}}]}`,
		"infer m, web-fetch m"},
	{responses, `{"model":"m","tools":[{"type":"code_interpreter","container":"cntr_1"}]}`, "infer m, web-fetch m"},
	{generate, `{"tools":[{"functionDeclarations":[],"mcpServers":[{"streamableHttpTransport":{"url":"https://a.test/mcp"}}]}]}`,
		"infer g, connector https://a.test/mcp"},
	{generate, `{"tools":[{"sendMail":{}}]}`, "infer g, ?"},
	{generate, `{"contents":{"parts":{"fileData":{"fileUri":"https://a.test"}}}}`, "infer g, web-fetch g"},
	{generate, `{"contents":[{"parts":[{"file_data":{"file_uri":"https://generativelanguage.googleapis.com/v1beta/files/a1"}}]}]}`,
		"infer g"},

	{messages, `{}`, "infer *"},
	{messages, `{"model":"m","tools":[],"t\u006fols":[]}`, "?"},
	{messages, `{"model":"m","Tools":[]}`, "?"},
	{messages, `{"model":"m","toolſ":[]}`, "?"},
	{messages, `{"model":"m","mcp_servers":[],"mcpServers":[]}`, "?"},
	{messages, `{"model":"m"}{}`, "?"},
	{messages, `{"model":"m"`, "?"},
	{messages, `{"a":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + `}`, "?"},
}

func TestDecode(t *testing.T) {
	for _, c := range decodings {
		if got := decode(request(c.line, c.body)); got != c.want {
			t.Errorf("%s %.200s\n got %s\nwant %s", c.line, c.body, got, c.want)
		}
	}
}

func TestABodyThatIsNotWholeJSONIsUnreadable(t *testing.T) {
	for name, change := range map[string]func(*protocols.Request){
		"partial":   func(r *protocols.Request) { r.Partial = true },
		"multipart": func(r *protocols.Request) { r.Header.Set("Content-Type", "multipart/form-data; boundary=b") },
		"UTF-7":     func(r *protocols.Request) { r.Header.Set("Content-Type", "application/json; charset=utf-7") },
		"too many":  func(r *protocols.Request) { r.Body = []byte(`{"a":[` + strings.Repeat("0,", maxValues) + `0]}`) },
	} {
		r := request(messages, `{"model":"m"}`)
		change(r)
		if _, err := (Decoder{}).ToolResults(r); err == nil || decode(r) != "?" {
			t.Errorf("%s: got %s and %v", name, decode(r), err)
		}
	}
}

func TestCarriesGoesByMethodAndPath(t *testing.T) {
	for line, want := range map[string]bool{
		"POST gw.test/x/v1/messages": true, "POST gw.test//v1/messages;a": true, "UPGRADE gw.test/v1/responses": true,
		"UPGRADE gw.test/v1/realtime": true,
		"GET gw.test/v1/messages":     false, "POST api.openai.com/v1/files": false, "POST gw.test/messages": false,
		"UPGRADE gw.test/chat": false,
	} {
		r := request(line, "")
		d := (Decoder{})
		if d.MayHaveToolResults(r) != want || d.JudgesMessages(r) != (want && r.Upgrade() != "") {
			t.Errorf("%s: carries %v, converses %v", line, d.MayHaveToolResults(r), d.JudgesMessages(r))
		}
	}
}

// In a body, «» mark what is withheld, and the JSON after | stands in its place.
var withholdings = []struct{ line, body, want string }{
	{messages, `{"messages":[{"role":"user","content":"go"},{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"Read"}]},
		{"role":"user","content":[{"type":"tool_result", "tool_use_id":"1","content": «"{\"a\":\"\\u0062\"} \u0063"|"N"» },{"type":"text","text":"x"}]},
		{"role":"assistant","content":"y"},{"role":"user","content":"z"}]}`, `[{"Read" "{\"a\":\"\\u0062\"} c" 2}]`},
	{messages,
		`{"messages":[{"content":[{"type":"tool_result","content":«[{"type":"text","text":"a"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}},
		{"type":"document","title":"b","source":{"type":"text","data":"c"}},{"type":"document","source":{"type":"content","content":[{"type":"text","text":"d"}]}},
		{"type":"search_result","source":"e","content":[{"type":"text","text":"f"}]}]|"N"»}]}]}`, `[{"" "a\nb\nc\nd\ne\nf" 0}]`},
	{messages, `{"messages":[{"content":[{"type":"web_fetch_tool_result","content":{"type":"web_fetch_result","url":"u",
		"content":{"type":"document","source":{"type":"text","media_type":"text/plain","data":«"a"|"N"»}}}}]}]}`, `[{"" "a" 0}]`},
	{chats,
		`{"messages":[{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"ls"}}]},{"role":"tool","tool_call_id":"1","content":«[{"type":"text","text":"a"}]|"N"»},
		{"role":"function","name":"f","content":«"b"|"N"»}]}`, `[{"ls" "a" 0} {"f" "b" 0}]`},
	{frame,
		`{"type":"response.create","input":[{"type":"custom_tool_call","call_id":"1","name":"exec"},{"type":"custom_tool_call_output","call_id":"1",
		"output":«[{"type":"input_text","text":"a"},{"type":"input_file","file_data":"data:text/plain;base64,Yg=="}]|"N"»},
		{"type":"message","role":"user","content":[{"type":"input_text","text":"x"}]}]}`, `[{"exec" "a\nb" 1}]`},
	{responses, `{"input":[{"type":"shell_call_output","output":[{"stdout":«"a"|"N"»,"stderr":«"b"|"N"»,"outcome":{"type":"exit"}}]},
		{"type":"mcp_call","name":"mail","output":«"c"|"N"»,"error":null},{"type":"tool_search_output","tools":«[{"description":"d"}]|[]»}]}`,
		`[{"" "a\nb" 0} {"mail" "c" 0} {"" "description\nd" 0}]`},
	{generate, `{"contents":[{"role":"user","parts":[{"functionResponse":{"name":"f","response":«{"k":[{"\u006c":"a"},1]}|{"output":"N"}»,
		"parts":«[{"inlineData":{"mimeType":"text/plain","data":"Yg"}}]|[]»}},{"text":"x"}]}]}`, `[{"f" "k\nl\na\nb" 1}]`},
}

// sides returns a marked body as it is sent, and as it is once all its spans are withheld.
func sides(marked string) (sent, withheld string) {
	for {
		before, rest, _ := strings.Cut(marked, "«")
		inside, after, more := strings.Cut(rest, "»")
		old, with, _ := strings.Cut(inside, "|")
		sent, withheld, marked = sent+before+old, withheld+before+with, after
		if !more {
			return sent, withheld
		}
	}
}

func TestSpansAndWithhold(t *testing.T) {
	for _, c := range withholdings {
		sent, want := sides(c.body)
		r := request(c.line, sent)
		spans, err := Decoder{}.ToolResults(r)
		var got []string
		var all []int
		for i, s := range spans {
			got, all = append(got, fmt.Sprintf("{%q %q %d}", s.Tool, s.Text, s.UserMessagesAfter)), append(all, i, i)
		}
		if err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%s\n got %s, %v\nwant %s", sent, got, err, c.want)
		}
		slices.Reverse(all)
		if body, err := (Decoder{}).Withhold(r, all, "N"); err != nil || string(body) != want {
			t.Errorf("withheld: %s, %v\nwant %s", body, err, want)
		}
		if _, err := (Decoder{}).Withhold(r, []int{len(spans)}, "N"); err == nil {
			t.Error("a span that is not there was withheld")
		}
	}
}

func TestSpansFailOnWhatTheyCannotRead(t *testing.T) {
	for _, r := range []*protocols.Request{
		request(messages, `{"messages":[{"content":[{"type":"tool_result","content":[{"type":"scroll","words":"a"}]}]}]}`),
		request(messages, `{"messages":[{"content":[{"type":"tool_result","content":"a","Content":"b"}]}]}`),
		request(responses,
			`{"input":[{"type":"function_call_output","output":[{"type":"input_file","file_data":"data:text/plain;base64,!"}]}]}`),
		request(frame, `{"type":"conversation.item.create"}`),
		request("UPGRADE gw.test/v1/realtime", ""),
		request("POST gw.test/model/m/converse", "{}"),
	} {
		if spans, err := (Decoder{}).ToolResults(r); err == nil {
			t.Errorf("%s %s: got %v", r.Path, r.Body, spans)
		}
	}
}

func TestRefusalsHaveTheFormOfTheirAPI(t *testing.T) {
	why := protocols.Refusal{Status: http.StatusForbidden, Message: "no"}
	for line, want := range map[string]string{
		messages: `{"type":"error","error":{"type":"permission_error","message":"no"}}`,
		chats:    `{"error":{"type":"permission_error","message":"no"}}`,
		generate: `{"error":{"code":403,"status":"PERMISSION_DENIED","message":"no"}}`,
	} {
		status, body := (Decoder{}).Refuse(request(line, ""), why, http.Header{})
		if status != why.Status || string(body) != want {
			t.Errorf("%s: got %d %s", line, status, body)
		}
	}
	got := (Decoder{}).RefuseMessage(request(frame, ""), why)
	if string(got) != `{"type":"error","status":400,"error":{"type":"permission_error","message":"no"}}` {
		t.Errorf("got %s", got)
	}
}

// FuzzDecode checks that what is read is JSON by the common rules, and that nothing of a span is left once it is withheld.
func FuzzDecode(f *testing.F) {
	for _, c := range slices.Concat(decodings, withholdings) {
		sent, _ := sides(c.body)
		f.Add(c.line, sent)
	}
	f.Fuzz(func(t *testing.T, line, body string) {
		d, r := Decoder{}, request(line, body)
		if len(d.Decode(r)) == 0 {
			t.Fatal("no action")
		}
		spans, err := d.ToolResults(r)
		if err != nil || len(spans) == 0 {
			return
		}
		if _, err := protocols.ParseJSON(r.Body); err != nil {
			t.Fatal(err)
		}
		all := make([]int, len(spans))
		for i := range all {
			all[i] = i
		}
		r.Body, err = d.Withhold(r, all, `"`)
		if err != nil {
			t.Fatal(err)
		}
		spans, err = d.ToolResults(r)
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range spans {
			if strings.Trim(strings.ReplaceAll(s.Text, "output", ""), "\"\n") != "" {
				t.Fatalf("%q is left in %s", s.Text, r.Body)
			}
		}
	})
}

// BenchmarkTurn200 reads a chat with 200 results of 16 kB.
func BenchmarkTurn200(b *testing.B) {
	turn := `{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"Read","input":{"file_path":"a.go"}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":"` +
		strings.Repeat(`\tif err := step(\"one\"); err != nil { return err }\n`, 310) + `"}]},`
	r := request(messages, `{"model":"m","messages":[`+strings.Repeat(turn, 200)+`{"role":"user","content":"go on"}]}`)
	b.Run("Decode", func(b *testing.B) {
		b.SetBytes(int64(len(r.Body)))
		for b.Loop() {
			if actions := (Decoder{}).Decode(r); actions[0].Verb != verbInfer {
				b.Fatal(actions)
			}
		}
	})
	b.Run("Spans", func(b *testing.B) {
		b.SetBytes(int64(len(r.Body)))
		for b.Loop() {
			if spans, err := (Decoder{}).ToolResults(r); len(spans) != 200 {
				b.Fatal(len(spans), err)
			}
		}
	})
}
