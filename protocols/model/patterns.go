package model

import (
	"net/http"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "the model for infer, web-search and web-fetch, a URL or id for connector, and else the path",
	Check: checkPattern, CheckVerb: checkVerb, Implied: impliedPatterns,
}

// ignoredURLParts matches what a connector's URL is stripped of: a user, the usual port, a query.
var ignoredURLParts = protocols.LazyRegexp(`(//)[^/]*@|^(https://[^/]*):443\b|^(http://[^/]*):80\b|\?.*`)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	first, _, more := strings.Cut(p.Glob, "/")
	_, isURL := protocols.CutURL(p.Glob)
	switch {
	case p.Glob == "" || p.Glob == "/**":
		return protocols.Never("not every resource starts with a slash", "**").OnAnyRule()
	case isURL && ignoredURLParts().MatchString(p.Glob):
		suggestion := ignoredURLParts().ReplaceAllString(p.Glob, "$1$2$3")
		return protocols.Never("a connector's URL is matched without its user, usual port and query", suggestion)
	case more && strings.Contains(first, ".") && !strings.ContainsAny(first, ":*"):
		return protocols.Unlikely("a connector's URL starts with its scheme", "https://"+p.Glob).OnAnyRule()
	case p.LooksLikeHost(first):
		return protocols.Unlikely("a connector's URL starts with its scheme", "https://"+strings.TrimSuffix(p.Glob, "/**")+"/**")
	case more && (first == "v1" || first == "v1beta"):
		return protocols.Unlikely("a path starts with a slash", "/"+p.Glob)
	case first == "" && !p.HasList && p.Restricts && isInferencePath(p.Glob):
		return protocols.Unlikely(`a chat is matched by its model, not by its path; to cover every model, list infer, with no "on"`)
	case first == "":
		return protocols.PathResources.Check(p)
	}
	return nil
}

// isInferencePath reports whether a glob is the path to which a chat is sent.
func isInferencePath(glob string) bool {
	request := &protocols.Request{Method: http.MethodPost, Path: strings.TrimRight(glob, "/*"), Header: http.Header{}}
	return matchRoute(request).verb == verbInfer
}

func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	_, isURL := protocols.CutURL(p.Glob)
	isPath := p.Glob[0] == '/'
	switch verb {
	case verbInfer, verbSearch, verbFetch:
		if isURL || isPath {
			return protocols.Never("its resource is the model, since the provider chooses what is fetched", "**")
		}
	case verbConnector:
		if isPath {
			return protocols.Never("its resource is the connector's whole URL", "https://*"+p.Glob)
		}
	default:
		if !p.Meets("/**") {
			return protocols.Never("its resource is the request's path", "**")
		}
	}
	return nil
}

// modelFamily matches the words by which people call a model whose name only contains them.
var modelFamily = protocols.LazyRegexp(`(?i)^(claude|gpt|gemini|claude-(opus|sonnet|haiku)|(opus|sonnet|haiku|flash)(-?\*)?)$`)

func impliedPatterns(p protocols.Pattern) []string {
	path, isURL := protocols.CutURL(p.Glob)
	switch {
	case p.Quoted:
		return nil
	case isURL && path == "":
		return []string{strings.TrimSuffix(p.Glob, "/") + "/**"}
	case modelFamily().MatchString(p.Glob):
		return []string{"**" + strings.TrimRight(p.Glob, "-*") + "**"}
	case strings.HasPrefix(p.Glob, "models/"):
		return []string{strings.TrimPrefix(p.Glob, "models/")}
	}
	return nil
}
