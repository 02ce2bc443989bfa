package replay_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/firewall/judge"
	"verbot/internal/analysis/replay"
	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/policy"
	"verbot/internal/testutil/testreq"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/proxy"
	"verbot/swap"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pins stands for a server whose tools have been listed.
type pins struct{}

func (pins) RecordTools(string, []mcp.Tool) {}
func (pins) Pin(_, tool string) mcp.Pin {
	return mcp.Pin{Listed: tool != "hidden", Hints: mcp.Hints{ReadOnly: tool == "search", Destructive: tool == "drop"}}
}

func load(t testing.TB, rules string, live bool) (*proxy.Policy, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "p.rules"), []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Loader{
		Protocols: builtin.Protocols, Path: filepath.Join(dir, "p.rules"), Dirs: home.Dirs{State: dir + "/state"},
	}.Load()
	if err != nil {
		return nil, err
	}
	// It has no hash, by which replay could take a recorded verdict for granted.
	loaded := &proxy.Policy{Judge: &judge.Judge{Firewall: p.Firewall, Decoders: p.Decoders(), Routes: p.Routes}, TraceFull: p.TraceFull}
	loaded.Connectors = p.Protocols.Connectors()
	if live {
		loaded.Decoders.HTTP[mcp.Name].(*mcp.Decoder).Pins = pins{}
		loaded.Credentials = swap.NewVault(nil, func(*swap.SourceError) {}).Load(p.Credentials)
	}
	return loaded, nil
}

// A rig is a real proxy before a server on loopback.
type rig struct {
	t       *testing.T
	ca      *proxy.CA
	server  string
	records chan *trace.Record
}

func newRig(t *testing.T, origin http.HandlerFunc) *rig {
	server := httptest.NewServer(origin)
	t.Cleanup(server.Close)
	return &rig{t, must(proxy.NewCA("test")), server.Listener.Addr().String(), make(chan *trace.Record, 64)}
}

// start returns a proxy whose records have been through JSON.
func (g *rig) start(rules string) *proxy.Proxy {
	keep := func(r *trace.Record) error {
		read := new(trace.Record)
		if r.Kind == trace.Request && json.Unmarshal(must(json.Marshal(r)), read) == nil {
			g.records <- read
		}
		return nil
	}
	return proxy.New(proxy.Config{CA: g.ca, Trace: keep, Warn: func(string) {}}, must(load(g.t, rules+"\nroute "+host+" "+g.server, true)))
}

const host = "svc.example.test"

// record sends requests, written as for testreq, and returns a record for each.
func (g *rig) record(rules string, requests ...string) (records []*trace.Record) {
	p := g.start(rules)
	defer p.Close()
	for _, text := range requests {
		r := testreq.Parse(text)
		var raw bytes.Buffer
		fmt.Fprintf(&raw, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n",
			r.Method, strings.TrimSuffix(r.Path+"?"+r.Query, "?"), host, len(r.Body))
		must(0, r.Header.Write(&raw))
		fmt.Fprintf(&raw, "\r\n%s", r.Body)
		guest, ours := net.Pipe()
		go p.ServeFlow(ours, protocols.Endpoint{Host: host, Port: 80})
		go raw.WriteTo(guest)
		resp := must(http.ReadResponse(bufio.NewReader(guest), &http.Request{Method: r.Method}))
		must(io.Copy(io.Discard, resp.Body))
		resp.Body.Close()
		records = append(records, <-g.records)
		guest.Close()
	}
	return records
}

// A dialect is what random rules and requests of a protocol are made of. Angle quotes in a request hold choices.
type dialect struct {
	protocol, verbs, patterns string
	requests                  []string
}

const (
	asJSON = " | Content-Type: application/json"
	asForm = " | Content-Type: application/x-www-form-urlencoded"
)

func signed(service string) string {
	return " | Authorization: AWS4-HMAC-SHA256 Credential=key/20260101/eu-west-1/" + service +
		"/aws4_request, SignedHeaders=host, Signature=0"
}

func push(commands ...string) string {
	body := ""
	for _, c := range commands {
		line := strings.Repeat(c[:1], 40) + " " + strings.Repeat(c[1:2], 40) + c[2:]
		body += fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	return "POST /‹acme¦other›/app.git/git-receive-pack | Content-Type: application/x-git-receive-pack-request | <" + body + "0000"
}

var token = "ghp_" + strings.Repeat("aB3", 12)

var dialects = []dialect{
	{"web", "GET POST PUT DELETE", "/a/** /a/b /*/b /hook/*/run **/run", []string{
		"‹GET¦HEAD¦PUT¦DELETE¦PURGE› /‹a¦c¦a/../c¦A›/‹b¦x%2Fy›‹¦?q=1¦?_method=DELETE›",
		"POST /‹a¦c›/b" + asForm + " | <x=1‹¦&_method=DELETE¦&_method=odd›",
		"POST /‹a¦c›/b‹¦ | X-HTTP-Method-Override: DELETE¦ | X_Method_Override: PUT›",
		"GET /a/b‹¦ | Connection: Upgrade› | Upgrade: websocket",
		"POST /hook/" + token + "/‹run¦stop›",
		"GET /a/" + strings.Repeat("x", 2100) + "/‹run¦stop¦../../c›",
	}},
	{"k8s", "get list watch create update patch delete exec impersonate",
		"dev/** prod/** dev/pods/web */configmaps/* */deployments.apps/**", []string{
			"GET /api/v1/‹¦namespaces/dev/¦namespaces/prod/›‹pods¦secrets›‹¦/web¦?watch=1¦?limit=5¦?fieldSelector=metadata.name%3Dweb›‹¦ |" +
				" Impersonate-User: root›",
			"GET /‹version¦apis¦api/v1/namespaces/dev/pods/web/exec?command=sh›",
			"POST /api/v1/namespaces/‹dev¦prod›/‹pods¦configmaps›‹¦?dryRun=All›" + asJSON + ` | <{"metadata":{"name":"‹web¦db›"}}`,
			"DELETE /api/v1/namespaces/‹dev¦prod›/pods‹¦/web›‹¦?dryRun=All›" + asJSON +
				`‹¦ | <{"propagationPolicy":"Background"}¦ | <{"dryRun":["All"]}›`,
			`PATCH /apis/apps/v1/namespaces/dev/deployments/web‹¦/scale› | Content-Type: ` +
				`application/‹merge-patch+json¦apply-patch+yaml› | <‹{"spec":{"replicas":0}}¦{"spec":{"replicas":2}}¦{}¦{›`,
		}},
	{"aws", "s3:GetObject s3:PutObject s3:DeleteObject dynamodb:* iam:CreateUser ssm:GetParameter",
		"*/orders eu-west-1/** */logs/** */logs/a/** */bob", []string{
			"‹GET¦PUT¦DELETE› /‹logs¦data›‹¦/a/k¦?acl¦/a/k?uploadId=7&partNumber=1¦?list-type=2&prefix=a%2F¦?list-type=2&prefix=b›" +
				signed("s3"),
			"PUT /data/k | X-Amz-Copy-Source: ‹logs¦data›/a/k" + signed("s3"),
			"POST /logs?delete" + signed("s3") + " | <<Delete><Object><Key>‹a/k¦b›</Key></Object></Delete>",
			"POST / | X-Amz-Target: DynamoDB_20120810.‹ListTables¦GetItem¦PutItem¦DeleteTable›" + signed("dynamodb") +
				` | <{"TableName":"‹orders¦users›"‹¦,"Other":"bob"›}`,
			"POST / | X-Amz-Target: DynamoDB_20120810.ExecuteStatement" + signed("dynamodb") +
				` | <{"Statement":"‹SELECT *¦DELETE› FROM orders"}`,
			"POST / | X-Amz-Target: AmazonSSM.GetParameter" + signed("ssm") + ` | <{"Name":"bob","WithDecryption":‹true¦false›}`,
			"POST /" + asForm + signed("iam") +
				" | <Action=‹ListUsers¦CreateUser¦DeleteUser›&Version=2010-05-08&UserName=‹bob¦eve›‹¦&Path=orders¦&action=x›",
			"‹GET¦DELETE› /2015-03-31/functions/‹bob¦fn›" + signed("lambda"),
		}},
	{"git", "fetch push create update force-push delete", "acme/** acme/app **:refs/heads/main acme/app:refs/heads/dev/*", []string{
		"GET /‹acme¦other›/app.git/info/refs?service=git-‹upload¦receive›-pack",
		"POST /‹acme¦other›/app.git/git-upload-pack | <‹0000¦oops›",
		"POST /acme/app.git/info/lfs/objects/batch" + asJSON + ` | <{"operation":"‹download¦upload›"}`,
		push(), push("01 refs/heads/dev/x"), push("12 refs/heads/main"), push("10 refs/heads/main"), push("12 refs/tags/v1"),
		push("01 refs/heads/dev/x", "12 refs/heads/dev/y"), push("11 refs/heads/main"),
	}},
	{"oci", "pull push delete", "team/** team/app team/app:dev-* base/**", []string{
		"GET /‹v2/¦token?service=registry&scope=x¦v2/_catalog¦v2/team/app/tags/list?n=5›",
		"‹GET¦DELETE› /v2/‹team¦base›/app/manifests/‹v1¦dev-1¦sha256:" + strings.Repeat("a", 64) + "›",
		"PUT /v2/‹team¦base›/app/manifests/‹v1¦dev-1›‹¦?tag=v2›" + asJSON + " | <{}",
		"POST /v2/team/app/blobs/uploads/‹¦?mount=sha256:a&from=base/app¦?mount=sha256:a›",
	}},
	{"packages", "download search audit publish annotate delete login", "left-pad @acme/* widget", []string{
		"‹GET¦DELETE› /‹left-pad¦@acme%2fui¦-/v1/search?text=x¦api/storage/repo/left-pad?properties›",
		"PUT /‹left-pad¦@acme%2fui¦-/user/org.couchdb.user:me¦api/storage/repo/x?properties=k%3Dv›" + asJSON + " | <{}",
		"PUT /left-pad/-rev/1" + asJSON + ` | <{"‹maintainers¦versions›":[]}`,
		"POST /-/npm/v1/security/advisories/bulk" + asJSON + " | <{}",
		"POST /legacy/ | Content-Type: multipart/form-data; boundary=b | <‹file_upload¦remove_pkg›",
		"PUT /api/v1/crates/new | <\x11\x00\x00\x00{\"name\":\"‹widget¦gadget›\"}",
	}},
	{"forge", "merge get create update delete", "acme/** acme/app **:refs/heads/main acme/app:refs/heads/dev/*", []string{
		"‹GET¦DELETE› /api/v3/repos/‹acme¦other›/app‹¦/issues?state=open¦/git/refs/heads/main›",
		"PATCH /api/v3/repos/acme/app/git/refs/heads/‹main¦dev/x›" + asJSON + ` | <{"force":‹true¦false›}`,
		"PUT /api/v3/repos/acme/app/‹contents/f¦pulls/1/merge›" + asJSON + ` | <{"branch":"‹main¦dev/x›"}`,
		"POST /api/v4/projects/acme%2Fapp/repository/branches?branch=‹main¦dev/x›",
		"POST /api/graphql" + asJSON + ` | <{"query":"‹{viewer{login}}¦mutation{deleteIssue(input:{}){clientMutationId}}›"}`,
		"GET /api/graphql?query=%7Bviewer%7Blogin%7D%7D",
	}},
	{"mcp", "search drop note resources/read", "/mcp /other", []string{
		"POST /‹mcp¦other›" + asJSON + ` | <{"jsonrpc":"2.0","id":1,"method":"‹initialize¦tools/list¦resources/read¦odd›"}`,
		"POST /‹mcp¦other›" + asJSON + ` | <{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"‹search¦drop¦note¦hidden›"}}`,
		"‹GET¦DELETE› /‹mcp¦other›‹¦ | Accept: text/event-stream¦ | Mcp-Session-Id: 7›",
		"POST /other" + asJSON + " | <{}",
	}},
	{"model", "infer upload web-search web-fetch", "small-* large-*", []string{
		"POST /v1/messages" + asJSON + ` | <{"model":"‹small¦large›-1","messages":[]‹¦,"tools":[{"type":"web_search_20250305",` +
			`"name":"web_search"}]¦,"tools":[{"type":"web_fetch_20250910","name":"web_fetch"}]›}`,
		"GET /v1/models", "POST /v1/files | <data",
	}},
}

type dice struct{ *rand.Rand }

func (d dice) word(words string) string {
	all := strings.Fields(words)
	return all[d.IntN(len(all))]
}

func (d dice) fill(template string) string {
	for {
		before, rest, found := strings.Cut(template, "‹")
		if !found {
			return template
		}
		choices, after, _ := strings.Cut(rest, "›")
		all := strings.Split(choices, "¦")
		template = before + all[d.IntN(len(all))] + after
	}
}

// rules returns a policy that loads, and has rules of the dialect and a few of web.
func (d dice) rules(t *testing.T, own dialect) string {
	for {
		var lines []string
		for i := range 1 + d.IntN(4) {
			of := own
			if i > 0 && d.IntN(6) == 0 && own.protocol != "postgres" {
				of = dialects[0]
			}
			verdict, list := d.word("allow allow allow deny ask"), d.word(of.verbs+" read write destructive")
			if verdict == "allow" {
				list = d.fill("‹¦read-only¦block-destructive¦ask-before-write¦read-only," + list + "¦" + list + "›")
			}
			lines = append(lines, fmt.Sprintf("%s %s %s %s", verdict, of.protocol, host, list)+d.fill("‹¦ on "+d.word(of.patterns)+"›"))
		}
		rules := strings.Join(append(lines, "default "+d.word("deny deny allow ask")), "\n")
		if _, err := load(t, rules, false); err == nil {
			return rules
		}
	}
}

func ruled(r *trace.Record) string {
	if r.RuleVerdict != "" {
		return r.RuleVerdict
	}
	return r.Verdict
}

// A score counts the replays of one kind, and those that have given a verdict.
type score struct{ decided, all int }

// check fails for a wrong verdict.
func (s *score) check(t *testing.T, rules string, recorded, live *trace.Record, p *proxy.Policy) {
	t.Helper()
	o := replay.Judge(p.Judge, replay.FromRecord(recorded))
	s.all++
	if o.Verdict == replay.Undecided {
		return
	}
	s.decided++
	if o.Verdict != ruled(live) {
		t.Fatalf("live %s by %s for %v, replayed %s by %s for %v\n%s\n%.1500s",
			ruled(live), live.Rule, live.Actions, o.Verdict, o.Rule, o.Actions, rules, must(json.Marshal(recorded)))
	}
}

func (s score) want(t *testing.T, what string, percent int) {
	t.Helper()
	t.Logf("%s: %d of %d decided", what, s.decided, s.all)
	if s.decided*100 < s.all*percent {
		t.Errorf("%s: only %d of %d were decided, want %d%%", what, s.decided, s.all, percent)
	}
}

func TestLiveAndReplayAgree(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
	for seed, of := range dialects {
		t.Run(of.protocol, func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(uint64(seed), 9))}
			var same, other, cross, full score
			for range 4 {
				var requests []string
				for range 30 {
					requests = append(requests, d.fill(of.requests[d.IntN(len(of.requests))]))
				}
				open, whole := g.record("allow web "+host, requests...), g.record("set trace full\nallow web "+host, requests...)
				before := g.record("default deny", requests...)
				for range 8 {
					rules := d.rules(t, of)
					live, p := g.record(rules, requests...), must(load(t, rules, false))
					for i := range requests {
						same.check(t, rules, live[i], live[i], p)
						other.check(t, rules, before[i], live[i], p)
						cross.check(t, rules, open[i], live[i], p)
						full.check(t, rules, whole[i], live[i], p)
					}
					before = live
				}
			}
			same.want(t, "under the same rules", 90)
			other.want(t, "under other rules", 80)
			cross.want(t, "recorded as web", 25)
			full.want(t, "recorded as web, in full", 75)
		})
	}
}
