package policy

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// savedForms returns a text as editors on each system save it.
func savedForms(t *testing.T, clean string) map[string]string {
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	forms := map[string]string{
		"Windows": windows, "no last line end": strings.TrimSpace(clean), "trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n"),
	}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		var err error
		forms[name], err = unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
	}
	return forms
}

func TestEveryStatementAsPeopleSaveIt(t *testing.T) {
	sample, err := os.ReadFile(formats + "policy-v1.rules")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(sample)
	forms, want := savedForms(t, clean), printed(t, loader(t, clean))
	forms["no-break spaces"], forms["a space after a comma"] = strings.ReplaceAll(clean, " ",
		"\u00a0"), strings.ReplaceAll(clean, ",", ", ")
	forms["curly quotes"] = strings.NewReplacer(`\"`, `\"`, `"`, "”").Replace(clean)
	forms["capitals"] = strings.NewReplacer("\nallow", "\nALLOW", "\nset", "\nSet", "\ncredential", "\nCredential", "\nuse github",
		"\nUse GitHub",
		"hosts=api.example", "Hosts=API.Example", " token ", " Token ", " optional", " OPTIONAL", "from=env", "From=ENV", "trace activity",
		"Trace Activity",
		"route api", "ROUTE API", "when-down=allow", "When-Down=Allow", " osv", " OSV", "64MiB", "64mib").Replace(clean)
	for name, content := range forms {
		t.Run(name, func(t *testing.T) {
			got := printed(t, loader(t, content))
			if got != want && (name != "capitals" || !strings.EqualFold(got, want)) {
				t.Errorf("got\n%s", got)
			}
		})
	}
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	const token = "a-real-token"
	forms := savedForms(t, token+"\n")
	forms["copied from a page"] = "\u00a0\u200b" + token + "\u200b\u200e\n\n"
	read := func(content string) (string, error) {
		l := loader(t, "credential c token hosts=h env=T from=file:token")
		write(t, "token", content)
		p, err := l.Load()
		if err != nil {
			t.Fatal(err)
		}
		v, err := p.Credentials[0].Source.Read(t.Context())
		return v.Secret.Reveal(), err
	}
	for name, content := range forms {
		if got, err := read(content); got != token {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for says, content := range map[string]string{
		"it is empty": "\ufeff\r\n", "NUL bytes": token + "\x00", "limit of 1 MiB": strings.Repeat("a", 1<<20+1),
	} {
		_, err := read(content)
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error that says %q, got %v", says, err)
		}
	}
}

func TestSlipsInAKubeconfigAreNamed(t *testing.T) {
	const clean = "kind: Config\napiVersion: v1\ncurrent-context: a\nclusters: [{name: a, cluster: {server: a.test}}]\n" +
		"contexts: [{name: a, context: {cluster: a, user: a}}]\nusers:\n- name: a\n  user:\n    token: a-real-token\n"
	for _, c := range [][3]string{
		{"    token", "\u00a0\u00a0\u00a0\u00a0token", "line 9 of k has a no-break space"},
		{"token: ", "token:\u00a0", "line 9 of k has a no-break space"},
		{"    token", "\ttoken", "line 9 of k has a tab"},
		{"a-real-token", "“a-real-token”", "line 9 of k has curly quotes"},
		{"context: a", "context: ‘a’", "line 3 of k has curly quotes"},
		{"kind:", "```yaml\nkind:", "line 1 of k has a Markdown fence"},
		{"Config", "config", `"kind: Config"`},
	} {
		l := loader(t, "credential c kubeconfig file=k")
		write(t, "k", strings.Replace(clean, c[0], c[1], 1))
		dir, _ := os.Getwd()
		_, err := l.Load()
		if err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), dir+"/", ""), c[2]) || strings.Contains(err.Error(), "a-real") {
			t.Errorf("want an error that says %q, got %v", c[2], err)
		}
	}
}
