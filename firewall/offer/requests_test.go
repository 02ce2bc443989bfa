package offer_test

import (
	"fmt"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/policy"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/sql/postgres"
)

// A service is a host, the requests that may be sent to it, and the parts of rules that a user may write for it.
type service struct {
	protocol, host string
	requests       []string
	lists, ons     []string
}

const (
	oldID, newID, noID = "1111111111111111111111111111111111111111", "2222222222222222222222222222222222222222", "0000000000000000000000000000000000000000"

	signed    = " | Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/us-east-1/%s/aws4_request, SignedHeaders=host, Signature=0"
	asJSON    = " | Content-Type: application/json | <"
	asPatch   = " | User-Agent: kubectl/v1 | Content-Type: application/merge-patch+json | <"
	dev       = "k8s.example.com/api/v1/namespaces/dev/"
	workloads = "k8s.example.com/apis/apps/v1/namespaces/dev/deployments/"
	digest    = "sha256:" + oldID + "111111111111111111111111"
	opening   = "GET git.example.com/acme/app.git/info/refs?service=git-receive-pack"
)

func push(repository, from, to, ref string) string {
	command := from + " " + to + " " + ref + "\x00report-status"
	return fmt.Sprintf("POST git.example.com/%s.git/git-receive-pack | <%04x%s0000", repository, len(command)+4, command)
}

func dynamo(operation, body string) string {
	return "POST dynamodb.us-east-1.amazonaws.com/" + fmt.Sprintf(signed, "dynamodb") + " | X-Amz-Target: DynamoDB_20120810." + operation +
		" | Content-Type: application/x-amz-json-1.0 | <" + body
}

func batch(table, kind string) string {
	return dynamo("BatchWriteItem", `{"RequestItems":{"`+table+`":[{"`+kind+`Request":{}}]}}`)
}

func s3(method, target string) string {
	return method + " s3.us-east-1.amazonaws.com/" + target + fmt.Sprintf(signed, "s3")
}

func rpc(path, method, tool string) string {
	return "POST mcp.example.com" + path + " | Mcp-Protocol-Version: 2025-06-18" + asJSON +
		`{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"name":"` + tool + `"}}`
}

func chat(model, tools string) string {
	return "POST api.anthropic.com/v1/messages" + asJSON + `{"model":"` + model + `","messages":[],"tools":[` + tools + `]}`
}

var services = []service{
	{
		"web", "web.example.com",
		[]string{
			"GET web.example.com/a", "GET web.example.com/a/b", "GET web.example.com/A", "GET web.example.com/admin/x",
			"PUT web.example.com/a",
			"PUT web.example.com/a/b", "DELETE web.example.com/a", "POST web.example.com/a", "POST web.example.com/a?_method=DELETE",
			"GET web.example.com/a | Connection: Upgrade | Upgrade: websocket", "PURR web.example.com/a", "MOVE web.example.com/a",
			"PUT web.example.com/a%20%23b", "PUT web.example.com/*", "PUT web.example.com/a/../admin/x",
			"PUT web.example.com/a%22%0Aallow%20*",
		},
		[]string{"GET", "PUT", "DELETE", "PUT(write)"}, []string{"/a", "/a/**", "/admin/**", "/A"},
	},
	{
		"git", "git.example.com",
		[]string{
			opening, "GET git.example.com/acme/app.git/info/refs?service=git-upload-pack",
			"GET git.example.com/acme/lib.git/info/refs?service=git-upload-pack",
			push("acme/app", noID, newID, "refs/heads/topic"), push("acme/app", noID, newID, "refs/heads/main"),
			push("acme/app", oldID, noID, "refs/heads/topic"), push("acme/app", oldID, noID, "refs/heads/main"),
			push("acme/app", oldID, newID, "refs/tags/v1"), push("acme/app", oldID, noID, "refs/tags/v1"),
			push("acme/lib", noID, newID, "refs/heads/topic"),
			"POST git.example.com/acme/app.git/info/lfs/objects/batch" + asJSON + `{"operation":"upload"}`,
			"POST git.example.com/acme/app.git/info/lfs/locks/1/unlock" + asJSON + `{"force":true}`,
		},
		[]string{"fetch", "push", "create", "delete", "force-push", "push(write)"},
		[]string{"acme/app", "acme/lib", "**:refs/heads/main", "acme/app:refs/tags/*"},
	},
	{
		"k8s", "k8s.example.com",
		[]string{
			"GET k8s.example.com/api | User-Agent: kubectl/v1", "GET " + dev + "pods", "GET " + dev + "pods/web", "GET " + dev + "secrets",
			"GET " + dev + "secrets/db", "GET " + dev + "secrets/tls", "DELETE " + dev + "secrets/db", "DELETE " + dev + "pods",
			"DELETE " + dev + "pods/web",
			"POST " + dev + "pods/web/eviction" + asJSON + "{}", "POST " + dev + "pods/web/exec", "POST " + dev + "pods/web/attach",
			"PATCH " + workloads + "web" + asPatch + `{"spec":{"replicas":0}}`,
			"PATCH " + workloads + "web" + asPatch + `{"spec":{"replicas":2}}`,
			"PATCH " + workloads + "api" + asPatch + `{"spec":{"replicas":0}}`, "DELETE " + workloads + "web",
			"GET " + dev + "pods | Impersonate-User: admin",
		},
		[]string{"get", "list", "patch", "delete", "patch(destructive)"},
		[]string{"dev/**", "dev/secrets/tls", "dev/pods/web", "dev/deployments/web"},
	},
	{
		"aws", "amazonaws.com",
		[]string{
			batch("orders", "Delete"), batch("orders", "Put"), batch("users", "Delete"), dynamo("DeleteTable", `{"TableName":"orders"}`),
			dynamo("Scan", `{"TableName":"orders"}`), dynamo("PutItem", `{"TableName":"orders"}`),
			s3("GET", "logs/a"), s3("GET", "logs?list-type=2"), s3("PUT", "logs/a"), s3("POST", "logs/a?uploads"), s3("DELETE", "logs/a"),
			s3("DELETE", "logs"),
			s3("PUT", "logs/b"),
		},
		[]string{
			"dynamodb:*", "dynamodb:DeleteItem", "s3:PutObject", "s3:CreateMultipartUpload",
		}, []string{"*/orders", "*/logs/**", "*/logs/b"},
	},
	{
		"postgres", "db.example.com",
		[]string{
			"SELECT * FROM public.users", "SELECT * FROM public.orders", "ALTER TABLE public.users DROP COLUMN email",
			"ALTER TABLE public.orders DROP COLUMN n",
			"DROP TABLE public.users", "TRUNCATE public.users", "DROP SCHEMA old", "INSERT INTO public.users VALUES (1)",
			"UPDATE public.users SET n = 1",
			"UPDATE public.users SET n = 1 WHERE id = 1", "INSERT INTO public.orders SELECT * FROM public.users", "DO $$ BEGIN END $$",
			"SELECT * FROM pg_catalog.pg_authid",
		},
		[]string{"select", "drop", "alter", "update(destructive)"}, []string{"shop", "shop/public.users", "shop/public.*"},
	},
	{
		"oci", "oci.example.com",
		[]string{
			"POST oci.example.com/v2/team/app/blobs/uploads/", "GET oci.example.com/v2/team/app/blobs/" + digest,
			"PUT oci.example.com/v2/team/app/manifests/" + digest,
			"DELETE oci.example.com/v2/team/app/manifests/" + digest, "PUT oci.example.com/v2/team/app/manifests/latest",
			"PUT oci.example.com/v2/team/app/manifests/dev", "DELETE oci.example.com/v2/team/app/manifests/dev",
			"POST oci.example.com/v2/team/db/blobs/uploads/",
		},
		[]string{"pull", "push", "delete"}, []string{"team/app", "team/app:latest", "team/db"},
	},
	{
		"forge", "api.github.com",
		[]string{
			"GET api.github.com/repos/acme/app", "GET api.github.com/repos/acme/lib", "DELETE api.github.com/repos/acme/app",
			"POST api.github.com/repos/acme/app/issues" + asJSON + "{}", "POST api.github.com/repos/acme/app/pulls" + asJSON + "{}",
			"PUT api.github.com/repos/acme/app/pulls/1/merge" + asJSON + "{}", "DELETE api.github.com/repos/acme/app/git/refs/heads/topic",
			"DELETE api.github.com/repos/acme/app/git/refs/heads/main",
			"PATCH api.github.com/repos/acme/app/git/refs/heads/topic" + asJSON + `{"force":true}`,
		},
		[]string{"merge", "delete", "issues/*"}, []string{"acme/app", "acme/lib", "**:refs/heads/main"},
	},
	{
		"packages", "registry.npmjs.org",
		[]string{
			"GET registry.npmjs.org/left-pad", "GET registry.npmjs.org/is-odd", "DELETE registry.npmjs.org/left-pad/-rev/1",
			"PUT registry.npmjs.org/left-pad" + asJSON + `{"name":"left-pad","versions":{"1.0.0":{}},"_attachments":{"a.tgz":{}}}`,
			"PUT registry.npmjs.org/is-odd" + asJSON + `{"name":"is-odd","versions":{"1.0.0":{}},"_attachments":{"a.tgz":{}}}`,
			"PUT registry.npmjs.org/left-pad/-rev/1" + asJSON + "{}", "PUT registry.npmjs.org/-/user/org.couchdb.user:x" + asJSON + "{}",
		},
		[]string{"download", "publish", "delete"}, []string{"left-pad", "is-odd"},
	},
	{
		"mcp", "mcp.example.com",
		[]string{
			rpc("/mcp", "initialize", ""), rpc("/mcp", "resources/list", ""), rpc("/mcp", "tools/call", "create_issue"),
			rpc("/mcp", "tools/call", "wipe"),
			rpc("/other", "tools/call", "wipe"), rpc("/mcp", "tools/call", "*"), rpc("/mcp", "tools/call", "tools/call"),
			rpc("/mcp", "tools/call", "read-only"),
			rpc("/mcp", "tools/call", "ping"), rpc("/mcp", "tools/call", "a(read),*"),
		},
		[]string{"wipe", "tools/call", "wipe(unknown)"}, []string{"/mcp", "/other"},
	},
	{
		"model", "api.anthropic.com",
		[]string{
			chat("small", ""), chat("large", ""), chat("small", `{"type":"web_search_20250305","name":"web_search"}`),
			chat("small", `{"type":"web_fetch_20250910","name":"web_fetch"}`), "DELETE api.anthropic.com/v1/files/f1",
		},
		[]string{"infer"}, []string{"small", "large"},
	},
}

// A guard is a loaded policy.
type guard struct {
	*judge.Judge
	text     string
	warnings int
}

func load(t *testing.T, text string) (*guard, error) {
	p, err := policy.Loader{Protocols: builtin.Protocols, Text: text + "\n", Dirs: home.Dirs{State: "/nonexistent/" + t.Name()}}.Load()
	if err != nil {
		return nil, err
	}
	return &guard{&judge.Judge{Firewall: p.Firewall, Decoders: p.Decoders(), Offers: p.Offers()}, text, len(p.Warnings)}, nil
}

func mustLoad(t *testing.T, text string) *guard {
	t.Helper()
	g, err := load(t, text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return g
}

// judge takes a request in testreq's form, or SQL for the database shop.
func (g *guard) judge(request string) (firewall.Verdict, offer.Refusal) {
	_, target, _ := strings.Cut(request, " ")
	if strings.Contains(target, ".com/") || strings.Contains(target, ".org/") {
		r := testreq.Parse(request)
		j := g.Decide(r)
		return j.Verdict, offer.Refusal{To: r.To, Request: r, Actions: j.Actions}
	}
	to := protocols.Endpoint{Host: "db.example.com", Port: 5432}
	actions := postgres.Explain("shop", request, func([]protocols.Action) bool { return true })
	return g.DecideStream(to, actions).Verdict, offer.Refusal{To: to, Actions: actions}
}

func (g *guard) verdict(request string) firewall.Verdict {
	verdict, _ := g.judge(request)
	return verdict
}

func (g *guard) offer(request string) offer.Offer {
	_, refusal := g.judge(request)
	return g.Offers.For(refusal)
}
