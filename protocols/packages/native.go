package packages

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// nativeActions classifies a request in an ecosystem's own protocol.
func (c *registryRequest) nativeActions() []protocols.Action {
	if c.returnsCredential() {
		return c.loginActions()
	}
	if before, rest, ok := c.cutPath("-"); ok {
		isService := len(rest) > 0 && slices.Contains(npmServices, rest[0]) && !c.isTarball()
		if isService || len(before) == 0 {
			return c.npmServiceActions(before, rest)
		}
	}
	if _, rest, ok := c.cutPath("api", "v1", "crates"); ok {
		return c.cratesActions(rest)
	}
	if c.pathStartsWith("api", "v1", "publisher") && c.ecosystem == "" {
		return c.mavenPortalActions(c.path[3:])
	}
	name := c.packageName()
	_, _, revises := c.cutPath("-rev")
	posts := c.Method == http.MethodPost
	switch {
	case c.ecosystem == "npm" && c.pathStartsWith("auth", "*") && !c.isTarball(),
		c.pathStartsWith("_", "oidc"), c.pathStartsWith("api", "v1", "me"):
		return c.loginActions()
	case c.isRead() && (c.pathStartsWith("downloads", "point") || c.pathStartsWith("downloads", "range") ||
		c.pathStartsWith("versions", "*", "last-week")):
		return c.unusualActions(protocols.Secret, "search", "", covertChannelNote)
	case c.isRead():
		return c.actions("download", name)
	case c.Method == http.MethodDelete:
		return c.actions("delete", name)
	case c.Method == http.MethodPut && revises:
		return c.npmRevisionActions(name)
	case c.Method == http.MethodPut, c.Method == "MKCOL":
		actions := c.actions("publish", name)
		actions[0].MayTouchAny = c.Header["X-Explode-Archive"] != nil || c.Header["X-Explode-Archive-Atomic"] != nil
		return actions
	case posts && (slices.Contains(c.path, "legacy") || strings.HasPrefix(c.Header.Get("Content-Type"), "multipart/")):
		if bytes.Contains(c.Body, []byte("remove_pkg")) ||
			c.query.Has(":action") && c.query.Get(":action") != "file_upload" { // pypiserver's
			return touchingAllPackages(c.actions("delete", ""))
		}
		return touchingAllPackages(c.actions("publish", ""))
	}
	return c.unknownActions("it is no request to a registry that verbot knows")
}

// returnsCredential reports whether a request is for one of the keys and tokens that registries hand out even to a GET.
func (c *registryRequest) returnsCredential() bool {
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

// cutPackageName takes a package's name, with its scope, off the start of a path.
func cutPackageName(path []string) (name string, rest []string) {
	n := min(len(path), 1)
	if len(path) > 1 && strings.HasPrefix(path[0], "@") {
		n = 2
	}
	return strings.Join(path[:n], "/"), path[n:]
}

// trailingPackageName returns the package's name at the end of a path.
func trailingPackageName(path []string) string {
	n := min(len(path), 1)
	if len(path) > 1 && strings.HasPrefix(path[len(path)-2], "@") {
		n = 2
	}
	return strings.Join(path[len(path)-n:], "/")
}

func (c *registryRequest) cratesActions(path []string) []protocols.Action {
	name, _ := cutPackageName(path)
	switch {
	case c.isRead() && len(path) == 0:
		return c.actions("search", "")
	case c.isRead() && len(path) > 1 && c.fileName() == "downloads":
		return c.unusualActions(protocols.Secret, "search", name, covertChannelNote)
	case c.isRead():
		return c.actions("download", name)
	case c.Method == http.MethodDelete:
		return c.actions("delete", name)
	case c.Method == http.MethodPut && len(path) == 1 && name == "new":
		// The body starts with the length of its metadata.
		if len(c.Body) >= 4 {
			metadata, _ := protocols.ParseJSON(c.Body[4:min(4+int(binary.LittleEndian.Uint32(c.Body)), len(c.Body))])
			names := metadata.Named("name")
			if len(names) == 1 && names[0].Text() != "" {
				return c.actions("publish", names[0].Text())
			}
		}
		return touchingAllPackages(c.actions("publish", ""))
	case (c.Method == http.MethodPut || c.Method == http.MethodPatch) && len(path) > 1:
		return c.actions("annotate", name)
	}
	return c.unknownActions("it is no part of the crates API that verbot knows")
}

func (c *registryRequest) mavenPortalActions(path []string) []protocols.Action {
	switch {
	case c.isRead(), c.Method == http.MethodPost && len(path) == 1 && path[0] == "status":
		return c.actions("search", "")
	case c.Method == http.MethodDelete:
		return touchingAllPackages(c.actions("delete", ""))
	case c.Method == http.MethodPost && (protocols.StartsWith(path, "upload") || protocols.StartsWith(path, "deployment")):
		return touchingAllPackages(c.actions("publish", ""))
	}
	return c.unknownActions("it is no part of Maven Central's API that verbot knows")
}
