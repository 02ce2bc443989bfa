package forgesurvey

import (
	"context"
	"net/http"

	"verbot/protocols/survey"
)

// gitea asks Gitea or Forgejo, which list a token's scopes only to a password.
func (s surveyor) gitea(ctx context.Context, at survey.Site) error {
	type settings struct {
		MaxItems int `json:"max_response_items"`
	}
	if api, err := survey.Get[settings](ctx, s.Survey, at.URL("/api/v1/settings/api")); api.MaxItems == 0 {
		return s.OtherService(err)
	}
	user, err := survey.Get[struct{ Login string }](ctx, s.Survey, at.URL("/api/v1/user"))
	if err != nil && survey.StatusOf(err) != http.StatusForbidden { // the token may lack read:user
		return err
	}
	s.AddAccount("Gitea", at.To, user.Login, "it will not say which scopes a token has")
	f := forgeSite{
		git: at, api: at, path: func(name string) string { return "/api/v1/repos/" + name }, pulls: "/pulls", mergeMethod: http.MethodPost,
	}
	s.addForge(f, rights{}, func(name string) rights {
		r, err := survey.Get[repository](ctx, s.Survey, at.URL(f.path(survey.EscapePath(name))))
		if err != nil {
			s.Note("%v", err)
			return rights{}
		}
		push, admin := r.account()
		has := rights{read: survey.Granted, push: s.mayPush(ctx, f, name)}
		writes := survey.Unknown
		if push == survey.Granted { // then only the scope write:repository is in question, which the API needs too
			writes = has.push
		}
		has.propose = writes
		has.merge = writes.And(push)
		has.remove = writes.And(admin)
		return has
	})
	return nil
}
