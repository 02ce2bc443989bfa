package audit

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// github asks GitHub, or with a root an Enterprise Server.
func (s *survey) github(ctx context.Context, at site, root string) error {
	user, h, err := fetch[struct{ Login string }](ctx, s.client, at.url(root+"/user"), s.login(), nil)
	if root != "" && h["X-Github-Enterprise-Version"] == nil {
		return s.otherwise(err)
	} else if err != nil && statusOf(err) != http.StatusForbidden { // an app's token has no user
		return err
	}
	f := forgeSite{
		git: at, api: at, path: func(name string) string { return root + "/repos/" + name }, pulls: "/pulls", mergeMethod: http.MethodPut,
	}
	if root == "" {
		f.git.to = protocols.Endpoint{Host: "github.com", Port: 443}
		if !s.asks(f.git.to) {
			f.git = site{}
		}
	}
	// An app's token has the header too, but empty, so no scopes is no answer.
	scopes := strings.Fields(strings.ReplaceAll(h.Get("X-Oauth-Scopes"), ",", " "))
	scope := func(names ...string) Grant {
		if len(scopes) == 0 {
			return Untold
		}
		return grantOf(slices.ContainsFunc(names, func(name string) bool { return slices.Contains(scopes, name) }))
	}
	if len(scopes) > 0 {
		s.account("GitHub", at.to, user.Login, "scopes "+listOf(scopes))
	} else {
		s.account("GitHub", at.to, user.Login, "it names no scope, as for a fine-grained token or an app's")
	}
	some := scope("repo", "public_repo").and(Untold)
	rest := rights{push: some, propose: some, merge: some, remove: scope("delete_repo").and(Untold)}
	s.addForge(f, rest, func(name string) rights {
		r, err := get[repository](ctx, s.client, at.url(f.path(escape(name))))
		if err != nil {
			s.note("%v", err)
			return rest
		}
		writes := scope("repo", "public_repo")
		if r.Private {
			writes = scope("repo")
		}
		push, admin := r.account()
		has := rights{
			read: Granted, push: writes.and(push), propose: writes, merge: writes.and(push), remove: scope("delete_repo").and(admin),
		}
		if has.push == Untold {
			has.push = s.mayPush(ctx, f, name)
		}
		return has
	})
	return nil
}
