package replay_test

import (
	"os"
	"strings"
	"testing"

	"verbot/internal/analysis/replay"
	"verbot/internal/trace"
	"verbot/protocols"
)

// FuzzRead holds that an error ends a recording, and that no recording gets a deny-all policy to allow something.
func FuzzRead(f *testing.F) {
	events := event(1, "RequestReceived", "delete", "/api/v1/pods", "") + "\n" +
		event(1, "ResponseComplete", "delete", "/api/v1/pods", `,"requestObject":{}`)
	for _, seed := range []string{
		har, packed(har), events, `{"items":[` + strings.ReplaceAll(events, "\n", ",") + "]}",
		string(must(os.ReadFile("../../../testdata/formats/trace-v1.jsonl"))),
	} {
		f.Add(seed)
	}
	p, path := must(load(f, "deny k8s * delete\ndeny model * upload\ndeny git * push\ndeny aws * s3:*\ndefault deny", false)), save(f, "")
	f.Fuzz(func(t *testing.T, content string) {
		must(0, os.WriteFile(path, []byte(content), 0o600))
		ended := false
		for item, err := range replay.Read(t.Context(), path) {
			if ended || (item == nil) == (err == nil) {
				t.Fatalf("got %v, %v; after an error: %t", item, err, ended)
			} else if ended = err != nil && !trace.IsSkipped(err); err != nil {
				continue
			}
			item.Place(protocols.Endpoint{Host: host, Port: 443}, "")
			if o := replay.Judge(p.Judge, item); o.Verdict == "allow" {
				t.Errorf("%+v is allowed", o)
			}
		}
	})
}

func TestNumbersInAHARAsExportersWriteThem(t *testing.T) {
	for number, want := range map[string]string{
		"9": "undecided", "9.0": "undecided", `"9"`: "undecided", "null": "allow", `"n/a"`: "note",
	} {
		content := `{"log":{"entries":[{"request":{"method":"POST","url":"https://a.test/","headers":[{"name":"Content-Type",` +
			`"value":"application/json"}],"bodySize":N},"response":{"status":N}}]}}`
		got := replayed(t, "allow web a.test block-destructive", strings.ReplaceAll(content, ":N", ":"+number))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", number, got)
		}
	}
}
