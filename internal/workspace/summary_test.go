package workspace

import (
	"testing"

	"verbot/internal/trace"
)

func TestTheSummaryOffersARuleOrNamesTheDeny(t *testing.T) {
	var summary trafficSummary
	summary.add(&trace.Record{
		Kind: trace.Firewall, Host: "a.example", Port: 22, Verdict: "deny", Rule: "default", Suggestion: "allow tcp =a.example:22",
	})
	summary.add(&trace.Record{Kind: trace.Firewall, Host: "b.example", Port: 22, Verdict: "deny", Rule: "p.rules:1", DeniedBy: "p.rules:2"})
	const want = `verbot: 2 requests to 2 hosts, 2 refused
  1 x a connection at a.example:22, by default
      to allow it, put first: allow tcp =a.example:22
  1 x a connection at b.example:22, by p.rules:1
      your deny at p.rules:2 covers it, so no rule is offered`
	if got := summary.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
