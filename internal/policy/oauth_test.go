package policy

import (
	"strings"
	"testing"
)

func TestMistakesInAnOAuthCredential(t *testing.T) {
	for options, want := range map[string]string{
		"hosts=a.test":                                          "needs token-url=",
		"url=https://a.test/t":                                  "needs hosts=",
		"url=http://a.test/t hosts=a.test":                      "is an https URL",
		"url=https://u:p@a.test/t hosts=a.test":                 "is an https URL",
		"url=%zz hosts=a.test":                                  "is an https URL",
		"url=https://a.test/t endpoint=https://b.test/t":        "the same option",
		"agent=claud":                                           `"claude"`,
		"agent=codex from=env:A":                                "drop one of them",
		"url=https://a.test hosts=a.test from=env:A\nset env A": "set env would give the guest A",
	} {
		_, err := loader(t, "credential a oauth "+options).Load()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", options, err, want)
		}
	}
}

func TestTheModelsPresetAddsEachLoginOnce(t *testing.T) {
	for policy, want := range map[string]string{
		"use models\nuse models read-only":                                 "claude-login codex-login gemini-login",
		"use models\ncredential mine oauth agent=claude ask":               "mine codex-login gemini-login",
		"use models\ncredential codex-login token hosts=a.test from=env:A": "codex-login claude-login gemini-login",
	} {
		l := loader(t, policy)
		l.Base = "base.rules"
		write(t, l.Base, "use models")
		p, err := l.Load()
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, c := range p.Credentials {
			names = append(names, c.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q: got %s", policy, got)
		}
	}
}
