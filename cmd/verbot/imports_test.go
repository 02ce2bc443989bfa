package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Imports run one way, as docs/architecture.md describes.
func TestImportEdges(t *testing.T) {
	const parser, text = "sql/postgres/internal/statement", "internal/host/text"
	allowed := map[string][]string{
		"protocols":      {},
		"firewall":       {"protocols"},
		"firewall/offer": {"protocols", "firewall"},
		"sigv4":          {},
		"swap":           {"protocols"},
		"internal/trace": {"protocols", text},
		"proxy":          {"protocols", "firewall", "firewall/offer", "firewall/judge", "swap", "sigv4", "internal/trace", text},
		"vm":             {"internal/host/hostpath", "internal/host/wire", "vm/internal/channel"},
	}
	for _, p := range packages(t) {
		name := strings.TrimPrefix(p.path, "verbot/")
		may, bound := allowed[name]
		for _, imported := range p.imports {
			ours, ok := strings.CutPrefix(imported, "verbot/")
			if ok && bound && !slices.Contains(may, ours) {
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
