package audit

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// GitLab's access levels.
const developer, owner = 30, 50

func (s *survey) gitlab(ctx context.Context, at site) error {
	type account struct {
		Username string
		IsAdmin  bool `json:"is_admin"`
	}
	// Any scope may ask about itself, but only a personal, group or project token can.
	token, tokenErr := get[struct{ Scopes []string }](ctx, s.client, at.url("/api/v4/personal_access_tokens/self"))
	if err := s.otherwise(tokenErr); !errors.Is(err, errOther) {
		return err
	}
	user, err := get[account](ctx, s.client, at.url("/api/v4/user"))
	if token.Scopes == nil && user.Username == "" {
		return s.otherwise(err)
	}
	api, git := Untold, Untold
	if token.Scopes == nil || slices.Contains(token.Scopes, "granular") { // a fine-grained token has just that one
		s.account("GitLab", at.to, user.Username, "it will not say which scopes this kind of token has")
	} else {
		s.account("GitLab", at.to, user.Username, "scopes "+listOf(token.Scopes))
		api = grantOf(slices.Contains(token.Scopes, "api"))
		git = max(api, grantOf(slices.Contains(token.Scopes, "write_repository")))
	}
	f := forgeSite{git: at, api: at, pulls: "/merge_requests", mergeMethod: http.MethodPut}
	f.path = func(name string) string { return "/api/v4/projects/" + strings.ReplaceAll(name, "/", "%2F") }
	type membership struct {
		Level int `json:"access_level"`
	}
	type project struct{ Permissions map[string]membership }
	with := func(read, develops, owns Grant) rights {
		return rights{read: read, push: git.and(develops), propose: api.and(develops), merge: api.and(develops), remove: api.and(owns)}
	}
	s.addForge(f, with(Untold, Untold, Untold), func(name string) rights {
		p, err := get[project](ctx, s.client, at.url("/api/v4/projects/"+url.PathEscape(name)))
		level := max(p.Permissions["project_access"].Level, p.Permissions["group_access"].Level)
		switch {
		case err != nil:
			s.note("%v", err)
			return with(Untold, Untold, Untold)
		case user.IsAdmin:
			return with(Granted, Granted, Granted)
		case level == 0: // it may still be a member through a group that the project is shared with
			return with(Granted, Untold, Untold)
		}
		return with(Granted, grantOf(level >= developer), grantOf(level >= owner))
	})
	return nil
}
