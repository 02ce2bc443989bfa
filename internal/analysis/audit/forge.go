package audit

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"verbot/git"
	"verbot/git/forge"
	"verbot/protocols"
)

const anyRepository = "{owner}/{name}"

// A forgeSite is where a forge serves git and its API. Either may be zero.
type forgeSite struct {
	git, api site
	// path returns the API's path of a repository, below which pulls has its pull requests.
	path        func(repository string) string
	pulls       string
	mergeMethod string
}

// rights are a token's on one repository.
type rights struct{ read, push, propose, merge, remove Grant }

// addForge adds the repositories that the policy and the trace name, each with what ask finds, and then the rest.
func (s *survey) addForge(f forgeSite, rest rights, ask func(name string) rights) {
	names := s.repositories(f)
	for _, name := range names {
		s.addRepository(f, name, ask(name))
	}
	s.forRest(names, func() { s.addRepository(f, anyRepository, rest) })
}

// addGit adds a git server that will not say what it grants.
func (s *survey) addGit(at site) {
	s.addForge(forgeSite{git: at}, rights{}, func(string) rights { return rights{} })
}

// repositories returns those that the policy and the trace name.
func (s *survey) repositories(f forgeSite) []string {
	s.note("a repository's branch protection may still refuse a push or a merge; ** stands for repositories that were not asked about")
	nameIn := func(resource string) string {
		if name := repositoryIn(resource); strings.Contains(name, "/") {
			return name
		}
		return ""
	}
	return s.named(f.api.to, forge.Name, nameIn, s.named(f.git.to, git.Name, nameIn)...)
}

// mayPush asks as git does before a push, which changes nothing in a repository that exists.
func (s *survey) mayPush(ctx context.Context, f forgeSite, repository string) Grant {
	if f.git.scheme == "" {
		return Untold
	}
	req := http.Request{Header: http.Header{}}
	if !s.credential.Attach {
		req.SetBasicAuth(cmp.Or(s.credential.User, "x-access-token"), s.placeholder())
	}
	if s.credential.Header != "" && s.credential.Header != "Authorization" {
		return Untold // git has no such header
	}
	_, h, err := s.send(ctx, f.git.url("/"+escape(repository)+".git/info/refs?service=git-receive-pack"), req.Header, nil)
	switch {
	case err == nil && h.Get("Content-Type") == "application/x-git-receive-pack-advertisement":
		return Granted
	case statusOf(err) == http.StatusForbidden:
		return Withheld
	}
	return Untold
}

func (s *survey) addRepository(f forgeSite, name string, has rights) {
	scope := strings.Replace(name, anyRepository, "**", 1)
	if f.git.scheme != "" {
		s.probes = append(s.probes, probe{
			to: f.git.to, protocol: git.Name, granted: has.read, scope: scope, resource: name,
			method: http.MethodGet, target: "/" + name + ".git/info/refs?service=git-upload-pack",
		})
		for _, verb := range []string{"create", "update", "force-push", "delete"} {
			a := &protocols.Action{
				Protocol: git.Name, Verb: verb, Effect: protocols.Destructive,
				VerbHints: protocols.VerbHints{Family: "push"},
			}
			if slices.Contains([]string{"create", "update"}, verb) {
				a.Effect = protocols.Write
			}
			s.probes = append(s.probes, probe{
				to: f.git.to, protocol: git.Name, granted: has.push, scope: scope, resource: name + ":refs/heads/{path}",
				method: http.MethodPost, target: "/" + name + ".git/git-receive-pack", action: a,
			})
		}
	}
	if f.api.scheme == "" {
		return
	}
	add := func(granted Grant, method, below, body string) {
		s.probes = append(s.probes, probe{
			to: f.api.to, protocol: forge.Name, granted: granted, scope: scope, resource: name, method: method,
			target: f.path(name) + below, body: body,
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

func (r repository) account() (push, admin Grant) {
	// Permissions that deny the read which has just worked are not those that count, as for an app, which is no member.
	if r.Permissions == nil || !r.Permissions.Pull {
		return Untold, Untold
	}
	return grantOf(r.Permissions.Push), grantOf(r.Permissions.Admin)
}
