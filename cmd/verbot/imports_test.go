package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Imports run one way, as docs/architecture.md describes.
func TestImportEdges(t *testing.T) {
	allowed := map[string][]string{
		"verbot":                          {},
		"protocols":                       {},
		"firewall":                        {"protocols"},
		"k8s":                             {"protocols"},
		"aws":                             {"protocols", "sigv4"},
		"git":                             {"protocols"},
		"containerreg":                    {"protocols"},
		"protocols/forge":                 {"protocols"},
		"protocols/packages":              {"protocols"},
		"protocols/mcp":                   {"protocols"},
		"protocols/model":                 {"protocols"},
		"sql":                             {"protocols"},
		"sql/postgres":                    {"protocols", "sql", "sql/postgres/internal/statement"},
		"sql/postgres/internal/statement": {"protocols", "sql"},
		"sigv4":                           {},
		"swap":                            {"protocols", "sigv4"},
		"trace":                           {"protocols"},
		"proxy":                           {"protocols", "firewall", "swap", "trace", "internal/text"},
		"vm":                              {"internal/hostpath", "internal/wire", "vm/internal/channel"},
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "verbot/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], "verbot/")
		may, listed := allowed[name]
		if !listed && !strings.Contains(name, "internal/") && !strings.HasPrefix(name, "cmd/") && name != "e2e" {
			t.Errorf("%s is a public package with no list of what it may import", name)
		}
		for _, imported := range fields[1:] {
			if ours, ok := strings.CutPrefix(imported, "verbot/"); ok && listed && !slices.Contains(may, ours) {
				t.Errorf("%s imports %s", name, imported)
			}
			if strings.Contains(imported, "pg_query_go") && name != "sql/postgres/internal/statement" {
				t.Errorf("%s imports the SQL parser", name)
			}
			if name == "firewall" && slices.Contains([]string{"os", "io", "net", "net/http", "time"}, imported) {
				t.Errorf("firewall is pure, and imports %s", imported)
			}
		}
	}
}
