package proxy

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"verbot/internal/trace"
)

// answer has the user give these answers in turn, and notes the rules that ask.
func (l *lab) answer(asked *[]string, answers ...trace.Answer) {
	l.proxy.config.Ask = func(_ context.Context, q *Question) Answer {
		note(l, asked, q.Asked[0].Rule.Source+" "+q.Asked[0].String())
		return Answer{Result: answers[len(*asked)-1]}
	}
}

func TestAskByAddress(t *testing.T) {
	l := newLab(t, "allow web example.test\nask 203.0.113.0/24", nil)
	var asked []string
	l.answer(&asked, trace.Approved, trace.Denied)
	if r := l.do("POST", apiURL+"/first", strings.NewReader("x")); r.status != http.StatusOK {
		t.Errorf("approved: %+v", r)
	}
	// The open connection is no way round the question.
	if r := l.do("POST", apiURL+"/second", strings.NewReader("x")); r.status != http.StatusForbidden {
		t.Errorf("denied: %+v", r)
	}
	l.wantSeen("POST api.example.test/first")
}

func TestApprovalOpensNoAddress(t *testing.T) {
	l := newLab(t, "deny 198.51.100.0/24\nask 0.0.0.0/0\ndefault ask", nil)
	l.addresses = map[string]string{"a.example.test": "169.254.169.254", "b.example.test": "198.51.100.1"}
	l.proxy.config.Ask = func(context.Context, *Question) Answer { return Answer{Result: trace.Approved} }
	for host := range l.addresses {
		if r := l.do("GET", "https://"+host, nil); r.status != http.StatusForbidden {
			t.Errorf("%s: %+v", host, r)
		}
	}
	if used := strings.Join(snapshot(l, &l.network), " "); strings.Contains(used, "dial") {
		t.Errorf("the network was used: %s", used)
	}
}

func TestQuestionNamesWhatTheDecoderFound(t *testing.T) {
	l := newLab(t, "ask web api.example.test POST\nallow k8s api.example.test", nil)
	var asked []string
	l.answer(&asked, trace.Denied)
	l.wantRefused(l.do("POST", apiURL+"/api/v1/namespaces/a/pods/b/eviction", strings.NewReader("{}")), "p.rules:1", "approval")
	if len(asked) != 1 || !strings.HasSuffix(asked[0], "a/pods/b/eviction (destructive)") {
		t.Errorf("asked %q", asked)
	}
}
