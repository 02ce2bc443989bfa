package offer_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/internal/builtin"
	"verbot/internal/policy"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// said returns an offer's line, or the reason that it has none.
func said(o offer.Offer) string { return o.Line + o.Reason }

func TestOffers(t *testing.T) {
	const gitReadOnly, k8sReadOnly = "allow git git.example.com read-only", "allow k8s k8s.example.com read-only"
	scaleToZero := "PATCH " + workloads + "web" + asPatch + `{"spec":{"replicas":0}}`
	for _, c := range []struct{ rules, request, want string }{
		{gitReadOnly, opening, "allow git =git.example.com:443 push(write) on acme/app"},
		{"deny git git.example.com on **:refs/heads/main\n" + gitReadOnly, opening, "push(write) on acme/app"},
		{gitReadOnly, push("acme/app", oldID, noID, "refs/heads/x"), "delete(destructive) on acme/app:refs/heads/x"},
		{gitReadOnly, push("acme/app", oldID, newID, "refs/heads/x"), "push(write) on acme/app:refs/heads/x"}, // not known to be forced
		{"ask git git.example.com", push("acme/app", noID, newID, "refs/heads/x"), "create(write) on acme/app:refs/heads/x"},
		{k8sReadOnly, scaleToZero, "patch(destructive) on dev/deployments.apps/web"},
		{k8sReadOnly, "GET " + dev + "secrets/db", "get(secret) on dev/secrets/db"},
		{k8sReadOnly, "PATCH " + dev + "secrets/db" + asPatch + "{}", "patch(secret),patch(write) on dev/secrets/db"},
		{"allow aws amazonaws.com read-only", batch("orders", "Delete"), "dynamodb:BatchWriteItem(destructive) on us-east-1/orders"},
		{"allow postgres db.example.com block-destructive", "ALTER TABLE public.users DROP COLUMN email",
			"alter(destructive) on shop/public.users"},
		{"default deny", "GET web.example.com/a", "allow web =web.example.com:443 *(read)"},
		{"allow web web.example.com on /public/**", "GET web.example.com/a", "GET(read) on /a"},
		{"allow web web.example.com GET(read) on /public/**", "GET web.example.com/a", "GET(read) on /a"},
		{"allow web * read-only on /public/**", "GET web.example.com/a", "GET(read) on /a"},
		{"allow postgres db.example.com select(read) on shop/public.notes", "TABLE public.users", "select(read) on shop/public.users"},
		{"allow web web.example.com POST(write) on /a", "GET web.example.com/a", "*(read)"},
		{"default deny", "PUT web.example.com/a%20%23b", `PUT(write) on "/a #b"`},
		{"use claude", "GET browser-intake-us5-datadoghq.com/x", "GET(read) on /x"},

		// A web rule for these paths would allow whatever their protocol can do.
		{"allow web git.example.com read-only", push("acme/app", noID, newID, "refs/heads/x"),
			"allow git =git.example.com:443 push(write) on acme/app:refs/heads/x"},
		{"default deny", opening, "allow git =git.example.com:443 push(write) on acme/app"},
		{"default deny", batch("orders", "Put"), "dynamodb:BatchWriteItem(write) on us-east-1/orders"},
		{"default deny", "POST mcp.example.com/mcp | <" + `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"x"}}`,
			"x(unknown) on /mcp"},

		{"deny k8s k8s.example.com destructive\nallow k8s k8s.example.com", scaleToZero,
			":1 covers this: deny k8s k8s.example.com destructive"},
		{"allow k8s k8s.example.com read-only on dev/**\ndeny k8s k8s.example.com patch", scaleToZero,
			":2 covers this: deny k8s k8s.example.com patch"},
		{k8sReadOnly + "\ndeny web k8s.example.com PATCH", scaleToZero, "covers this: deny web k8s.example.com PATCH"},
		{"deny git git.example.com create,update\n" + gitReadOnly, opening, "covers this: deny git git.example.com create,update"},
		{"deny *", "GET web.example.com/a", "covers this: deny *"},
		{"default deny", "PUT web.example.com/a*", "its resource cannot be written in a rule"},
		{"default deny", "PUT web.example.com/a/../b", "cannot tell what it would touch"},
		{"deny postgres db.example.com drop\nallow web db.example.com read-only\ndefault allow", "TABLE public.users", "it is not HTTP"},
		{"default allow", "PUT web.example.com/a", offer.AlreadyAllowed},
	} {
		if got := said(mustLoad(t, c.rules).offer(c.request)); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s\n%q\n got: %s\nwant: %s", c.rules, c.request, got, c.want)
		}
	}
}

func TestOffersForConnections(t *testing.T) {
	for _, c := range []struct{ rules, host, want string }{
		{"default deny", "h.example.com", "allow tcp =h.example.com:22"},
		{"deny h.example.com", "h.example.com", "covers this: deny h.example.com"},
		{"ask tcp h.example.com\nallow web h.example.com read-only", "h.example.com",
			"switch off the rules that read this host's requests"},
		{"credential h token hosts=h.example.com:22 from=env:H optional", "h.example.com",
			"switch off the checks on this host's credential"},
		{"default deny", "169.254.169.254", "this machine's credentials"}, // nothing is dialled
	} {
		got := said(mustLoad(t, c.rules).Offers.For(offer.Refusal{To: protocols.Endpoint{Host: c.host, Port: 22}}))
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%s\n got: %s\nwant: %s", c.rules, got, c.want)
		}
	}
	both := mustLoad(t, "allow web =h.example.com:22 *(read)\nallow tcp =h.example.com:22")
	flow := both.Firewall.Flow(protocols.Endpoint{Host: "h.example.com", Port: 22})
	if flow.Opaque.Verdict != firewall.Allow {
		t.Error("a grant undoes the tcp offer below it")
	}
}

func TestNoOfferLiftsABaseRule(t *testing.T) {
	base := filepath.Join(t.TempDir(), "base.rules")
	if err := os.WriteFile(base, []byte("deny web h.example.com DELETE\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Loader{Protocols: builtin.Protocols, Text: "default deny", Base: base}.Load()
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]string{
		"DELETE h.example.com/a": "base.rules:1: deny web h.example.com DELETE",
		"PUT h.example.com/a":    "PUT(write) on /a",
	} {
		r := testreq.Parse(request)
		got := said(p.Offers().For(offer.Refusal{To: r.To, Request: r, Actions: protocols.Web(r)}))
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s\n got: %s\nwant: %s", request, got, want)
		}
	}
}

// What VERB(EFFECT) means in rules that a user writes.
func TestPairsInRules(t *testing.T) {
	const db, cluster = "postgres db.example.com ", "k8s k8s.example.com "
	const dropColumn, addColumn = "ALTER TABLE public.users DROP COLUMN email", "ALTER TABLE public.users ADD COLUMN n int"
	const dropTable, read = "DROP TABLE public.users", "SELECT * FROM public.users"
	type verdicts = map[string]string
	for rules, want := range map[string]verdicts{
		"allow " + db + "read-only,alter(destructive); allow " + db: {
			dropColumn: "allow", addColumn: "deny", dropTable: "deny", read: "allow",
		},
		"allow " + db + "ALTER(Destructive); allow " + db + "read-only": {
			dropColumn: "allow", addColumn: "deny", dropTable: "deny", read: "allow",
		},
		"deny " + db + "alter(destructive); allow " + db: {dropColumn: "deny", addColumn: "allow", dropTable: "allow"},
		"ask " + db + "alter(destructive); allow " + db:  {dropColumn: "ask", addColumn: "allow"},
		"allow " + db + "drop(destructive) on shop":      {"DROP SCHEMA old": "allow", dropTable: "deny"},
		"allow " + db + "drop(destructive) on shop/**":   {dropTable: "allow"},

		// A grant is an exception to a wider deny, and a narrower one still holds.
		"allow " + db + "alter(destructive) on shop/public.users; deny " + db + "destructive": {dropColumn: "allow", dropTable: "deny"},
		"allow " + db + "alter(destructive) on shop/public.users; deny " + db + "on shop":     {dropColumn: "allow"},
		"allow " + db + "alter(destructive); deny " + db + "on shop/public.users": {
			dropColumn: "deny", "ALTER TABLE public.a DROP b": "allow",
		},
		"deny " + db + "on shop/public.users; allow " + db + "alter(destructive)": {dropColumn: "deny"},

		// A patch that cannot be read may be a destructive one.
		"deny " + cluster + "patch(destructive); allow " + cluster: {"PATCH " + workloads + "web" + asPatch + "{": "deny"},
		// A web grant does not open what a decoder finds to be worse, or what its rules refuse.
		"allow web k8s.example.com *(read); allow " + cluster + "read-only on dev/pods/**; deny " + cluster + "on dev/services/**": {
			"GET " + dev + "secrets/db": "deny", "GET " + dev + "services": "deny", "GET " + dev + "configmaps": "allow",
		},
		"allow web mcp.example.com POST(write) on /mcp; allow mcp mcp.example.com read-only": {rpc("/mcp", "tools/call", "wipe"): "deny"},
	} {
		g := mustLoad(t, strings.ReplaceAll(rules, "; ", "\n"))
		for request, verdict := range want {
			if got := g.verdict(request).String(); got != verdict {
				t.Errorf("%s\n%s: got %s, want %s", rules, request, got, verdict)
			}
		}
	}
}

func TestPairsThatDoNotLoad(t *testing.T) {
	for rules, want := range map[string]string{
		"allow git h push(writes)":            `:1:18: "writes" is not an effect; did you mean "write"?`,
		"allow git h psuh(write)":             `did you mean "push"?`,
		"allow git h push(write,destructive)": `an item takes one effect`,
		"allow git h push (write)":            `"(write)" is one word too many`,
		"allow git h (write)":                 `write VERB(EFFECT)`,
		"allow git h push()":                  `is not an effect`,
		"allow git h push(write)x":            `write VERB(EFFECT)`,
		"allow web h DELTE(destructive)":      `did you mean "DELETE"?`,

		"deny git h destructive\ndeny git h delete(destructive)": "can never be reached",
		"allow git h read-only\nask git h delete(destructive)":   "can never be reached",
	} {
		_, err := load(t, rules)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", rules, err, want)
		}
	}
	mustLoad(t, "deny git h delete(destructive)\ndeny git h force-push(destructive)\nallow git h push(write)\ndeny git h")
}
