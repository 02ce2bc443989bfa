package forgesurvey

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols/survey"
)

// GitLab's access levels.
const developer, owner = 30, 50

func (s surveyor) gitlab(ctx context.Context, at survey.Site) error {
	type account struct {
		Username string
		IsAdmin  bool `json:"is_admin"`
	}
	// Any scope may ask about itself, but only a personal, group or project token can.
	token, tokenErr := survey.Get[struct{ Scopes []string }](ctx, s.Survey, at.URL("/api/v4/personal_access_tokens/self"))
	if err := s.OtherService(tokenErr); !errors.Is(err, survey.ErrOtherService) {
		return err
	}
	user, err := survey.Get[account](ctx, s.Survey, at.URL("/api/v4/user"))
	if token.Scopes == nil && user.Username == "" {
		return s.OtherService(err)
	}
	api, git := survey.Unknown, survey.Unknown
	if token.Scopes == nil || slices.Contains(token.Scopes, "granular") { // a fine-grained token has just that one
		s.AddAccount("GitLab", at.To, user.Username, "it will not say which scopes this kind of token has")
	} else {
		s.AddAccount("GitLab", at.To, user.Username, "scopes "+survey.List(token.Scopes))
		api = survey.GrantOf(slices.Contains(token.Scopes, "api"))
		git = max(api, survey.GrantOf(slices.Contains(token.Scopes, "write_repository")))
	}
	f := forgeSite{git: at, api: at, pulls: "/merge_requests", mergeMethod: http.MethodPut}
	f.path = func(name string) string { return "/api/v4/projects/" + strings.ReplaceAll(name, "/", "%2F") }
	type membership struct {
		Level int `json:"access_level"`
	}
	type project struct{ Permissions map[string]membership }
	with := func(read, develops, owns survey.Grant) rights {
		return rights{read: read, push: git.And(develops), propose: api.And(develops), merge: api.And(develops), remove: api.And(owns)}
	}
	s.addForge(f, with(survey.Unknown, survey.Unknown, survey.Unknown), func(name string) rights {
		p, err := survey.Get[project](ctx, s.Survey, at.URL("/api/v4/projects/"+url.PathEscape(name)))
		level := max(p.Permissions["project_access"].Level, p.Permissions["group_access"].Level)
		switch {
		case err != nil:
			s.Note("%v", err)
			return with(survey.Unknown, survey.Unknown, survey.Unknown)
		case user.IsAdmin:
			return with(survey.Granted, survey.Granted, survey.Granted)
		case level == 0: // it may still be a member through a group that the project is shared with
			return with(survey.Granted, survey.Unknown, survey.Unknown)
		}
		return with(survey.Granted, survey.GrantOf(level >= developer), survey.GrantOf(level >= owner))
	})
	return nil
}
