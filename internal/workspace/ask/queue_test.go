package ask

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/proxy"
)

var rule = &firewall.Rule{Verdict: firewall.Ask, Protocol: "k8s", Source: "p.rules:1"}

func newDesk() *ApprovalQueue {
	return &ApprovalQueue{Redact: func(s string) string { return s }, Trace: func(*trace.Record) {}, OnQuestion: func(Question) {}}
}

func about(host, verb, resource string, effect protocols.Effect) *proxy.Question {
	a := protocols.Action{Protocol: "k8s", Verb: verb, Resource: resource, Effect: effect}
	return &proxy.Question{
		To: protocols.Endpoint{Host: host, Port: 443}, Actions: []protocols.Action{a}, Asked: []proxy.AskedAction{{Action: a, Rule: rule}},
	}
}

// reply puts a question, and answers it.
func reply(t *testing.T, d *ApprovalQueue, q *proxy.Question, r Reply) error {
	go d.Ask(t.Context(), q, time.Minute)
	synctest.Wait()
	state, _ := d.State()
	r.ID = state.Questions[0].ID
	_, err := d.Answer(r)
	return err
}

func want(t *testing.T, d *ApprovalQueue, q *proxy.Question, result trace.Answer) {
	t.Helper()
	if got := d.Ask(t.Context(), q, time.Second); got.Result != result {
		t.Errorf("%v at %v: got %+v, want %s", q.Actions, q.To, got, result)
	}
}

func TestWhatAGrantCovers(t *testing.T) {
	for scope, elsewhere := range map[Scope]trace.Answer{Resource: trace.Unanswered, Rule: trace.Approved} {
		synctest.Test(t, func(t *testing.T) {
			d, scale := newDesk(), about("a", "patch", "web", protocols.Write)
			if err := reply(t, d, scale, Reply{Allow: true, For: FiveMinutes, Scope: scope}); err != nil {
				t.Fatal(err)
			}
			want(t, d, scale, trace.Approved)
			want(t, d, about("a", "patch", "db", protocols.Write), elsewhere)
			want(t, d, about("a", "patch", "web", protocols.Destructive), trace.Unanswered)
			want(t, d, about("a", "create", "web", protocols.Write), trace.Unanswered)
			want(t, d, about("b", "patch", "web", protocols.Write), trace.Unanswered)
			both := about("a", "delete", "web", protocols.Destructive)
			both.Asked = append(both.Asked, scale.Asked...)
			want(t, d, both, trace.Unanswered)
			time.Sleep(5 * time.Minute)
			want(t, d, scale, trace.Unanswered)
		})
	}
}

func TestDenialIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, q := newDesk(), about("a", "", "?", protocols.Unknown)
		if err := reply(t, d, q, Reply{Allow: true, For: Hour}); err == nil {
			t.Error("what has no verb was granted")
		}
		if err := reply(t, d, q, Reply{}); err != nil {
			t.Fatal(err)
		}
		want(t, d, q, trace.Denied)
		time.Sleep(denialLifetime)
		want(t, d, q, trace.Unanswered)
	})
}

func TestQuestionsAreBoundedAndPlain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk()
		for i := range maxQuestions {
			q := about("a", "get\x1b[2J", fmt.Sprint("\r\u202e", i, strings.Repeat("x", 1<<10)), protocols.Read)
			q.Client, q.Detail, q.Path = "\x1b]0;", "a\n\u009bb", "/\a"
			go d.Ask(t.Context(), q, time.Minute)
		}
		synctest.Wait()
		a := d.Ask(t.Context(), about("a", "get", "more", protocols.Read), time.Minute)
		if !strings.Contains(a.Reason, "limit") {
			t.Errorf("past the limit: %+v", a)
		}
		state, _ := d.State()
		q := state.Questions[0]
		all := fmt.Sprint(q.Lines(), q.Summary, q.Covers)
		if strings.ContainsAny(all, "\x1b\r\n\a\u202e\u009b") || len(all) > 3000 {
			t.Errorf("the question is %q", all)
		}
	})
}
