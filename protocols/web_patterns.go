package protocols

import (
	"path"
	"strings"
)

// PathResources is the syntax of resources that are the path of a request, as those of the web view are.
var PathResources = ResourceSyntax{Form: "a path, such as /api/users", Check: checkPath, Implied: otherSpellings}

var (
	queryParameter = LazyRegexp(`\?[^/]*=|\?\*+$`)
	routeParameter = LazyRegexp(`/:[A-Za-z_]+(/|$)`)
)

func checkPath(p Pattern) *Mismatch {
	if rest, isURL := CutURL(p.Glob); isURL {
		return Never("the host goes before the pattern", "/"+orEverything(rest)).OnAnyRule()
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(p.Glob, "/"), "/")
	if !strings.HasPrefix(p.Glob, "/") && !strings.HasPrefix(p.Glob, "**") {
		return unrooted(p, first, rest).OnAnyRule()
	}
	if HasDotSegment(p.Glob) {
		return Never(`a path is not matched by its "." and ".." segments`, path.Clean(p.Glob))
	}
	if !p.Restricts {
		return nil // what follows could be an unusual path, and an allow that misses is soon noticed
	}
	query := queryParameter().FindStringIndex(p.Glob)
	if query != nil && p.Quoted {
		return Never(`it is matched against the path alone, not the query (a "?" in a path is %3F, without quotes)`, p.Glob[:query[0]])
	}
	if routeParameter().MatchString(p.Glob) {
		return Unlikely("a segment that varies is written as *", routeParameter().ReplaceAllString(p.Glob, "/*$1"))
	}
	if strings.Contains(first, ".") && strings.EqualFold(first, p.Host) {
		return Unlikely("the host is no part of the path", "/"+orEverything(rest))
	}
	return nil
}

func unrooted(p Pattern, first, rest string) *Mismatch {
	const reason = "a path starts with a slash"
	switch {
	case p.Glob == "" || p.Glob == "*":
		return Never(reason, "/**")
	case p.LooksLikeHost(first):
		return Never(reason, "/"+orEverything(rest))
	}
	return Never(reason, "/"+p.Glob, "/**/"+p.Glob)
}

// otherSpellings returns the path that servers take a glob for, where the glob as written matches only an odd spelling of it.
func otherSpellings(p Pattern) []string {
	plain := unescape(p.Glob)
	if strings.Count(plain, "*") != strings.Count(p.Glob, "*") || strings.Contains(strings.ToLower(p.Glob), "%2f") {
		plain = p.Glob // an escaped slash is matched as it is
	}
	for strings.Contains(plain, "//") {
		plain = strings.ReplaceAll(plain, "//", "/")
	}
	return []string{plain}
}
