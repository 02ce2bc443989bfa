package proxy

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/internal/trace"
)

func TestTraceKeepsContentOnlyInFullAndSecretsNever(t *testing.T) {
	foreign := "ghp_" + strings.Repeat("aB3", 12)
	secrets := `"password":"hunter2","a":"` + foreign +
		`","b":"eyJhbGciOiJub25lIn0.e30.c2ln","c":"postgres://u:hunter2@db","d":"vbt_notoneofours1234","e":"` + realToken + `"`
	for _, full := range []bool{false, true} {
		l := newLab(t, "allow aws api.example.test\ncredential api token hosts=other.example.test from=file:token",
			func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", "gzip")
				w.Header().Set("Set-Cookie", "id=hunter2")
				must(w.Write(compress("gzip", `{"answer":"pong",`+secrets+`}`)))
			})
		l.proxy.current.Load().TraceFull = full
		l.do("GET", "https://other.example.test/", nil) // so that the secret has been read
		head := []string{
			"X-Amz-Target: secretsmanager.CreateSecret", "Cookie: id=hunter2", "Authorization: Bearer hunter2", "X-Note: " + foreign,
		}
		body := `{"Name":"n","Comment":"needle","SecretString":"hunter2",` + secrets + `}`
		l.do("POST", "https://api.example.test/?access_token=hunter2&q=needle", strings.NewReader(body), head...)
		l.do("POST", "https://api.example.test/", bytes.NewReader(compress("gzip", body)), append(head, "Content-Encoding: gzip")...)
		l.proxy.Close()
		records := snapshot(l, &l.records)
		if len(records) != 3 {
			t.Fatalf("%d records", len(records))
		}
		for _, r := range records[1:] {
			line := string(must(json.Marshal(r)))
			for _, secret := range []string{"hunter2", foreign, "eyJhbG", "notoneofours", realToken} {
				if strings.Contains(line, secret) {
					t.Errorf("%s is in %s", secret, line)
				}
			}
			if strings.Contains(line, "needle") != full || strings.Contains(line, "pong") != full {
				t.Errorf("with full %t, the record is %s", full, line)
			}
		}
	}
}

func BenchmarkRecording(b *testing.B) {
	l := newLab(b, "allow web api.example.test\ncredential api token hosts=api.example.test from=file:token", nil)
	for name, body := range map[string]string{
		"activity": `{"a":1}`, "full, 64 KiB": strings.Repeat(`{"role":"user","text":"a token word"},`, 1700),
	} {
		request := *testreq.Parse("POST api.example.test/v1/items?page=2 | Content-Type: application/json | Accept: */* | <" + body)
		x := newExchange(scope{policy: l.proxy.current.Load()}, nil, guestRequest{Request: request})
		x.policy.TraceFull, x.auth.judgement = name != "activity", x.policy.Decide(&x.req.Request)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				x.completeRecord(&trace.Record{
					Kind: trace.Request, Method: x.req.Method, Path: x.req.Path, Actions: x.auth.judgement.Actions,
				})
			}
		})
	}
}
