package proxy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/model"
)

// converse opens a socket to an origin that echoes, and returns a way to send a message in two frames and get its answer.
func converse(t *testing.T, rules string) (l *lab, heard *[]string, say func(string) string) {
	heard = new([]string)
	l = newLab(t, rules, func(w http.ResponseWriter, r *http.Request) {
		conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		defer conn.CloseNow()
		conn.SetReadLimit(-1)
		for kind, message, err := conn.Read(r.Context()); err == nil; kind, message, err = conn.Read(r.Context()) {
			note(l, heard, string(message))
			conn.Write(r.Context(), kind, message)
		}
	})
	l.useHTTP1()
	conn, _, err := websocket.Dial(t.Context(), apiURL+"/v1/responses",
		&websocket.DialOptions{HTTPClient: l.client, CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.CloseNow() })
	conn.SetReadLimit(-1)
	return l, heard, func(message string) string {
		if w, err := conn.Writer(t.Context(), websocket.MessageText); err == nil {
			w.Write([]byte(message[:9]))
			w.Write([]byte(message[9:]))
			w.Close()
		}
		_, answer, err := conn.Read(t.Context())
		if err != nil {
			return "closed"
		}
		return string(answer)
	}
}

func screening(p *Policy) *Policy {
	p.Screening = &Screening{Finder: model.Decoder{}, Verdict: firewall.Deny,
		Screen: func(_ context.Context, spans []protocols.ToolResult) (found []Suspect, _ error) {
			for i, s := range spans {
				if s.Text == "planted" {
					found = append(found, Suspect{Span: i, Withhold: s.UserMessagesAfter > 0, Resolve: func(bool) error { return nil }})
				}
			}
			return found, nil
		}}
	return p
}

func TestEachMessageIsJudged(t *testing.T) {
	const rules = "allow model api.example.test infer" + withToken
	const start, result = `{"type":"response.create","model":"m",`, `"input":[{"type":"function_call_output","call_id":"1",` +
		`"output":"planted"}`
	l, heard, say := converse(t, rules)
	l.proxy.SetPolicy(screening(l.load(rules)))
	large := start + `"input":"` + strings.Repeat("x", 3*maxHead) + `"}`
	for _, c := range [][2]string{
		{start + `"tools":[{"type":"mcp","server_url":"https://mail.example.test"}]}`, "refused model connector"},
		{start + result + `]}`, "by injection"},
		{"not JSON at all", "(unknown)"},
		{large, large},
		{start + result + `,{"role":"user","content":"Go on"}]}`, "verbot has withheld"},
	} {
		if got := say(c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%.90s: got %.300s", c[0], got)
		}
	}
	got := snapshot(l, heard)
	if len(got) != 2 || slices.ContainsFunc(got, func(s string) bool { return strings.Contains(s, "planted") }) {
		t.Errorf("the origin heard %.200q", got)
	}
}

func TestScreeningCutsASocketThatIsNotRead(t *testing.T) {
	l, heard, say := converse(t, "allow web api.example.test")
	say("before the reload")
	l.proxy.SetPolicy(screening(l.load("allow web api.example.test")))
	l.proxy.mu.Lock()
	for len(l.proxy.streams) > 0 {
		l.proxy.drained.Wait()
	}
	l.proxy.mu.Unlock()
	got := say("after the reload")
	if got != "closed" || len(snapshot(l, heard)) != 1 {
		t.Errorf("got %s", got)
	}
}
