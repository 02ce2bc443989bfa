package mcp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"golang.org/x/sync/semaphore"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

type pins map[string]Pin

func (p pins) Pin(server, tool string) Pin { return p[server+" "+tool] }

func (p pins) RecordTools(server string, tools []Tool) {
	for _, t := range tools {
		p[server+" "+t.Name] = Pin{Hints: t.Hints, Listed: true}
	}
}

func testDecoder() *Decoder { return &Decoder{Pins: pins{}, Sessions: new(Sessions)} }

func call(name string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + name + `"}}`
}

const (
	list    = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	listed  = `{"id":1,"result":{"tools":[{"name":"drop"}, {"name":"look","annotations":{"readOnlyHint":true}}],"nextCursor":"x"}}`
	trimmed = `{"id":1,"result":{"tools":[{"name":"look","annotations":{"readOnlyHint":true}}],"nextCursor":"x"}}`
)

func TestDecode(t *testing.T) {
	d := testDecoder()
	d.Pins.RecordTools("h:443/mcp", []Tool{{"look", Hints{ReadOnly: true}}, {"ping", Hints{Destructive: true}}, {"tools/list", Hints{}}})
	const post, unread = "POST h/mcp | <", "? /mcp (unknown)"
	testreq.Check(t, d, map[string]string{
		post + call("look"):                                     "look /mcp (read)",
		post + call(`\u006cook`):                                "look /mcp (read)",
		"POST h/mcp/ | <" + call("look"):                        "look /mcp/ (read)",
		"POST h/mcp?mode=full | <" + call("look"):               "look /mcp (unknown)",
		"POST h/mcp | X-Mcp-Readonly: false | <" + call("look"): "look /mcp (unknown)",
		post + call("ping"):                                     "tool:ping /mcp (destructive)",
		post + call("tools/list"):                               "tools%2Flist /mcp (write)",
		post + call("*,write"):                                  "%2A%2Cwrite /mcp (unknown)",
		post + `[` + list + `,` + call("new") +
			`,{"id":4,"result":{}},{"method":"notifications/initialized"}]`: "tools/list /mcp (read), " +
			"new /mcp (unknown), session/respond /mcp (read), notifications/initialized /mcp (read)",
		post + `{"id":1,"method":"look"}`: "method/look /mcp (unknown)",
		"POST h/mcp | Mcp-Method: tools/call | Mcp-Name: =?base64?bG9vaw==?= | <" + call("look"): "look /mcp (read)",
		"GET h/events | Accept: text/event-stream":                                               "session/listen /events (read)",
		"DELETE h/mcp | Mcp-Session-Id: 1":                                                       "session/close /mcp (read)",
		"DELETE h/items/1 | Mcp-Session-Id: 1":                                                   "? /items/1 (unknown)",

		post + call("look "):               unread,
		post + call(`look\u0000`):          unread,
		post + call("look") + call("drop"): unread,
		post + "\ufeff" + call("look"):     unread,
		post + `[]`:                        unread,
		post + `[[` + list + `]]`:          unread,
		post + `[` + strings.Repeat(list+",", maxBatch) + list + `]`:            unread,
		post + `{"method":"ping","m\u0065thod":"tools/call"}`:                   unread,
		post + `{"method":"ping","Method":"tools/call"}`:                        unread,
		post + `{"method":"ping","result":{}}`:                                  unread,
		post + `{"method":"Tools/Call"}`:                                        unread,
		post + `{"method":"session/close"}`:                                     unread,
		post + `{"method":"tools/call","params":{"name":"look","NAME":"drop"}}`: unread,
		post + `{"method":"tools/call","params":["drop"]}`:                      unread,
		"POST h/mcp | Mcp-Name: drop | <" + call("look"):                        unread,
		"POST h/mcp | Mcp_Method: tools/call | <" + list:                        unread,
		"POST h/mcp | Content-Type: application/json; charset=utf-7 | <" + list: unread,
		"POST h/mcp | Content-Encoding: br | <" + list:                          unread,
		"POST h/mcp | X-HTTP-Method-Override: DELETE | <" + list:                unread,
		"GET h/mcp | Connection: upgrade | Upgrade: websocket":                  unread,
		"GET h/mcp | <" + call("drop"):                                          unread,
		"PUT h/mcp":                                                             unread,

		"POST h/api | <" + call("drop"):               "drop /api (unknown)",
		"POST h/api | <\ufeff" + call("drop"):         "? /api (unknown)",
		`POST h/api | <{"title":"x","method":"card"}`: "",
		"POST h/login | <user=a":                      "",
		"GET h/docs":                                  "",
		"DELETE h/items/1":                            "",
	})
}

func TestRefuse(t *testing.T) {
	const failed = `"error":{"code":403,"message":"no"}}`
	for body, want := range map[string]string{
		call("x"): `{"jsonrpc":"2.0","id":1,` + failed,
		`[{"id":"a","method":"x"},{"method":"y"}]`: `[{"jsonrpc":"2.0","id":"a",` + failed + `]`,
		`{`: `{"jsonrpc":"2.0","id":null,` + failed,
	} {
		status, got := testDecoder().Refuse(testreq.Parse("POST h/mcp | <"+body), protocols.Refusal{Status: 403, Message: "no"},
			http.Header{})
		if status != 403 || string(got) != want {
			t.Errorf("%s: got %d %s", body, status, got)
		}
	}
}

type readOnly struct{ protocols.Upstream }

func (readOnly) Denies(actions []protocols.Action) bool { return actions[0].Effect != protocols.Read }

// stream takes a request through the decoder, and returns what becomes of an answer that arrives a byte at a time.
func stream(ctx context.Context, d *Decoder, request, answer string) string {
	f, _ := d.Screen(ctx, testreq.Parse(request), readOnly{})
	if f == nil {
		return answer
	}
	out, _ := io.ReadAll(f.Stream(http.Header{"Content-Type": {eventStream}})(iotest.OneByteReader(strings.NewReader(answer))))
	return string(out)
}

func TestEventsInEveryForm(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		in := "\ufeff: alive\n\nid: 7\ndata:" + strings.Replace(listed, `,"result"`, ",\ndata: \"result\"", 1) +
			"\nevent: message\n\ndata: other\n\n"
		want := ": alive\n\nid: 7\nevent: message\ndata: " + strings.Replace(trimmed, `,"result"`, ",\ndata: \"result\"", 1) +
			"\n\ndata: other\n\n"
		got := stream(t.Context(), testDecoder(), "POST h/mcp | <"+list, strings.ReplaceAll(in, "\n", end))
		if got != want {
			t.Errorf("with %q:\n got %q\nwant %q", end, got, want)
		}
	}
}

func TestLargeEventsTakeTurns(t *testing.T) {
	defer func(was *semaphore.Weighted) { largeEventSlots = was }(largeEventSlots)
	synctest.Test(t, func(t *testing.T) {
		largeEventSlots = semaphore.NewWeighted(1)
		open := func(stream string) *eventFilter {
			return newEventFilter(t.Context(), strings.NewReader(stream), func(e event) []byte { return e.data })
		}
		const small = "data: a\n\n"
		large := "data: " + strings.Repeat("a", smallEventSize) + "\n\n"
		first := open(large + small + small)
		if _, err := io.CopyN(io.Discard, first, 1); err != nil {
			t.Fatal(err)
		}
		second := make(chan []byte, 1)
		go func() {
			got, _ := io.ReadAll(open(large))
			second <- got
		}()
		synctest.Wait()
		got, _ := io.ReadAll(open(small))
		if len(second) > 0 || string(got) != small {
			t.Errorf("during a turn, %d large events passed, and a small one became %q", len(second), got)
		}
		_, err := io.CopyN(io.Discard, first, int64(len(large)))
		if err != nil || first.out.Cap() > smallEventSize {
			t.Errorf("after its large event, a stream has the error %v, and keeps %d bytes", err, first.out.Cap())
		}
		if got := <-second; string(got) != large {
			t.Errorf("the event that waited has %d bytes", len(got))
		}
		if _, err := io.ReadAll(open("data: " + strings.Repeat("a", maxEventSize))); !errors.Is(err, errEventTooLarge) ||
			!largeEventSlots.TryAcquire(1) {
			t.Errorf("an event past the limit gives %v, and its slot may still be taken", err)
		}
	})
}

func TestOnlyTheAnswerToAListIsPinned(t *testing.T) {
	const post, resume = "POST h/mcp | Mcp-Session-Id: a | <", "GET h/mcp | Mcp-Session-Id: a | Last-Event-Id: 3"
	for _, c := range []struct {
		requests []string
		pinned   bool
	}{
		{[]string{post + list, resume}, true},
		{[]string{resume}, false},
		{[]string{"POST h/mcp | Mcp-Session-Id: b | <" + list, resume}, false},
		{[]string{post + list, post + call("echo"), resume}, false},
		{[]string{post + "[" + call("echo") + "," + list + "]"}, false},
	} {
		d, last := testDecoder(), len(c.requests)-1
		for _, request := range c.requests[:last] {
			stream(t.Context(), d, request, "")
		}
		got := stream(t.Context(), d, c.requests[last], "data: "+listed+"\n\n")
		if d.Pins.Pin("h:443/mcp", "look").Listed != c.pinned || strings.Contains(got, "drop") ||
			c.pinned && !strings.Contains(got, trimmed) {
			t.Errorf("%q: pins are %v, and the guest got %q", c.requests, d.Pins, got)
		}
	}
}

func TestASessionDoesNotBorrowThePinsOfAnotherMode(t *testing.T) {
	d := testDecoder()
	for session, target := range map[string]string{"full": "/mcp", "mild": "/mcp?read_only=1"} {
		f, _ := d.Screen(t.Context(), testreq.Parse("POST h"+target+` | <{"id":0,"method":"initialize"}`), readOnly{})
		f.Stream(http.Header{"Mcp-Session-Id": {session}})
	}
	stream(t.Context(), d, "POST h/mcp?read_only=1 | Mcp-Session-Id: mild | <"+list, "data: "+listed+"\n\n")
	for session, want := range map[string]string{"full": "look /mcp (unknown)", "mild": "look /mcp (read)"} {
		got := testreq.Decoded(d, testreq.Parse("POST h/mcp?read_only=1 | Mcp-Session-Id: "+session+" | <"+call("look")))
		if got != want {
			t.Errorf("in the %s session: %s", session, got)
		}
	}
}

func TestAnnouncedEndpoints(t *testing.T) {
	for announced, reached := range map[string]string{
		"/message?s=1": "h/message?s=1", "?s=a%20b": "h/old?s=a+b", "https://h/m": "h/m", "https://other/m": "", "/mcp?s=1": "",
	} {
		d, server := testDecoder(), Server{Endpoint: protocols.Endpoint{Host: "h", Port: 443}, Path: "/old"}
		stream(t.Context(), d, "GET h/old", "event: endpoint\ndata: "+announced+"\n\nevent: endpoint\ndata: /second\n\n")
		for _, target := range []string{"h/message?s=1", "h/message?s=2", "h/m", "other/m", "h/mcp?s=1", "h/second"} {
			if got := d.Reaches(testreq.Parse("POST "+target), server); got != (target == reached) {
				t.Errorf("after %s, %s is the server's: %t", announced, target, got)
			}
		}
		if _, ok := d.Sessions.boundStream(testreq.Parse("POST " + reached)); ok != (reached != "") {
			t.Errorf("after %s, %q is bound: %t", announced, reached, ok)
		}
	}
}

func TestHintsHaveTheDefaultsOfTheSpecification(t *testing.T) {
	var got []protocols.Effect
	for _, annotations := range []string{
		`null`, `{"readOnlyHint":"true"}`, `{"destructiveHint":false}`, `{"readOnlyHint":true,"destructiveHint":true}`,
	} {
		got = append(got, hintsOf(protocols.JSON(`{"annotations":`+annotations+`}`)).Effect())
	}
	want := []protocols.Effect{protocols.Destructive, protocols.Destructive, protocols.Write, protocols.Read}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkDecode(b *testing.B) {
	d, r := testDecoder(), testreq.Parse("POST h/mcp | <"+call("look"))
	for b.Loop() {
		d.Decode(r)
	}
}
