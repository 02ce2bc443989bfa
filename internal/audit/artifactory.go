package audit

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/internal/firewall"
	"verbot/internal/protocols/packages"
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

func (s *survey) artifactory(ctx context.Context, at site) error {
	type listing []struct{ Key, Type string }
	for _, root := range []string{"/artifactory", ""} {
		all, h, err := fetch[listing](ctx, s.client, at.url(root+"/api/repositories"), s.login(), nil)
		if h["X-Artifactory-Id"] == nil && h["X-Jfrog-Version"] == nil && (len(all) == 0 || all[0].Key == "" || all[0].Type == "") {
			if err = s.otherwise(err); !errors.Is(err, errOther) {
				return err
			}
			continue
		} else if statusOf(err) == http.StatusNotFound {
			continue
		} else if err != nil && statusOf(err) != http.StatusForbidden {
			return err
		}
		who := s.holder(ctx, at, root)
		// Permissions are on local repositories, and on the cache of a remote one.
		var keys, rest []string
		folders := map[string]string{}
		for _, r := range all {
			folders[r.Key] = r.Key
			if strings.EqualFold(r.Type, "remote") {
				folders[r.Key] += "-cache"
			}
			if strings.EqualFold(r.Type, "virtual") {
				continue
			} else if slices.ContainsFunc(s.Usage.at(at.to), func(u *use) bool { return strings.Contains(u.Path, "/"+r.Key+"/") }) {
				keys = append(keys, r.Key)
			} else {
				rest = append(rest, r.Key)
			}
		}
		for _, key := range s.fewOf(at.to, append(keys, rest...)) {
			var listed *principals
			if who.admin != Granted && (who.user != "" || who.groups != nil) {
				listed = s.principals(ctx, at.url(root+"/api/storage/"+url.PathEscape(folders[key])+"?permissions"))
			}
			s.addFolder(at, root, key, escape(key), func(permission, scope string) Grant {
				return who.effective(listed, permission).or(who.scoped(key, scope))
			})
		}
		if len(keys)+len(rest) == 0 {
			s.addFolder(at, root, "*", "{owner}", func(string, string) Grant { return who.admin.or(Untold) })
		}
		return nil
	}
	return errOther
}

func (s *survey) addFolder(at site, root, key, segment string, grant func(permission, scope string) Grant) {
	for _, verb := range artifactoryVerbs {
		s.probes = append(s.probes, probe{
			to: at.to, protocol: packages.Protocol, granted: grant(verb.permission, verb.scope), scope: key + "/**", resource: segment + "/{path}",
			method: verb.method, target: root + verb.before + segment + "/{path}" + verb.after, segment: segment,
		})
	}
}

func (s *survey) principals(ctx context.Context, address string) *principals {
	item, err := get[struct{ Principals *principals }](ctx, s.client, address)
	if status := statusOf(err); status != 0 || item.Principals == nil {
		s.note("Artifactory will not say what is granted on some repositories: it tells only those who manage them; ask an administrator about Annotate")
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
	who.admin, who.complete = Withheld, true
	for _, scope := range words(token.Scope) {
		switch kind, rest, _ := strings.Cut(scope, ":"); {
		case kind == "applied-permissions/admin":
			who.admin = Granted
		case kind == "applied-permissions/user", kind == "member-of-groups" && rest == "*":
			who.user = name
		case kind == "applied-permissions/groups", kind == "member-of-groups":
			who.groups = append(who.groups, strings.Split(rest, ",")...)
		case kind == "artifact":
			who.artifacts = append(who.artifacts, rest)
		case kind != "api" && kind != "system": // such as a project's roles
			who.admin = who.admin.or(Untold)
		}
	}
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

// words splits a scope at the spaces outside quotes, and drops the quotes.
func words(scope string) []string {
	quoted := false
	all := strings.FieldsFunc(scope, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ' ' && !quoted
	})
	for i := range all {
		all[i] = strings.ReplaceAll(all[i], `"`, "")
	}
	return all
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
		letters := strings.Split(scope[colon+1:], ",")
		return target != "" && firewall.NewPattern(target).Matches(key) && (slices.Contains(letters, letter) || slices.Contains(letters, "*"))
	}))
}
