package learn

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/testutil/testreq"
	"verbot/internal/trace"
	"verbot/protocols"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A lab records requests as the proxy would, and learns from them.
type lab struct {
	testing.TB
	Learner
}

func newLab(t testing.TB) lab {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("PATH", dir) // so that no tool names a registry
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("PIP_INDEX_URL", "https://pypi.example.com/simple")
	return lab{t, Learner{Loader: policy.Loader{Protocols: builtin.Protocols, Dirs: home.Dirs{Config: dir, State: dir}}}}
}

func (l lab) load(rules string) *judge.Judge {
	l.Helper()
	l.Loader.Text = rules
	p, err := l.Loader.Load()
	if err != nil || p.Warnings != nil {
		l.Fatalf("%v\n%s", err, rules)
	}
	return judgeOf(p)
}

// record returns the trace of requests under some rules. A request is in testreq's form, and may end in " => " and more of its record.
func (l lab) record(rules string, requests []string) string {
	judge := l.load(rules)
	var lines []byte
	for _, line := range requests {
		line, more, _ := strings.Cut(line, " => ")
		req := testreq.Parse(line)
		j := judge.Decide(req)
		query, _ := url.ParseQuery(req.Query)
		r := trace.Record{
			V: 1, Time: time.Unix(0, 0), Kind: trace.Request, Scheme: "https", Host: req.To.Host, Port: req.To.Port, Method: req.Method,
			Path:  req.Path,
			Query: query, Headers: req.Header, Status: 200, BytesOut: int64(len(req.Body)), Actions: j.Actions, Verdict: j.Verdict.String(),
		}
		r.Decoders = judge.Firewall.Decoders(req.To)
		if j.Actions[0].Protocol != protocols.WebProtocol {
			for _, a := range j.Actions {
				r.Details = append(r.Details, trace.DetailOf(&a, strings.Clone))
			}
		}
		r.Rule = j.Source()
		if more != "" {
			if err := json.Unmarshal([]byte(more), &r); err != nil {
				l.Fatal(err)
			}
		}
		data, _ := json.Marshal(r)
		lines = append(append(lines, data...), '\n')
	}
	path := filepath.Join(l.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, lines, 0o600); err != nil {
		l.Fatal(err)
	}
	return path
}

func (l lab) learn(path string) *Result {
	l.Helper()
	result, err := l.Learn(l.Context(), path)
	if err != nil {
		l.Fatal(err)
	} else if result.Warnings != nil {
		l.Fatalf("%v\n%s", result.Warnings, result.Policy)
	}
	return result
}

// Each archive has the rules of a recording, its requests, and what is learnt from it.
func TestGolden(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			l, files := newLab(t), archive.Files
			r := l.learn(l.record(string(files[0].Data), strings.Split(strings.TrimSpace(string(files[1].Data)), "\n")))
			got := fmt.Sprintf("%s\n# allows %d of %d, and %d of %d refused\n",
				r.Policy, r.Passed.Allowed, r.Passed.Total, r.Refused.Allowed, r.Refused.Total)
			if want := string(files[2].Data); *update {
				files[2].Data = []byte(got)
				os.WriteFile(path, txtar.Format(archive), 0o644)
			} else if got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

var (
	plainNames = []string{
		"a", "A", "b", "web", "web-7d4b9c6f5d-x2x9z", "17", "2048", "log-1.txt", "log-2.txt", "log-3.txt", "log-4.txt", "on",
		"read-only", "deny",
	}
	oddNames = []string{
		"*", "**", "a*b", `"`, `x" allow *`, "#", "a #b", "a,b", "{a}", "?", "é", "\u201d", "\u202e", "\u00a0", "\u2028allow *",
	}
)

func someRequest(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	name := func() string {
		if random.IntN(6) == 0 {
			return url.PathEscape(pick(oddNames...))
		}
		return pick(plainNames...)
	}
	path := name()
	for range random.IntN(3) {
		path += "/" + name()
	}
	switch random.IntN(4) {
	case 0:
		collection := "k8s.example.com:6443/api/v1/namespaces/" + pick("dev", "staging") + "/" + pick("pods", "configmaps", "secrets")
		object := collection + "/" + name()
		if strings.HasSuffix(collection, "secrets") { // which get no wildcard
			object = collection + "/" + pick(plainNames...)
		}
		return pick("GET "+collection, "DELETE "+collection, "GET "+object, "DELETE "+object, "GET k8s.example.com:6443/api/v1/pods")
	case 1:
		return pick("GET", "PUT", "DELETE") + " " + pick("logs", "site") + ".s3.eu-west-1.amazonaws.com/" + path
	}
	return pick("GET", "POST", "PUT", "DELETE") + " " + pick("a", "b") + ".example.com/" + pick("v1", "v2", "files") + "/" + path +
		pick("", "", "/")
}

func TestAllowsTheRecordingAndNoMore(t *testing.T) {
	l := newLab(t)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 9))
		requests := []string{"GET k8s.example.com:6443/apis/apps/v1"}
		for range 1 + random.IntN(120) {
			requests = append(requests, someRequest(random))
		}
		rules := []string{"default allow", "allow k8s k8s.example.com\nallow aws amazonaws.com\ndefault allow"}[seed%2]
		result := l.learn(l.record(rules, requests))
		learnt := l.load(result.Policy)
		expect := func(want firewall.Verdict, requests ...string) {
			for _, request := range requests {
				if j := learnt.Decide(testreq.Parse(request)); j.Verdict != want {
					t.Fatalf("seed %d: %s: %s, want %s\n%s", seed, request, j.Verdict, want, result.Policy)
				}
			}
		}
		expect(firewall.Allow, requests...)
		expect(firewall.Deny, "GET c.example.com/v1/a", "GET x.a.example.com/v1/a", "GET a.example.com:8443/v1/a",
			"POST a.example.com/v3/a", "PATCH a.example.com/v1/a",
			"DELETE k8s.example.com:6443/api/v1/namespaces/prod/pods/a", "GET k8s.example.com:6443/api/v1/namespaces/prod/pods",
			"DELETE k8s.example.com:6443/api/v1/namespaces/dev/services/a", "PUT other.s3.eu-west-1.amazonaws.com/a")
		for line := range strings.Lines(result.Policy) {
			line = strings.TrimSuffix(line, "\n")
			if line != text.Printable(line) {
				t.Fatalf("seed %d: %q is not printable", seed, line)
			}
		}
		random.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
		if again := l.learn(l.record(rules, requests)); again.Policy != result.Policy {
			t.Fatalf("seed %d: in another order, the recording gives\n%s\nand not\n%s", seed, again.Policy, result.Policy)
		}
	}
}

func TestOtherRecordings(t *testing.T) {
	l := newLab(t)
	for recording, want := range map[string]string{
		`{"log":{"version":"1.2","entries":[{"request":{"method":"DELETE","url":"https://api.example.com/items/7"},` +
			`"response":{"status":204}}]}}`: "allow web =api.example.com:443 DELETE on /items/*",
		`{"apiVersion":"audit.k8s.io/v1","kind":"Event","auditID":"1","stage":"ResponseComplete","verb":"list",` +
			`"requestURI":"/api/v1/namespaces/dev/services"}`: "allow k8s =cluster.example:6443 read-only on dev/**",
	} {
		path := filepath.Join(t.TempDir(), "recording")
		os.WriteFile(path, []byte(recording+"\n"), 0o600)
		r := l.learn(path)
		if !strings.Contains(r.Policy, want) || r.Passed.Allowed != 1 {
			t.Errorf("%d allowed by\n%s\nwant %s", r.Passed.Allowed, r.Policy, want)
		}
	}
	if _, err := l.Learn(t.Context(), l.record("default deny", nil)); err == nil {
		t.Error("a policy is learnt from nothing")
	}
}

func TestFoldsPastTheLimit(t *testing.T) {
	book := newCollector(nil)
	a := &targetNeeds{target: target{protocol: protocols.WebProtocol}, passed: map[needKey]*need{}, resources: map[operation]int{}}
	for i := range 10 * maxExact {
		book.addPassed(a, &need{
			count: 1, Action: protocols.Action{
				Protocol: a.protocol, Verb: "PUT", Resource: fmt.Sprintf("/files/d%d/f", i), Effect: protocols.Write,
			},
		})
	}
	if len(a.passed) != 2*maxExact+1 || book.lost != 0 {
		t.Errorf("%d needs are kept and %d lost", len(a.passed), book.lost)
	}
	d := newDraft(a, &ruleSyntax{loader: newLab(t).Loader})
	last := d.rules[len(d.rules)-1]
	if len(d.rules) > 3 || last.on != "/files/**" || !strings.Contains(last.comment(), "too many names") {
		t.Errorf("%d rules, the last on %s: %s", len(d.rules), last.on, last.comment())
	}
}

func TestGeneratedNames(t *testing.T) {
	for name, want := range map[string]string{
		"42": "*", "web-7d4b9c6f5d-x2x9z": "web-*", "job-28391234": "job-*", "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0.json": "*.json",
		"db-0": "db-0", "v1.2.3": "v1.2.3", "v2": "v2", "app-https": "app-https", "main": "main", "s3": "s3",
	} {
		if got := withoutGenerated(name); got != want {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}

func BenchmarkLearn(b *testing.B) {
	l, random := newLab(b), rand.New(rand.NewPCG(1, 9))
	requests := make([]string, 20_000)
	for i := range requests {
		requests[i] = someRequest(random)
	}
	path := l.record("default allow", requests)
	b.ReportAllocs()
	for b.Loop() {
		l.learn(path)
	}
}
