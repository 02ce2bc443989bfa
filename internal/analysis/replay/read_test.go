package replay_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"verbot/internal/analysis/replay"
	"verbot/internal/trace"
	"verbot/protocols"
)

func save(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "recording")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// replayed returns a line for each item, note and error.
func replayed(t *testing.T, rules, content string) string {
	var out strings.Builder
	p := must(load(t, rules, false))
	for item, err := range replay.Read(t.Context(), save(t, content)) {
		switch {
		case trace.IsSkipped(err):
			out.WriteString("note\n")
		case err != nil:
			out.WriteString("error\n")
		default:
			item.Place(protocols.Endpoint{Host: host, Port: 443}, "")
			o := replay.Judge(p.Judge, item)
			fmt.Fprintln(&out, o.Verdict, o.Actions)
		}
	}
	return out.String()
}

func packed(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(s)))
	must(0, w.Close())
	return b.String()
}

// wantInEachForm reads a recording as people save it.
func wantInEachForm(t *testing.T, rules, content, want string) {
	t.Helper()
	for form, saved := range map[string]string{
		"plain": content, "gzip": packed(content), "Windows": "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content)),
	} {
		if got := replayed(t, rules, saved); got != want {
			t.Errorf("%s: got\n%swant\n%s", form, got, want)
		}
	}
}

const har = `{"log": {"version": "1.2", "pages": [{"title": "\"v\": 1"}], "entries": [
{"request": {"method": "GET", "url": "https://user@svc.example.test/a%2Fb?x#y",
	"headers": [{"name": ":authority", "value": "svc.example.test"}], "bodySize": -1}},
{"request": {"method": "GET", "url": "data:image/png;base64,AAAA"}},
{"request": {"method": "CONNECT", "url": "https://svc.example.test:443"}},
{"request": {"method": "POST", "url": "https://svc.example.test/f",
	"postData": {"mimeType": "application/x-www-form-urlencoded", "params": [{"name": "_method", "value": "DELETE"}]}}},
{"request": {"method": "POST", "url": "https://svc.example.test/f",
	"postData": {"mimeType": "application/json", "encoding": "base64", "text": "eyJfbWV0aG9kIjoiUFVUIn0="}}},
{"request": {"method": "POST", "url": "https://svc.example.test/f", "headers": [{"name": "content-length", "value": "9"}]}},
{"request": {"method": 7}},
{"request": {"method": "GET", "url": "wss://llm.example.test/v1/responses"}, "_webSocketMessages": [{"type": "send", "opcode": 1, "data": "{\"type\":\"response.create\",\"model\":\"m\",\"tools\":[{\"type\":\"web_search\"}]}"}]}
]}}`

func TestHAR(t *testing.T) {
	const rules = "allow web svc.example.test block-destructive\nallow model llm.example.test infer"
	const start = `allow [web GET /a/b (read)]
deny [web POST /f (write) web DELETE /f (destructive)]
allow [web POST /f (write) web PUT /f (write)]
undecided [web POST /f (write)]
note
`
	wantInEachForm(t, rules, har, start+"deny [model infer m (read) model web-search m (read)]\n")
	for damage, want := range map[string]string{har[:len(har)-40]: "note\n", har[:len(har)-40] + "\n\x01": "error\n"} {
		if got := replayed(t, rules, damage); got != start+want {
			t.Errorf("a damaged file gave\n%s", got)
		}
	}
}

func event(id int, stage, verb, uri, more string) string {
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"%d","stage":%q,"verb":%q,"requestURI":%q%s}`,
		id, stage, verb, uri, more)
}

func TestAuditLog(t *testing.T) {
	const rules, web = "allow k8s " + host + " block-destructive", "/apis/apps/v1/namespaces/dev/deployments/web"
	events := []string{
		event(1, "RequestReceived", "patch", web, ""),
		event(2, "RequestReceived", "watch", "/api/v1/pods?watch=true", ""),
		event(2, "ResponseStarted", "watch", "/api/v1/pods?watch=true", ""),
		event(1, "ResponseComplete", "patch", web, `,"requestObject":{"spec":{"replicas":0}}`),
		event(3, "ResponseComplete", "patch", web, ""),
		event(4, "ResponseComplete", "create", "/api/v1/namespaces/dev/pods", `,"objectRef":{"name":"db"}`),
		event(2, "ResponseComplete", "watch", "/api/v1/pods?watch=true", ""),
		event(5, "ResponseComplete", "get", web, `,"impersonatedUser":{"username":"root","groups":["system:authenticated"]}`),
		event(6, "RequestReceived", "delete", web, ""),
	}
	const want = `deny [k8s patch dev/deployments.apps/web (destructive)]
allow [k8s watch _/pods (read)]
undecided [k8s patch dev/deployments.apps/web (write)]
allow [k8s create dev/pods/db (write)]
deny [k8s get dev/deployments.apps/web (read) k8s impersonate _/users/root (unknown)]
deny [k8s delete dev/deployments.apps/web (destructive)]
`
	lines := strings.Join(events, "\n") + "\n"
	wantInEachForm(t, rules, lines, want)
	wantInEachForm(t, rules, `{"kind":"EventList","items":[`+strings.Join(events, ",\n")+"]}", want)
	wantInEachForm(t, rules, strings.ReplaceAll(lines, `{"kind"`, "{\n  \"kind\""), want)
	got := replayed(t, rules, lines+events[0][:60])
	if strings.Replace(got, "note\n", "", 1) != want || got == want {
		t.Errorf("a log that is cut short gave\n%s", got)
	}
	// Whatever the patch holds, it is no read.
	if got := replayed(t, "allow k8s "+host+" read-only", events[4]); !strings.HasPrefix(got, "deny") {
		t.Errorf("a patch under read-only gave %s", got)
	}
}

func TestTraceInEachForm(t *testing.T) {
	const record = `{"v":1,"kind":"request","host":"svc.example.test","port":443,"method":"DELETE","path":"/a","verdict":"allow"}` + "\n"
	wantInEachForm(t, "default deny", `{"v":1,"kind":"policy"}`+"\n"+record+record[:30], "deny [web DELETE /a (destructive)]\nnote\n")
	long := packed(strings.Repeat(record, 3))
	if got := replayed(t, "default deny", long[:len(long)-4]); !strings.HasPrefix(got, "deny") {
		t.Errorf("gzip without its end gave\n%s", got)
	}
	if got := replayed(t, "default deny", "hello"); got != "error\n" {
		t.Errorf("no recording gave %s", got)
	}
}

// BenchmarkMemory reports the most heap that is live during a replay, which must not grow with the recording.
func BenchmarkMemory(b *testing.B) {
	const uri = "/api/v1/namespaces/dev/pods/web"
	p := must(load(b, "allow k8s "+host+" read-only", false))
	for _, format := range []struct{ name, start, item, end string }{
		{"har", `{"log":{"entries":[`, `{"request":{"method":"DELETE","url":"https://` + host + uri + `"}},`,
			`{"request":{"method":"GET","url":"data:"}}]}}`},
		{"audit", "", event(1, "RequestReceived", "delete", uri, "") + "\n" + event(1, "ResponseComplete", "delete", uri, "") + "\n", ""},
		{
			"trace", "", `{"v":1,"kind":"request","host":"` + host + `","port":443,"method":"DELETE","path":"` + uri +
				`","verdict":"allow"}` + "\n", "",
		},
	} {
		for _, n := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(format.name, "/", n), func(b *testing.B) {
				path := save(b, format.start+strings.Repeat(format.item, n)+format.end)
				var most uint64
				for b.Loop() {
					var report replay.Report
					for item, err := range replay.Read(b.Context(), path) {
						must(item, err).Place(protocols.Endpoint{Host: host, Port: 443}, "")
						report.Add(item, replay.Judge(p.Judge, item))
						if report.Total%(n/5) == 0 {
							var stats runtime.MemStats
							runtime.GC()
							runtime.ReadMemStats(&stats)
							most = max(most, stats.HeapAlloc)
						}
					}
				}
				b.ReportMetric(float64(most)/1e6, "MB-live")
			})
		}
	}
}
