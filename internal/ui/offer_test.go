package ui

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"verbot/internal/trace"
	"verbot/protocols"
)

func TestOffersAreMadeByThePolicyAsItIsNow(t *testing.T) {
	s := launch(t)
	s.current.PolicyPath = filepath.Join(t.TempDir(), "p.rules")
	w := must(trace.Open(s.current.TracePath, "shop", 1<<20))
	defer w.Close()
	w.Write(&trace.Record{
		Kind: trace.Request, Host: "api.example.test", Port: 443, Method: "PATCH", Path: "/api/v1/namespaces/dev/configmaps/a",
		Body: trace.Seen,
		Actions: []protocols.Action{
			{Protocol: "web", Verb: "PATCH", Resource: "/api/v1/namespaces/dev/configmaps/a", Effect: protocols.Write},
		},
		Verdict: "deny", Rule: "default",
	})
	w.Write(&trace.Record{
		Kind: trace.Request, Host: "api.example.test", Port: 443, Method: "DELETE", Path: "/a", Body: trace.NoBody,
		Verdict: "deny", Rule: "default", Suggestion: "allow any *",
	})
	rows := pageBack(t, s)
	patch, deletion := rows[0], rows[1]
	if deletion.Suggestion != "" {
		t.Errorf("the page is sent the trace's suggestion: %s", deletion.Suggestion)
	}
	for _, c := range []struct {
		rules string
		row   row
		want  string
	}{
		{"default deny", deletion, "allow web =api.example.test:443 DELETE(destructive) on /a"},
		{"allow web api.example.test", deletion, "allow this now"},
		{"allow web api.example.test GET on /a\ndeny web api.example.test DELETE", deletion, "your deny at p.rules:2 covers this"},
		{"allow k8s api.example.test read-only", patch, "the trace does not hold the body"},
	} {
		if err := os.WriteFile(s.current.PolicyPath, []byte(c.rules+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		got := must(s.offer(t.Context(), rowKey{c.row.Key}))
		if got.Workspace != "shop" || got.Rule != "" && got.Reason != "" || !strings.Contains(got.Rule+got.Reason, c.want) {
			t.Errorf("%s\n got: %+v\nwant: %s", c.rules, got, c.want)
		}
	}
}
