package audit

import (
	"context"
	"net/http"
)

// gitea asks Gitea or Forgejo, which list a token's scopes only to a password.
func (s *survey) gitea(ctx context.Context, at site) error {
	type settings struct {
		MaxItems int `json:"max_response_items"`
	}
	if api, err := get[settings](ctx, s.client, at.url("/api/v1/settings/api")); api.MaxItems == 0 {
		return s.otherwise(err)
	}
	user, err := get[struct{ Login string }](ctx, s.client, at.url("/api/v1/user"))
	if err != nil && statusOf(err) != http.StatusForbidden { // the token may lack read:user
		return err
	}
	s.account("Gitea", at.to, user.Login, "it will not say which scopes a token has")
	f := forgeSite{
		git: at, api: at, path: func(name string) string { return "/api/v1/repos/" + name }, pulls: "/pulls", mergeMethod: http.MethodPost,
	}
	s.addForge(f, rights{}, func(name string) rights {
		r, err := get[repository](ctx, s.client, at.url(f.path(escape(name))))
		if err != nil {
			s.note("%v", err)
			return rights{}
		}
		push, admin := r.account()
		has := rights{read: Granted, push: s.mayPush(ctx, f, name)}
		writes := Untold
		if push == Granted { // then only the scope write:repository is in question, which the API needs too
			writes = has.push
		}
		has.propose, has.merge, has.remove = writes, writes.and(push), writes.and(admin)
		return has
	})
	return nil
}
