package packages

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// isAudit reports whether a POST is npm's audit. Anywhere but at a registry's root, its path could be a file's name.
func (c *registryRequest) isAudit(before, path []string) bool {
	atRoot := len(before) == 0 && (c.ecosystem == "" || c.ecosystem == "npm") ||
		c.ecosystem == "" && !slices.ContainsFunc(slices.Concat(c.root, before), func(s string) bool { return strings.EqualFold(s, "api") })
	return atRoot && slices.Contains([]string{"npm/v1/security/advisories/bulk", "npm/v1/security/audits", "npm/v1/security/audits/quick"},
		strings.Join(path, "/"))
}

// npmServices follow "/-/" in the paths that are not a package's.
var npmServices = []string{"v1", "npm", "package", "user", "ping", "whoami", "stage", "org", "team", "all"}

func (c *registryRequest) npmServiceActions(before, path []string) []protocols.Action {
	startsWith := func(words ...string) bool { return protocols.StartsWith(path, words...) }
	posts := c.Method == http.MethodPost
	deletes := c.Method == http.MethodDelete
	var name string
	var rest []string
	if i := slices.Index(path, "package"); i >= 0 {
		name, rest = cutPackageName(path[i+1:])
	}
	switch {
	case deletes && startsWith("user", "token"):
		c.path = c.path[:len(c.path)-len(path)+2] // the rest is the token
		return c.actions("delete", "")
	case deletes && protocols.StartsWith(rest, "dist-tags"):
		return c.unusualActions(protocols.Destructive, "annotate", name, "it removes a tag")
	case deletes:
		return c.actions("delete", name)
	case posts && c.isAudit(before, path):
		actions := c.actions("audit", "")
		actions[0].Aliases = nil
		return actions
	case startsWith("v1", "login"), startsWith("v1", "done"), startsWith("npm", "v1", "oidc"), startsWith("npm", "v1", "tokens"),
		startsWith("user") && !c.isRead():
		return c.loginActions()
	case c.isRead() && (startsWith("ping") || startsWith("whoami") || startsWith("npm", "v1", "keys")):
		actions := c.actions("download", "")
		actions[0].Discovery = true
		return actions
	case c.isRead() && (startsWith("v1", "search") || startsWith("all")):
		return c.actions("search", "")
	case c.isRead():
		return c.actions("download", name)
	case startsWith("package") && name != "":
		return c.actions("annotate", name)
	case startsWith("stage") && posts:
		return c.actions("publish", name)
	}
	return c.unknownActions("it is no part of npm's API that verbot knows")
}

// npmRevisionActions reads a PUT of a package's whole record, by which npm both changes its owners and drops versions.
func (c *registryRequest) npmRevisionActions(name string) []protocols.Action {
	record, err := protocols.ParseJSON(c.Body)
	ownersOnly := err == nil && !c.Partial && record.Get("maintainers") != nil
	for member := range record.Fields() {
		ownersOnly = ownersOnly && slices.Contains([]string{"_id", "_rev", "name", "maintainers"}, member)
	}
	if ownersOnly {
		return c.actions("annotate", name)
	}
	return c.actions("delete", name)
}
