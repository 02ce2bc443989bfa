package forge

import (
	"slices"
	"strings"

	"verbot/git"
	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "OWNER/REPO[:REF], an owner, or _",
	Check: checkPattern, CheckVerb: checkVerb, Implied: git.ImpliedPatterns,
}

// apiPath has groups for the repository and for the owner that a path of a REST API names.
var apiPath = protocols.LazyRegexp(`^/?(?:api/v\d/)?(?:repos/([^/]+/[^/]+)|orgs/([^/*]+))`)

// apiRoot matches a glob of the paths of all repositories, or of a whole API.
var apiRoot = protocols.LazyRegexp(`^(api/v\d|(api/v\d/)?repos)/\*+$`)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	if apiRoot().MatchString(p.Glob) {
		return protocols.Unlikely("a request is not matched by its path", "**")
	}
	named := apiPath().FindStringSubmatch(p.Glob)
	if named == nil {
		return git.CheckPattern(p)
	}
	mismatch := protocols.Unlikely("a request is not matched by its path", named[1]+named[2])
	if p.Glob[0] == '/' {
		mismatch.Guess, mismatch.Malformed = false, true
	}
	return mismatch
}

// checkVerb knows which of GitHub's REST operations can change a ref.
func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	repository, _, hasRef := strings.Cut(p.Glob, ":")
	if !hasRef || !strings.Contains(verb, "/") {
		return nil
	}
	for _, routes := range loadCatalog().routes {
		if slices.ContainsFunc(routes, func(r *route) bool { return r.verb == verb && r.mayNameRef() }) {
			return nil
		}
	}
	return protocols.Never("it is about a whole repository, and changes no ref", repository)
}

func (r *route) mayNameRef() bool {
	return slices.ContainsFunc(r.annotations, func(annotation string) bool {
		key, _, _ := strings.Cut(annotation, "=")
		return slices.Contains([]string{"anyref", "branch", "tag", "ref", "if"}, key)
	})
}
