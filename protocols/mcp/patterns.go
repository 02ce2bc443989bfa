package mcp

import (
	"path"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "the server's path, such as /mcp",
	Check: checkPattern, Implied: protocols.PathResources.Implied,
}

// commonToolName matches the way in which most servers name their tools.
var commonToolName = protocols.LazyRegexp(
	`^\**(add|create|delete|drop|edit|exec|execute|get|list|merge|push|read|remove|run|search|send|set|update|write)(_[\w*]+|\*+)$`)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	misplaced := func(name string) string {
		return `a tool or method is a verb: put ` + name + ` after the host, with no "on"`
	}
	_, isURL := protocols.CutURL(p.Glob)
	first, _, _ := strings.Cut(p.Glob, "/")
	isPath := first == "" || first == "*" || strings.HasPrefix(first, "**") || first == "mcp" || first == "sse"
	if !isPath && !isURL && !p.LooksLikeHost(first) {
		return protocols.Never(misplaced(p.Glob)+"; a path starts with a slash", "/"+p.Glob).OnAnyRule()
	}
	if mismatch := protocols.PathResources.Check(p); mismatch != nil {
		return mismatch
	}
	if last := path.Base(p.Glob); commonToolName().MatchString(last) {
		return protocols.Unlikely(misplaced(last))
	}
	for name := range methods {
		if strings.Contains(name, "/") && strings.Contains(p.Glob+"/", "/"+name+"/") {
			return protocols.Unlikely(misplaced(name))
		}
	}
	return nil
}
