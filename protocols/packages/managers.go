package packages

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// mailbox is why what one client can leave on a stored file may not be read by another.
const mailbox = "properties and download counts can carry messages between workspaces, and no installer reads them"

var mailboxWord = protocols.LazyRegexp(`(?i)propert|stat(s|istics)?\b|downloads?\b`)

// asksForMail reports whether a query or header asks for a file's properties or statistics.
func (c *call) asksForMail() bool {
	for name := range c.query {
		if mailboxWord().MatchString(name) && !strings.EqualFold(name, "download") {
			return true
		}
	}
	return mailboxWord().MatchString(strings.Join(c.Header["X-Result-Detail"], ","))
}

// properties returns the action by which a request for a file sets or reads its properties, if it does.
func (c *call) properties() []protocols.Action {
	last := strings.ToLower(c.Path[strings.LastIndexByte(c.Path, '/')+1:])
	matrix := strings.Contains(c.Path, ";") || strings.Contains(strings.ToLower(c.Path), "%3b")
	last = strings.ReplaceAll(last, "%3a", ":")
	switch {
	case !matrix && !c.asksForMail() && !strings.HasSuffix(last, ":properties") && !strings.HasSuffix(last, ":statistics"):
		return nil
	case c.reads(): // with matrix parameters, it succeeds only if the file has them
		return c.unusually(protocols.Secret, "search", "", mailbox)
	}
	return c.does("annotate", "")
}

var (
	aqlReadsMail = protocols.LazyRegexp(`(?i)"\s*@|propert|\bstat\b|\\u|\binclude\b[^)]*\*`)
	aqlChanges   = protocols.LazyRegexp(`(?i)\.\s*(delete|update)\s*\(`)
)

// aql classifies a query in Artifactory's own language.
func (c *call) aql() []protocols.Action {
	switch err := c.CheckBody(); {
	case err != nil:
		return c.unknown(err.Error())
	case aqlChanges().Match(c.Body):
		return c.unknown("its query may delete or update")
	case c.asksForMail(), aqlReadsMail().Match(c.Body):
		return reachingAll(c.unusually(protocols.Secret, "search", "", mailbox))
	}
	return reachingAll(c.does("search", ""))
}

// artifactory classifies a request below Artifactory's /api.
func (c *call) artifactory() []protocols.Action {
	item := strings.Join(c.path[min(1, len(c.path)):], "/")
	posts, deletes := c.Method == http.MethodPost, c.Method == http.MethodDelete
	isAnnotation := c.is("storage") || c.is("metadata")
	switch {
	case c.is("sync"): // a GET
		for name := range c.query {
			if strings.EqualFold(name, "delete") && strings.Join(c.query[name], "") != "0" {
				return c.does("delete", item)
			}
		}
		return c.does("publish", item)
	case c.is("security", "token", "revoke"), c.is("security") && deletes:
		return c.does("delete", "")
	case c.is("security", "apiKey"), c.is("security", "encryptedPassword"), c.is("security", "token"), c.is("npm", "auth"):
		return c.login()
	case c.reads() && (c.is("metadata") || c.asksForMail() || strings.Contains(c.Path, ";")),
		c.reads() && c.is("search") && !slices.Contains(plainSearches, strings.ToLower(item)):
		return c.unusually(protocols.Secret, "search", item, mailbox)
	case c.reads() && c.is("download"):
		return c.does("download", item)
	case c.reads() && c.is("storage") && !c.query.Has("permissions"):
		return c.does("search", item)
	case c.reads() && (c.is("search") || c.is("build") || c.is("versions") || c.is("repositories") && item == "" ||
		c.is("system", "ping") || c.is("system", "version")):
		return reachingAll(c.does("search", ""))
	case posts && c.is("search", "aql"):
		return c.aql()
	case isAnnotation && deletes:
		return c.unusually(protocols.Destructive, "annotate", item, "it removes properties")
	case isAnnotation && !c.reads():
		actions := c.does("annotate", item)
		actions[0].MayTouch = []string{item + "/**"} // it goes into folders
		return actions
	case posts && c.is("build", "retention"):
		return c.unusually(protocols.Destructive, "annotate", "", "a retention rule deletes builds")
	case posts && (c.is("move") || c.is("build", "delete")), deletes && c.is("build"):
		return reachingAll(c.does("delete", item))
	case posts && (c.is("copy") || c.is("build", "promote") || c.is("docker", "*", "v2", "promote")):
		actions := c.does("publish", item)
		actions[0].MayTouchAny, actions[0].Note = true, "its target is not in its path"
		return actions
	case c.Method == http.MethodPut && c.is("build"), posts && c.is("build", "append"):
		return reachingAll(c.does("annotate", ""))
	}
	return c.unknown("it is no part of Artifactory's API that verbot knows")
}

// plainSearches are those of Artifactory's that look at names and versions alone.
var plainSearches = []string{"artifact", "gavc", "checksum", "pattern", "versions", "latestversion", "archive", "creation"}

// nexus classifies a request below Nexus's /service/rest/v1.
func (c *call) nexus() []protocols.Action {
	posts, last := c.Method == http.MethodPost, strings.ToLower(c.file())
	switch {
	case c.is("security") && last == "user-token" && c.Method != http.MethodDelete, c.is("internal", "current-user"):
		return c.login()
	case c.reads() && (c.is("tags") || c.query.Has("tag")):
		return reachingAll(c.unusually(protocols.Secret, "search", "", mailbox))
	case c.reads() && c.is("search", "assets", "download"):
		return reachingAll(c.does("download", ""))
	case c.reads() && (c.is("search") || c.is("components") || c.is("assets") || c.is("repositories") && len(c.path) <= 2 ||
		c.is("status")):
		return reachingAll(c.does("search", ""))
	case c.Method == http.MethodDelete, posts && c.is("staging"):
		return reachingAll(c.does("delete", ""))
	case posts && c.is("components"):
		return reachingAll(c.does("publish", ""))
	case !c.reads() && c.is("tags"), posts && c.is("repositories") && (last == "invalidate-cache" || last == "rebuild-index"):
		return reachingAll(c.does("annotate", ""))
	case !c.reads() && c.is("cleanup-policies"):
		return reachingAll(c.unusually(protocols.Destructive, "annotate", "", "a retention rule deletes packages"))
	}
	return c.unknown("it is no part of Nexus's API that verbot knows, or runs a script or task")
}
