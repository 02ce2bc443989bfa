// Package artifactorysurvey asks Artifactory what a token is granted on each repository.
package artifactorysurvey

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/protocols/survey"
)

type surveyor struct{ *survey.Survey }

// Audit returns survey.ErrOtherService for a site that is no Artifactory.
func Audit(ctx context.Context, s *survey.Survey, at survey.Site) error {
	return surveyor{s}.audit(ctx, at)
}

// operations have a letter among effective permissions, and one in a token's scope.
var operations = []struct{ permission, scope, method, before, after string }{
	{"r", "r", http.MethodGet, "/", ""},
	{"n", "a", http.MethodPut, "/api/storage/", "?properties=a=b"},
	{"w", "w", http.MethodPut, "/", ""},
	{"d", "d", http.MethodDelete, "/", ""},
}

// A tokenOwner is whose permissions a token has.
type tokenOwner struct {
	user   string
	groups []string
	// admin is Unknown unless that is known, and complete says that all of its groups are.
	admin    survey.Grant
	complete bool
	// artifacts are the scopes that name repositories themselves, as REPOSITORY[/PATH]:LETTERS.
	artifacts []string
}

// principals are those with permissions on a folder.
type principals struct{ Users, Groups map[string][]string }

// A repository is an entry of /api/repositories.
type repository struct{ Key, Type string }

// folder returns what has the permissions: a local repository itself, or the cache of a remote one.
func (r repository) folder() string {
	if strings.EqualFold(r.Type, "remote") {
		return r.Key + "-cache"
	}
	return r.Key
}

// audit looks for the API below its usual prefix, and then at the top, where a reverse proxy may have put it.
func (s surveyor) audit(ctx context.Context, at survey.Site) error {
	for _, root := range []string{"/artifactory", ""} {
		all, h, err := survey.Fetch[[]repository](ctx, s.Survey, at.URL(root+"/api/repositories"), s.AuthHeader(), nil)
		recognised := h["X-Artifactory-Id"] != nil || h["X-Jfrog-Version"] != nil || len(all) > 0 && all[0].Key != "" && all[0].Type != ""
		switch status := survey.StatusOf(err); {
		case !recognised:
			if err := s.OtherService(err); !errors.Is(err, survey.ErrOtherService) {
				return err
			}
		case err == nil, status == http.StatusForbidden:
			s.addRepositories(ctx, at, root, all)
			return nil
		case status != http.StatusNotFound:
			return err
		}
	}
	return survey.ErrOtherService
}

// addRepositories adds the repositories that hold files. Those that the trace shows go first, so that the limit spares them.
func (s surveyor) addRepositories(ctx context.Context, at survey.Site, root string, all []repository) {
	who := s.tokenOwner(ctx, at, root)
	paths := s.UsedPaths(at.To)
	var used, unused []string
	folders := map[string]string{}
	for _, r := range all {
		folders[r.Key] = r.folder()
		switch {
		case strings.EqualFold(r.Type, "virtual"):
		case slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(path, "/"+r.Key+"/") }):
			used = append(used, r.Key)
		default:
			unused = append(unused, r.Key)
		}
	}
	keys := s.LimitNames(at.To, append(used, unused...))
	for _, key := range keys {
		var listed *principals
		if who.admin != survey.Granted && (who.user != "" || who.groups != nil) {
			listed = s.principals(ctx, at.URL(root+"/api/storage/"+url.PathEscape(folders[key])+"?permissions"))
		}
		s.addFolder(at, root, key, survey.EscapePath(key), func(permission, scope string) survey.Grant {
			return who.effective(listed, permission).Or(who.scoped(key, scope)).Or(who.scoped(folders[key], scope))
		})
	}
	if len(keys) == 0 {
		s.addFolder(at, root, "*", "{owner}", func(string, string) survey.Grant { return who.admin.Or(survey.Unknown) })
	}
}

func (s surveyor) addFolder(at survey.Site, root, key, segment string, grant func(permission, scope string) survey.Grant) {
	for _, verb := range operations {
		s.Probes = append(s.Probes, survey.Probe{
			To: at.To, Protocol: "packages", Granted: grant(verb.permission, verb.scope), Scope: key + "/**",
			Resource: segment + "/{path}",
			Method:   verb.method, Target: root + verb.before + segment + "/{path}" + verb.after, PathSegment: segment,
		})
	}
}

func (s surveyor) principals(ctx context.Context, address string) *principals {
	item, err := survey.Get[struct{ Principals *principals }](ctx, s.Survey, address)
	if status := survey.StatusOf(err); status != 0 || item.Principals == nil {
		s.Note("Artifactory will not say what is granted on some repositories: it tells only those who manage them; " +
			"ask an administrator about Annotate")
		if status == 0 {
			s.Fail(err)
		}
		return nil
	}
	s.Note("permissions are those on each repository's top folder; a folder below may have others")
	return item.Principals
}

func (s surveyor) tokenOwner(ctx context.Context, at survey.Site, root string) (who tokenOwner) {
	token, err := survey.Get[struct{ Subject, Scope string }](ctx, s.Survey, at.URL("/access/api/v1/tokens/me"))
	_, name, _ := strings.Cut(token.Subject, "/users/")
	name = cmp.Or(name, s.Credential.User)
	if err != nil || token.Scope == "" {
		s.AddAccount("Artifactory", at.To, name, "it will not say which scope the token has")
		return who
	}
	s.AddAccount("Artifactory", at.To, name, "scope "+token.Scope)
	who = ownerOf(token.Scope, name)
	if who.user != "" {
		type details struct {
			Admin  bool
			Groups []string
		}
		user, err := survey.Get[details](ctx, s.Survey, at.URL(root+"/api/security/users/"+url.PathEscape(name)))
		who.groups = append(who.groups, user.Groups...)
		who.complete = err == nil
		if err != nil && survey.StatusOf(err) != http.StatusForbidden { // which an administrator never gets
			who.admin = who.admin.Or(survey.Unknown)
		}
		who.admin = who.admin.Or(survey.GrantOf(user.Admin))
	}
	return who
}

// ownerOf reads the scope of a user's token.
func ownerOf(scope, user string) tokenOwner {
	who := tokenOwner{admin: survey.Withheld, complete: true}
	for _, word := range splitOutsideQuotes(scope, ' ') {
		switch kind, rest, _ := strings.Cut(word, ":"); {
		case kind == "applied-permissions/admin":
			who.admin = survey.Granted
		case kind == "applied-permissions/user", kind == "member-of-groups" && rest == "*":
			who.user = user
		case (kind == "applied-permissions/groups" || kind == "member-of-groups") && rest != "":
			for _, group := range splitOutsideQuotes(rest, ',') {
				who.groups = append(who.groups, strings.Trim(group, `"`))
			}
		case kind == "artifact":
			who.artifacts = append(who.artifacts, strings.ReplaceAll(rest, `"`, ""))
		case kind != "api" && kind != "system": // such as a project's roles
			who.admin = who.admin.Or(survey.Unknown)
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

// effective returns what the token's owner has by its user and its groups. listed is nil if Artifactory has not said.
func (who tokenOwner) effective(listed *principals, letter string) survey.Grant {
	switch {
	case who.user == "" && who.groups == nil:
		return who.admin
	case listed == nil:
		return who.admin.Or(survey.Unknown)
	}
	g := who.admin.Or(survey.GrantOf(who.user != "" && slices.Contains(listed.Users[who.user], letter)))
	for group := range listed.Groups {
		member := survey.GrantOf(slices.Contains(who.groups, group))
		if !who.complete {
			member = member.Or(survey.Unknown)
		}
		g = g.Or(member.And(survey.GrantOf(slices.Contains(listed.Groups[group], letter))))
	}
	return g
}

// scoped returns what the token's own scope grants anywhere in a repository.
func (who tokenOwner) scoped(key, letter string) survey.Grant {
	return survey.GrantOf(slices.ContainsFunc(who.artifacts, func(scope string) bool {
		colon := strings.LastIndexByte(scope, ':')
		target, _, _ := strings.Cut(scope[:max(colon, 0)], "/")
		return target != "" && firewall.NewPattern(target).Matches(key) && strings.ContainsAny(scope[colon+1:], letter+"*")
	}))
}
