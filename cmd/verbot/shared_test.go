package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"verbot/internal/builtin"
)

// protocolExceptions are the files and folders of shared packages that may import one protocol's packages, or spell its name.
var protocolExceptions = []struct{ path, protocol, why string }{
	{"internal/agent/", "mcp", "it writes the agents' lists of MCP servers"},
	{"internal/cli/mcp.go", "mcp", "verbot mcp is that protocol's own command"},
	{"internal/cli/login.go", "mcp", "verbot login signs in to MCP servers"},
	{"internal/host/project/", "git", "the name of the program"},
	{"internal/cli/image.go", "packages", "the name of a flag, for Debian's packages"},
	{"internal/injection/classifier/tokenizer/", "model", "a field of tokenizer.json"},
}

// A new protocol needs no change outside its folder and internal/builtin only as long as this holds.
func TestSharedPackagesNameNoProtocol(t *testing.T) {
	used := make([]bool, len(protocolExceptions))
	report := func(file, protocol, what string) {
		for i, e := range protocolExceptions {
			if e.protocol == protocol && strings.HasPrefix(file, e.path) {
				used[i] = true
				return
			}
		}
		t.Errorf("%s %s; add what it needs to spec.Protocol", file, what)
	}
	for _, p := range packages(t) {
		dir := strings.TrimPrefix(p.path, "verbot/")
		if !isShared(dir) {
			continue
		}
		paths, _ := filepath.Glob("../../" + dir + "/*.go") // those of every system
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			syntax, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			file := strings.TrimPrefix(path, "../../")
			for _, spec := range syntax.Imports {
				imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "verbot/")
				if ours && isProtocol(imported) {
					protocol, _, _ := strings.Cut(strings.TrimPrefix(imported, "protocols/"), "/")
					report(file, protocol, "imports "+imported)
				}
			}
			for node := range ast.Preorder(syntax) {
				if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					if text, _ := strconv.Unquote(literal.Value); builtin.Protocols.Named(text) != nil {
						report(file, text, "names the protocol "+text)
					}
				}
			}
		}
	}
	for i, e := range protocolExceptions {
		if !used[i] {
			t.Errorf("the exception for %s in %s (%s) is no longer needed", e.protocol, e.path, e.why)
		}
	}
}

func isShared(dir string) bool {
	return slices.Contains([]string{"protocols", "protocols/spec", "protocols/survey", "protocols/discovery"}, dir) ||
		within(dir, "firewall", "swap", "proxy", "vm", "sigv4", "internal") && !within(dir, "internal/builtin", "internal/testutil")
}

// isProtocol takes any folder that is not known to be something else for a protocol's, so that a new one is covered too.
func isProtocol(dir string) bool { return !isShared(dir) && !within(dir, "internal", "cmd", "e2e") }

func within(dir string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(dir+"/", root+"/") })
}
