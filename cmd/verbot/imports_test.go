package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Imports run one way, as docs/architecture.md describes.
func TestImportEdges(t *testing.T) {
	const parser = "protocols/sql/postgres/internal/statement"
	allowed := map[string][]string{
		"protocols":              {},
		"protocols/aws":          {"protocols", "sigv4"},
		"protocols/forge":        {"protocols", "protocols/git"},
		"protocols/sql/postgres": {"protocols", "protocols/sql", parser},
		parser:                   {"protocols", "protocols/sql"},
		"firewall":               {"protocols"},
		"offer":                  {"protocols", "firewall"},
		"sigv4":                  {},
		"swap":                   {"protocols", "sigv4", "text"},
		"trace":                  {"protocols", "text"},
		"proxy":                  {"protocols", "firewall", "offer", "swap", "trace", "text"},
		"vm":                     {"hostpath", "wire", "vm/internal/channel"},
	}
	for _, p := range packages(t) {
		name := strings.TrimPrefix(p.path, "verbot/internal/")
		may, bound := allowed[name]
		if !bound && strings.HasPrefix(name, "protocols/") && p.name != "main" {
			may, bound = []string{"protocols"}, true
		}
		for _, imported := range p.imports {
			if ours, ok := strings.CutPrefix(imported, "verbot/internal/"); ok && bound && !slices.Contains(may, ours) {
				t.Errorf("%s imports %s", name, imported)
			}
			if strings.Contains(imported, "pg_query_go") && name != parser {
				t.Errorf("%s imports the SQL parser", name)
			}
			if name == "firewall" && slices.Contains([]string{"os", "io", "net", "net/http", "time"}, imported) {
				t.Errorf("firewall is pure, and imports %s", imported)
			}
		}
	}
}

// What another module can import is promised to it for good, so a new public package has to be meant.
func TestNoPackageIsPublic(t *testing.T) {
	for _, p := range packages(t) {
		if p.name != "main" && !strings.HasPrefix(p.path, "verbot/internal/") && p.path != "verbot" && p.path != "verbot/e2e" {
			t.Errorf("%s is outside internal", p.path)
		}
	}
}

type goPackage struct {
	path, name string
	imports    []string
}

func packages(t *testing.T) (all []goPackage) {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{.Name}} {{join .Imports " "}}`, "verbot/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		all = append(all, goPackage{fields[0], fields[1], fields[2:]})
	}
	return all
}
