package packages

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// covertChannelNote explains why a client may not read the metadata that another can leave on a stored file.
const covertChannelNote = "properties and download counts can carry messages between workspaces, and no installer reads them"

var metadataWord = protocols.LazyRegexp(`(?i)propert|stat(s|istics)?\b|downloads?\b`)

// asksForMetadata reports whether a query or header asks for a file's properties or statistics.
func (c *registryRequest) asksForMetadata() bool {
	for name := range c.query {
		if metadataWord().MatchString(name) && !strings.EqualFold(name, "download") {
			return true
		}
	}
	return metadataWord().MatchString(strings.Join(c.Header["X-Result-Detail"], ","))
}

// propertyActions returns the action by which a request for a file sets or reads its properties, if it does.
func (c *registryRequest) propertyActions() []protocols.Action {
	last := strings.ToLower(c.Path[strings.LastIndexByte(c.Path, '/')+1:])
	matrix := strings.Contains(c.Path, ";") || strings.Contains(strings.ToLower(c.Path), "%3b")
	last = strings.ReplaceAll(last, "%3a", ":")
	switch {
	case !matrix && !c.asksForMetadata() && !strings.HasSuffix(last, ":properties") && !strings.HasSuffix(last, ":statistics"):
		return nil
	case c.isRead(): // with matrix parameters, it succeeds only if the file has them
		return c.unusualActions(protocols.Secret, "search", "", covertChannelNote)
	}
	return c.actions("annotate", "")
}

var (
	aqlReadsMetadata = protocols.LazyRegexp(`(?i)"\s*@|propert|\bstat\b|\\u|\binclude\b[^)]*\*`)
	aqlChanges       = protocols.LazyRegexp(`(?i)\.\s*(delete|update)\s*\(`)
)

// aqlActions classifies a query in Artifactory's own language.
func (c *registryRequest) aqlActions() []protocols.Action {
	err := c.CheckBody()
	switch {
	case err != nil:
		return c.unknownActions(err.Error())
	case aqlChanges().Match(c.Body):
		return c.unknownActions("its query may delete or update")
	case c.asksForMetadata(), aqlReadsMetadata().Match(c.Body):
		return touchingAllPackages(c.unusualActions(protocols.Secret, "search", "", covertChannelNote))
	}
	return touchingAllPackages(c.actions("search", ""))
}

// artifactoryActions classifies a request below Artifactory's /api.
func (c *registryRequest) artifactoryActions() []protocols.Action {
	item := strings.Join(c.path[min(1, len(c.path)):], "/")
	posts := c.Method == http.MethodPost
	deletes := c.Method == http.MethodDelete
	isAnnotation := c.pathStartsWith("storage") || c.pathStartsWith("metadata")
	switch {
	case c.pathStartsWith("sync"): // a GET
		for name := range c.query {
			if strings.EqualFold(name, "delete") && strings.Join(c.query[name], "") != "0" {
				return c.actions("delete", item)
			}
		}
		return c.actions("publish", item)
	case c.pathStartsWith("security", "token", "revoke"), c.pathStartsWith("security") && deletes:
		return c.actions("delete", "")
	case c.pathStartsWith("security", "apiKey"), c.pathStartsWith("security", "encryptedPassword"), c.pathStartsWith("security", "token"),
		c.pathStartsWith("npm", "auth"):
		return c.loginActions()
	case c.isRead() && (c.pathStartsWith("metadata") || c.asksForMetadata() || strings.Contains(c.Path, ";")),
		c.isRead() && c.pathStartsWith("search") && !slices.Contains(nameOnlySearches, strings.ToLower(item)):
		return c.unusualActions(protocols.Secret, "search", item, covertChannelNote)
	case c.isRead() && c.pathStartsWith("download"):
		return c.actions("download", item)
	case c.isRead() && c.pathStartsWith("storage") && !c.query.Has("permissions"):
		return c.actions("search", item)
	case c.isRead() && (c.pathStartsWith("search") || c.pathStartsWith("build") || c.pathStartsWith("versions") ||
		c.pathStartsWith("repositories") && item == "" ||
		c.pathStartsWith("system", "ping") || c.pathStartsWith("system", "version")):
		return touchingAllPackages(c.actions("search", ""))
	case posts && c.pathStartsWith("search", "aql"):
		return c.aqlActions()
	case isAnnotation && deletes:
		return c.unusualActions(protocols.Destructive, "annotate", item, "it removes properties")
	case isAnnotation && !c.isRead():
		actions := c.actions("annotate", item)
		actions[0].MayTouch = []string{item + "/**"} // it goes into folders
		return actions
	case posts && c.pathStartsWith("build", "retention"):
		return c.unusualActions(protocols.Destructive, "annotate", "", "a retention rule deletes builds")
	case posts && (c.pathStartsWith("move") || c.pathStartsWith("build", "delete")), deletes && c.pathStartsWith("build"):
		return touchingAllPackages(c.actions("delete", item))
	case posts && (c.pathStartsWith("copy") || c.pathStartsWith("build", "promote") || c.pathStartsWith("docker", "*", "v2", "promote")):
		actions := c.actions("publish", item)
		actions[0].MayTouchAny, actions[0].Note = true, "its target is not in its path"
		return actions
	case c.Method == http.MethodPut && c.pathStartsWith("build"), posts && c.pathStartsWith("build", "append"):
		return touchingAllPackages(c.actions("annotate", ""))
	}
	return c.unknownActions("it is no part of Artifactory's API that verbot knows")
}

// nameOnlySearches are those of Artifactory's that look at names and versions alone.
var nameOnlySearches = []string{"artifact", "gavc", "checksum", "pattern", "versions", "latestversion", "archive", "creation"}

// nexusActions classifies a request below Nexus's /service/rest/v1.
func (c *registryRequest) nexusActions() []protocols.Action {
	posts := c.Method == http.MethodPost
	last := strings.ToLower(c.fileName())
	switch {
	case c.pathStartsWith("security") && last == "user-token" && c.Method != http.MethodDelete,
		c.pathStartsWith("internal", "current-user"):
		return c.loginActions()
	case c.isRead() && (c.pathStartsWith("tags") || c.query.Has("tag")):
		return touchingAllPackages(c.unusualActions(protocols.Secret, "search", "", covertChannelNote))
	case c.isRead() && c.pathStartsWith("search", "assets", "download"):
		return touchingAllPackages(c.actions("download", ""))
	case c.isRead() && (c.pathStartsWith("search") || c.pathStartsWith("components") || c.pathStartsWith("assets") ||
		c.pathStartsWith("repositories") && len(c.path) <= 2 ||
		c.pathStartsWith("status")):
		return touchingAllPackages(c.actions("search", ""))
	case c.Method == http.MethodDelete, posts && c.pathStartsWith("staging"):
		return touchingAllPackages(c.actions("delete", ""))
	case posts && c.pathStartsWith("components"):
		return touchingAllPackages(c.actions("publish", ""))
	case !c.isRead() && c.pathStartsWith("tags"),
		posts && c.pathStartsWith("repositories") && (last == "invalidate-cache" || last == "rebuild-index"):
		return touchingAllPackages(c.actions("annotate", ""))
	case !c.isRead() && c.pathStartsWith("cleanup-policies"):
		return touchingAllPackages(c.unusualActions(protocols.Destructive, "annotate", "", "a retention rule deletes packages"))
	}
	return c.unknownActions("it is no part of Nexus's API that verbot knows, or runs a script or task")
}
