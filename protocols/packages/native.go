package packages

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// native classifies a request in an ecosystem's own protocol.
func (c *call) native() []protocols.Action {
	if c.returnsKey() {
		return c.login()
	}
	if before, rest, ok := c.after("-"); ok {
		isService := len(rest) > 0 && slices.Contains(npmServices, rest[0]) && !c.isTarball()
		if isService || len(before) == 0 {
			return c.npmService(before, rest)
		}
	}
	if _, rest, ok := c.after("api", "v1", "crates"); ok {
		return c.crates(rest)
	}
	if c.is("api", "v1", "publisher") && c.kind == "" {
		return c.mavenPortal(c.path[3:])
	}
	name := c.name()
	_, _, revises := c.after("-rev")
	switch posts := c.Method == http.MethodPost; {
	case c.kind == "npm" && c.is("auth", "*") && !c.isTarball(), c.is("_", "oidc"), c.is("api", "v1", "me"):
		return c.login()
	case c.reads() && (c.is("downloads", "point") || c.is("downloads", "range") || c.is("versions", "*", "last-week")):
		return c.unusually(protocols.Secret, "search", "", mailbox)
	case c.reads():
		return c.does("download", name)
	case c.Method == http.MethodDelete:
		return c.does("delete", name)
	case c.Method == http.MethodPut && revises:
		return c.npmRevision(name)
	case c.Method == http.MethodPut, c.Method == "MKCOL":
		actions := c.does("publish", name)
		actions[0].MayTouchAny = c.Header["X-Explode-Archive"] != nil || c.Header["X-Explode-Archive-Atomic"] != nil
		return actions
	case posts && (slices.Contains(c.path, "legacy") || strings.HasPrefix(c.Header.Get("Content-Type"), "multipart/")):
		if bytes.Contains(c.Body, []byte("remove_pkg")) ||
			c.query.Has(":action") && c.query.Get(":action") != "file_upload" { // pypiserver's
			return reachingAll(c.does("delete", ""))
		}
		return reachingAll(c.does("publish", ""))
	}
	return c.unknown("it is no request to a registry that verbot knows")
}

// returnsKey reports whether a request is for one of the keys and tokens that registries hand out even to a GET.
func (c *call) returnsKey() bool {
	whole := slices.Concat([]string{"", ""}, c.root, c.path)
	folder := strings.ToLower(whole[len(whole)-2])
	last, _, _ := strings.Cut(strings.ToLower(whole[len(whole)-1]), ".") // Rails takes a format after any path
	switch last {
	case "token", "auth", "proxy_auth": // a container registry's; without a query, these are also names of npm's
		return slices.ContainsFunc([]string{"service", "scope", "account", "client_id", "offline_token"}, c.query.Has) ||
			slices.Contains([]string{"v2", "jwt", "service", "oauth", "oauth2"}, folder)
	case "authenticate": // Conan's
		return folder == "users"
	case "api_key": // RubyGems'
		return folder == "v1"
	}
	return folder == "xet-read-token" || folder == "xet-write-token"
}

// isAudit reports whether a POST is npm's audit. Anywhere but at a registry's root, its path could be a file's name.
func (c *call) isAudit(before, path []string) bool {
	atRoot := len(before) == 0 && (c.kind == "" || c.kind == "npm") ||
		c.kind == "" && !slices.ContainsFunc(slices.Concat(c.root, before), func(s string) bool { return strings.EqualFold(s, "api") })
	return atRoot && slices.Contains([]string{"npm/v1/security/advisories/bulk", "npm/v1/security/audits", "npm/v1/security/audits/quick"},
		strings.Join(path, "/"))
}

// npmServices follow "/-/" in the paths that are not a package's.
var npmServices = []string{"v1", "npm", "package", "user", "ping", "whoami", "stage", "org", "team", "all"}

func (c *call) npmService(before, path []string) []protocols.Action {
	is := func(words ...string) bool { return protocols.StartsWith(path, words...) }
	posts, deletes := c.Method == http.MethodPost, c.Method == http.MethodDelete
	var name string
	var rest []string
	if i := slices.Index(path, "package"); i >= 0 {
		name, rest = cutName(path[i+1:])
	}
	switch {
	case deletes && is("user", "token"):
		c.path = c.path[:len(c.path)-len(path)+2] // the rest is the token
		return c.does("delete", "")
	case deletes && protocols.StartsWith(rest, "dist-tags"):
		return c.unusually(protocols.Destructive, "annotate", name, "it removes a tag")
	case deletes:
		return c.does("delete", name)
	case posts && c.isAudit(before, path):
		actions := c.does("audit", "")
		actions[0].Aliases = nil
		return actions
	case is("v1", "login"), is("v1", "done"), is("npm", "v1", "oidc"), is("npm", "v1", "tokens"), is("user") && !c.reads():
		return c.login()
	case c.reads() && (is("ping") || is("whoami") || is("npm", "v1", "keys")):
		actions := c.does("download", "")
		actions[0].Discovery = true
		return actions
	case c.reads() && (is("v1", "search") || is("all")):
		return c.does("search", "")
	case c.reads():
		return c.does("download", name)
	case is("package") && name != "":
		return c.does("annotate", name)
	case is("stage") && posts:
		return c.does("publish", name)
	}
	return c.unknown("it is no part of npm's API that verbot knows")
}

// cutName takes a package's name, with its scope, off the start of a path.
func cutName(path []string) (name string, rest []string) {
	n := min(len(path), 1)
	if len(path) > 1 && strings.HasPrefix(path[0], "@") {
		n = 2
	}
	return strings.Join(path[:n], "/"), path[n:]
}

// lastName returns the package's name at the end of a path.
func lastName(path []string) string {
	n := min(len(path), 1)
	if len(path) > 1 && strings.HasPrefix(path[len(path)-2], "@") {
		n = 2
	}
	return strings.Join(path[len(path)-n:], "/")
}

// npmRevision reads a PUT of a package's whole record, by which npm both changes its owners and drops versions.
func (c *call) npmRevision(name string) []protocols.Action {
	record, err := protocols.ParseJSON(c.Body)
	ownersOnly := err == nil && !c.Partial && record.Get("maintainers") != nil
	for member := range record.Fields() {
		ownersOnly = ownersOnly && slices.Contains([]string{"_id", "_rev", "name", "maintainers"}, member)
	}
	if ownersOnly {
		return c.does("annotate", name)
	}
	return c.does("delete", name)
}

func (c *call) crates(path []string) []protocols.Action {
	name, _ := cutName(path)
	switch {
	case c.reads() && len(path) == 0:
		return c.does("search", "")
	case c.reads() && len(path) > 1 && c.file() == "downloads":
		return c.unusually(protocols.Secret, "search", name, mailbox)
	case c.reads():
		return c.does("download", name)
	case c.Method == http.MethodDelete:
		return c.does("delete", name)
	case c.Method == http.MethodPut && len(path) == 1 && name == "new":
		// The body starts with the length of its metadata.
		if len(c.Body) >= 4 {
			metadata, _ := protocols.ParseJSON(c.Body[4:min(4+int(binary.LittleEndian.Uint32(c.Body)), len(c.Body))])
			names := metadata.Named("name")
			if len(names) == 1 && names[0].Text() != "" {
				return c.does("publish", names[0].Text())
			}
		}
		return reachingAll(c.does("publish", ""))
	case (c.Method == http.MethodPut || c.Method == http.MethodPatch) && len(path) > 1:
		return c.does("annotate", name)
	}
	return c.unknown("it is no part of the crates API that verbot knows")
}

func (c *call) mavenPortal(path []string) []protocols.Action {
	switch {
	case c.reads(), c.Method == http.MethodPost && len(path) == 1 && path[0] == "status":
		return c.does("search", "")
	case c.Method == http.MethodDelete:
		return reachingAll(c.does("delete", ""))
	case c.Method == http.MethodPost && (protocols.StartsWith(path, "upload") || protocols.StartsWith(path, "deployment")):
		return reachingAll(c.does("publish", ""))
	}
	return c.unknown("it is no part of Maven Central's API that verbot knows")
}
