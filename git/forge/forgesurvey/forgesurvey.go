// Package forgesurvey asks GitHub, GitLab and Gitea what a token is granted on each repository.
package forgesurvey

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
)

type surveyor struct{ *survey.Survey }

const gitProtocol, forgeProtocol = "git", "forge"

// AuditKnownHost audits a token at GitHub's own hosts.
func AuditKnownHost(ctx context.Context, s *survey.Survey, at survey.Site) error {
	switch host := at.To.Host; {
	case host == "api.github.com":
		return surveyor{s}.github(ctx, at, "")
	case host == "github.com" && !s.CanAsk(protocols.Endpoint{Host: "api.github.com", Port: 443}):
		s.Note("GitHub tells of a token at api.github.com, which needs a rule and a place in hosts=")
		surveyor{s}.addGit(at)
		return nil
	case host == "github.com", strings.HasSuffix(host, ".github.com"), strings.HasSuffix(host, ".githubusercontent.com"):
		return nil
	}
	return survey.ErrOtherService
}

// AuditToken tries the API of each kind of forge. Where none responds and a rule names git, it still adds the probes for that.
func AuditToken(ctx context.Context, found *survey.Survey, at survey.Site) error {
	s := surveyor{found}
	enterprise := func(ctx context.Context, at survey.Site) error { return s.github(ctx, at, "/api/v3") }
	for _, audit := range []func(context.Context, survey.Site) error{s.gitlab, s.gitea, enterprise} {
		if err := audit(ctx, at); !errors.Is(err, survey.ErrOtherService) {
			return err
		}
	}
	if s.Speaks(at.To, gitProtocol) {
		s.addGit(at)
	}
	return survey.ErrOtherService
}

// TrialRequests returns one request each for GitLab, GitHub Enterprise Server and Gitea, unless the host is GitHub's.
func TrialRequests(_ *spec.Config, s *survey.Survey, to protocols.Endpoint) (requests []survey.TrialRequest, wellKnown bool) {
	if to.Host == "api.github.com" {
		return []survey.TrialRequest{{Path: "/rate_limit"}}, true
	}
	wellKnown = to.Host == "gitlab.com"
	if !wellKnown && !s.Speaks(to, gitProtocol) && !s.Speaks(to, forgeProtocol) {
		return nil, false
	}
	// GitLab's API answers 401 to Basic, to a deploy token and to a job's token, all of which git can use.
	token := s.Placeholder()
	if s.Credential.User == "" && !strings.HasPrefix(token, "gldt-") && !strings.HasPrefix(token, "glcbt-") {
		requests = []survey.TrialRequest{{Path: "/api/v4/user"}}
	}
	return append(requests, survey.TrialRequest{Path: "/api/v3/rate_limit"}, survey.TrialRequest{Path: "/api/v1/version"}), wellKnown
}

const anyRepository = "{owner}/{name}"

// A forgeSite is where a forge serves git and its API. Either may be zero.
type forgeSite struct {
	git, api survey.Site
	// path returns the API's path of a repository, below which pulls has its pull requests.
	path        func(repository string) string
	pulls       string
	mergeMethod string
}

// rights are a token's on one repository.
type rights struct{ read, push, propose, merge, remove survey.Grant }

// addForge adds the repositories that the policy and the trace name, each with what ask finds, and then the rest.
func (s surveyor) addForge(f forgeSite, rest rights, ask func(name string) rights) {
	names := s.repositories(f)
	for _, name := range names {
		s.addRepository(f, name, ask(name))
	}
	s.ForRest(names, func() { s.addRepository(f, anyRepository, rest) })
}

// addGit adds a git server that will not say what it grants.
func (s surveyor) addGit(at survey.Site) {
	s.addForge(forgeSite{git: at}, rights{}, func(string) rights { return rights{} })
}

// repositories returns those that the policy and the trace name.
func (s surveyor) repositories(f forgeSite) []string {
	s.Note("a repository's branch protection may still refuse a push or a merge; ** stands for repositories that were not asked about")
	nameIn := func(resource string) string {
		if name := survey.RepositoryIn(resource); strings.Contains(name, "/") {
			return name
		}
		return ""
	}
	return s.Names(f.api.To, forgeProtocol, nameIn, s.Names(f.git.To, gitProtocol, nameIn)...)
}

// mayPush asks as git does before a push, which changes nothing in a repository that exists.
func (s surveyor) mayPush(ctx context.Context, f forgeSite, repository string) survey.Grant {
	if f.git.Scheme == "" {
		return survey.Unknown
	}
	req := http.Request{Header: http.Header{}}
	if !s.Credential.Attach {
		req.SetBasicAuth(cmp.Or(s.Credential.User, "x-access-token"), s.Placeholder())
	}
	if s.Credential.Header != "" && s.Credential.Header != "Authorization" {
		return survey.Unknown // git has no such header
	}
	_, h, err := s.Send(ctx, f.git.URL("/"+survey.EscapePath(repository)+".git/info/refs?service=git-receive-pack"), req.Header, nil)
	switch {
	case err == nil && h.Get("Content-Type") == "application/x-git-receive-pack-advertisement":
		return survey.Granted
	case survey.StatusOf(err) == http.StatusForbidden:
		return survey.Withheld
	}
	return survey.Unknown
}

func (s surveyor) addRepository(f forgeSite, name string, has rights) {
	scope := strings.Replace(name, anyRepository, "**", 1)
	if f.git.Scheme != "" {
		s.Probes = append(s.Probes, survey.Probe{
			To: f.git.To, Protocol: gitProtocol, Granted: has.read, Scope: scope, Resource: name,
			Method: http.MethodGet, Target: "/" + name + ".git/info/refs?service=git-upload-pack",
		})
		for _, verb := range []string{"create", "update", "force-push", "delete"} {
			a := &protocols.Action{
				Protocol: gitProtocol, Verb: verb, Effect: protocols.Destructive,
				VerbHints: protocols.VerbHints{Family: "push"},
			}
			if slices.Contains([]string{"create", "update"}, verb) {
				a.Effect = protocols.Write
			}
			s.Probes = append(s.Probes, survey.Probe{
				To: f.git.To, Protocol: gitProtocol, Granted: has.push, Scope: scope, Resource: name + ":refs/heads/{path}",
				Method: http.MethodPost, Target: "/" + name + ".git/git-receive-pack", Action: a,
			})
		}
	}
	if f.api.Scheme == "" {
		return
	}
	add := func(granted survey.Grant, method, below, body string) {
		s.Probes = append(s.Probes, survey.Probe{
			To: f.api.To, Protocol: forgeProtocol, Granted: granted, Scope: scope, Resource: name, Method: method,
			Target: f.path(name) + below, Body: body,
		})
	}
	add(has.read, http.MethodGet, "", "")
	add(has.propose, http.MethodPost, f.pulls, "{}")
	add(has.merge, f.mergeMethod, f.pulls+"/1/merge", "{}")
	add(has.remove, http.MethodDelete, "", "")
}

// A repository is one as GitHub and Gitea describe it. Its permissions are the account's, which a token may not have.
type repository struct {
	Private     bool
	Permissions *struct{ Admin, Push, Pull bool }
}

func (r repository) account() (push, admin survey.Grant) {
	// Permissions that deny the read which has just worked are not those that count, as for an app, which is no member.
	if r.Permissions == nil || !r.Permissions.Pull {
		return survey.Unknown, survey.Unknown
	}
	return survey.GrantOf(r.Permissions.Push), survey.GrantOf(r.Permissions.Admin)
}
