package learn

import (
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/sql/postgres"
)

func TestDeletesOpenNoWholeCollection(t *testing.T) {
	const (
		rules  = "allow k8s k8s.example.com\nallow aws amazonaws.com\nallow oci images.example.com"
		dev    = "DELETE k8s.example.com/api/v1/namespaces/dev/"
		bucket = "DELETE logs.s3.eu-west-1.amazonaws.com/"
		image  = "DELETE images.example.com/v2/acme/app/manifests/"
	)
	requests := []string{image + "12345", image + "sha256:" + strings.Repeat("1a", 32)}
	for _, name := range strings.Fields("a b c d e f g h i") {
		requests = append(requests, dev+"services/"+name, dev+"configmaps/tmp-"+name, bucket+name, bucket+"tmp/"+name)
	}
	l := newLab(t)
	result := l.learn(l.record(rules, requests))
	learnt := l.load(result.Policy)
	for want, tried := range map[firewall.Verdict][]string{
		firewall.Allow: append(requests, dev+"configmaps/tmp-z"),
		firewall.Deny: {
			dev + "services/shop", dev + "configmaps/settings", bucket + "backup.tar", bucket + "keep/a",
			image + "latest", image + "sha256:" + strings.Repeat("2b", 32),
		},
	} {
		for _, request := range tried {
			if got := learnt.Decide(testreq.Parse(request)).Verdict; got != want {
				t.Errorf("%s: got %s, want %s\n%s", request, got, want, result.Policy)
			}
		}
	}
}

func TestDropsThatNameNoTableOpenNone(t *testing.T) {
	explain := func(statement string) []protocols.Action {
		return postgres.Explain("shop", statement, func([]protocols.Action) bool { return true })
	}
	for statement, want := range map[string]int{"DROP ROLE old": 0, "DROP SCHEMA old CASCADE": 0, "DROP FUNCTION f()": 1} {
		n := &need{Action: explain(statement)[0], count: 1}
		a := &targetNeeds{target: target{protocol: postgres.Name}, passed: map[needKey]*need{n.key(): n}}
		d := newDraft(a, &ruleSyntax{loader: newLab(t).Loader})
		if len(d.allowed) != want {
			t.Errorf("%s has %d rules, want %d", statement, len(d.allowed), want)
		}
		for _, harm := range []string{"DROP TABLE public.users", "DROP SCHEMA public CASCADE", "DROP DATABASE shop"} {
			if d.firewall().Decide(d.to, explain(harm)).Verdict != firewall.Deny {
				t.Errorf("what is learnt from %s allows %s", statement, harm)
			}
		}
	}
}

func TestUnnamedForgeOperations(t *testing.T) {
	const repository = "git.example.com/api/v1/repos/acme/app"
	l := newLab(t)
	requests := []string{"POST " + repository + "/labels", "PATCH " + repository + "/issues/1"}
	learnt := l.learn(l.record("allow forge git.example.com read-only,create", requests)).Policy
	for _, want := range []string{
		"# allow web =git.example.com:443 PATCH(write) on /api/v1/repos/acme/app/issues/1 ", "create stands for other operations too",
	} {
		if !strings.Contains(learnt, want) {
			t.Errorf("no %q in\n%s", want, learnt)
		}
	}
}
