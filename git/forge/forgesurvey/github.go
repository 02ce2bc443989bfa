package forgesurvey

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/survey"
)

// github asks GitHub, or with a root an Enterprise Server.
func (s surveyor) github(ctx context.Context, at survey.Site, root string) error {
	user, h, err := survey.Fetch[struct{ Login string }](ctx, s.Survey, at.URL(root+"/user"), s.AuthHeader(), nil)
	if root != "" && h["X-Github-Enterprise-Version"] == nil {
		return s.OtherService(err)
	} else if err != nil && survey.StatusOf(err) != http.StatusForbidden { // an app's token has no user
		return err
	}
	f := forgeSite{
		git: at, api: at, path: func(name string) string { return root + "/repos/" + name }, pulls: "/pulls", mergeMethod: http.MethodPut,
	}
	if root == "" {
		f.git.To = protocols.Endpoint{Host: "github.com", Port: 443}
		if !s.CanAsk(f.git.To) {
			f.git = survey.Site{}
		}
	}
	// An app's token has the header too, but empty, so no scopes is no answer.
	scopes := strings.Fields(strings.ReplaceAll(h.Get("X-Oauth-Scopes"), ",", " "))
	scope := func(names ...string) survey.Grant {
		if len(scopes) == 0 {
			return survey.Unknown
		}
		return survey.GrantOf(slices.ContainsFunc(names, func(name string) bool { return slices.Contains(scopes, name) }))
	}
	if len(scopes) > 0 {
		s.AddAccount("GitHub", at.To, user.Login, "scopes "+survey.List(scopes))
	} else {
		s.AddAccount("GitHub", at.To, user.Login, "it names no scope, as for a fine-grained token or an app's")
	}
	some := scope("repo", "public_repo").And(survey.Unknown)
	rest := rights{push: some, propose: some, merge: some, remove: scope("delete_repo").And(survey.Unknown)}
	s.addForge(f, rest, func(name string) rights {
		r, err := survey.Get[repository](ctx, s.Survey, at.URL(f.path(survey.EscapePath(name))))
		if err != nil {
			s.Note("%v", err)
			return rest
		}
		writes := scope("repo", "public_repo")
		if r.Private {
			writes = scope("repo")
		}
		push, admin := r.account()
		has := rights{
			read: survey.Granted, push: writes.And(push), propose: writes, merge: writes.And(push), remove: scope("delete_repo").And(admin),
		}
		if has.push == survey.Unknown {
			has.push = s.mayPush(ctx, f, name)
		}
		return has
	})
	return nil
}
