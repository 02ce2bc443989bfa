package audit

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols/packages"
)

// artifactoryVerbs have a letter among effective permissions, and one in a token's scope.
var artifactoryVerbs = []struct{ permission, scope, method, before, after string }{
	{"r", "r", http.MethodGet, "/", ""},
	{"n", "a", http.MethodPut, "/api/storage/", "?properties=a=b"},
	{"w", "w", http.MethodPut, "/", ""},
	{"d", "d", http.MethodDelete, "/", ""},
}

// A holder is whose permissions a token has.
type holder struct {
	user   string
	groups []string
	// admin is Untold unless that is known, and complete says that all of its groups are.
	admin    Grant
	complete bool
	// artifacts are the scopes that name repositories themselves, as REPOSITORY[/PATH]:LETTERS.
	artifacts []string
}

// principals are those with permissions on a folder.
type principals struct{ Users, Groups map[string][]string }

// A store is one of Artifactory's repositories.
type store struct{ Key, Type string }

// folder returns what has the permissions: a local repository itself, or the cache of a remote one.
func (r store) folder() string {
	if strings.EqualFold(r.Type, "remote") {
		return r.Key + "-cache"
	}
	return r.Key
}

// artifactory looks for the API below its usual prefix, and then at the top, where a reverse proxy may have put it.
func (s *survey) artifactory(ctx context.Context, at site) error {
	for _, root := range []string{"/artifactory", ""} {
		all, h, err := fetch[[]store](ctx, s.client, at.url(root+"/api/repositories"), s.login(), nil)
		recognised := h["X-Artifactory-Id"] != nil || h["X-Jfrog-Version"] != nil || len(all) > 0 && all[0].Key != "" && all[0].Type != ""
		switch status := statusOf(err); {
		case !recognised:
			if err := s.otherwise(err); !errors.Is(err, errOther) {
				return err
			}
		case err == nil, status == http.StatusForbidden:
			s.addStores(ctx, at, root, all)
			return nil
		case status != http.StatusNotFound:
			return err
		}
	}
	return errOther
}

// addStores adds the repositories that hold files. Those that the trace shows go first, so that the limit spares them.
func (s *survey) addStores(ctx context.Context, at site, root string, all []store) {
	who := s.holder(ctx, at, root)
	uses := s.Usage.at(at.to)
	var used, unused []string
	folders := map[string]string{}
	for _, r := range all {
		folders[r.Key] = r.folder()
		switch {
		case strings.EqualFold(r.Type, "virtual"):
		case slices.ContainsFunc(uses, func(u *use) bool { return strings.Contains(u.Path, "/"+r.Key+"/") }):
			used = append(used, r.Key)
		default:
			unused = append(unused, r.Key)
		}
	}
	keys := s.fewOf(at.to, append(used, unused...))
	for _, key := range keys {
		var listed *principals
		if who.admin != Granted && (who.user != "" || who.groups != nil) {
			listed = s.principals(ctx, at.url(root+"/api/storage/"+url.PathEscape(folders[key])+"?permissions"))
		}
		s.addFolder(at, root, key, escape(key), func(permission, scope string) Grant {
			return who.effective(listed, permission).or(who.scoped(key, scope)).or(who.scoped(folders[key], scope))
		})
	}
	if len(keys) == 0 {
		s.addFolder(at, root, "*", "{owner}", func(string, string) Grant { return who.admin.or(Untold) })
	}
}

func (s *survey) addFolder(at site, root, key, segment string, grant func(permission, scope string) Grant) {
	for _, verb := range artifactoryVerbs {
		s.probes = append(s.probes, probe{
			to: at.to, protocol: packages.Name, granted: grant(verb.permission, verb.scope), scope: key + "/**",
			resource: segment + "/{path}",
			method:   verb.method, target: root + verb.before + segment + "/{path}" + verb.after, segment: segment,
		})
	}
}

func (s *survey) principals(ctx context.Context, address string) *principals {
	item, err := get[struct{ Principals *principals }](ctx, s.client, address)
	if status := statusOf(err); status != 0 || item.Principals == nil {
		s.note("Artifactory will not say what is granted on some repositories: it tells only those who manage them; " +
			"ask an administrator about Annotate")
		if status == 0 {
			s.fail(err)
		}
		return nil
	}
	s.note("permissions are those on each repository's top folder; a folder below may have others")
	return item.Principals
}

func (s *survey) holder(ctx context.Context, at site, root string) (who holder) {
	token, err := get[struct{ Subject, Scope string }](ctx, s.client, at.url("/access/api/v1/tokens/me"))
	_, name, _ := strings.Cut(token.Subject, "/users/")
	name = cmp.Or(name, s.credential.User)
	if err != nil || token.Scope == "" {
		s.account("Artifactory", at.to, name, "it will not say which scope the token has")
		return who
	}
	s.account("Artifactory", at.to, name, "scope "+token.Scope)
	who = holderOf(token.Scope, name)
	if who.user != "" {
		type details struct {
			Admin  bool
			Groups []string
		}
		user, err := get[details](ctx, s.client, at.url(root+"/api/security/users/"+url.PathEscape(name)))
		who.groups, who.complete = append(who.groups, user.Groups...), err == nil
		if err != nil && statusOf(err) != http.StatusForbidden { // which an administrator never gets
			who.admin = who.admin.or(Untold)
		}
		who.admin = who.admin.or(grantOf(user.Admin))
	}
	return who
}

// holderOf reads the scope of a user's token.
func holderOf(scope, user string) holder {
	who := holder{admin: Withheld, complete: true}
	for _, word := range splitOutsideQuotes(scope, ' ') {
		switch kind, rest, _ := strings.Cut(word, ":"); {
		case kind == "applied-permissions/admin":
			who.admin = Granted
		case kind == "applied-permissions/user", kind == "member-of-groups" && rest == "*":
			who.user = user
		case (kind == "applied-permissions/groups" || kind == "member-of-groups") && rest != "":
			for _, group := range splitOutsideQuotes(rest, ',') {
				who.groups = append(who.groups, strings.Trim(group, `"`))
			}
		case kind == "artifact":
			who.artifacts = append(who.artifacts, strings.ReplaceAll(rest, `"`, ""))
		case kind != "api" && kind != "system": // such as a project's roles
			who.admin = who.admin.or(Untold)
		}
	}
	return who
}

func splitOutsideQuotes(s string, separator rune) []string {
	quoted := false
	return strings.FieldsFunc(s, func(r rune) bool {
		if r == '"' {
			quoted = !quoted
		}
		return r == separator && !quoted
	})
}

// effective returns what the holder has by its user and its groups. listed is nil if Artifactory has not told.
func (who holder) effective(listed *principals, letter string) Grant {
	switch {
	case who.user == "" && who.groups == nil:
		return who.admin
	case listed == nil:
		return who.admin.or(Untold)
	}
	g := who.admin.or(grantOf(who.user != "" && slices.Contains(listed.Users[who.user], letter)))
	for group := range listed.Groups {
		member := grantOf(slices.Contains(who.groups, group))
		if !who.complete {
			member = member.or(Untold)
		}
		g = g.or(member.and(grantOf(slices.Contains(listed.Groups[group], letter))))
	}
	return g
}

// scoped returns what the token's own scope grants anywhere in a repository.
func (who holder) scoped(key, letter string) Grant {
	return grantOf(slices.ContainsFunc(who.artifacts, func(scope string) bool {
		colon := strings.LastIndexByte(scope, ':')
		target, _, _ := strings.Cut(scope[:max(colon, 0)], "/")
		return target != "" && firewall.NewPattern(target).Matches(key) && strings.ContainsAny(scope[colon+1:], letter+"*")
	}))
}
