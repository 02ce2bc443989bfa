package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/git"
	"verbot/protocols"
)

// errOther says that a host runs another service than the one it was taken for.
var errOther = errors.New("another service")

// token finds out which service takes a token, by asking each what it would answer.
func (s *survey) token(ctx context.Context, at site) error {
	switch host := at.to.Host; {
	case host == "api.github.com":
		return s.github(ctx, at, "")
	case host == "github.com" && !s.asks(protocols.Endpoint{Host: "api.github.com", Port: 443}):
		s.note("GitHub tells of a token at api.github.com, which needs a rule and a place in hosts=")
		s.addGit(at)
		return nil
	case host == "github.com", strings.HasSuffix(host, ".github.com"), strings.HasSuffix(host, ".githubusercontent.com"):
		return nil
	case s.Policy.IsModel(at.to):
		s.account("model API", at.to, "", "")
		return nil
	}
	enterprise := func(ctx context.Context, at site) error { return s.github(ctx, at, "/api/v3") }
	s.refusedLogin = nil
	for _, service := range []func(context.Context, site) error{s.artifactory, s.gitlab, s.gitea, enterprise} {
		if err := service(ctx, at); !errors.Is(err, errOther) {
			return err
		}
	}
	if slices.Contains(s.judge.Firewall.Decoders(at.to), git.Name) {
		s.addGit(at)
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		s.probes = append(s.probes, probe{
			to: at.to, protocol: protocols.WebProtocol, scope: "/**", resource: "/{path}", method: method, target: "/{path}",
		})
	}
	s.account("service", at.to, "", "it does not answer as Artifactory, GitLab, Gitea or GitHub would")
	if s.refusedLogin != nil {
		return fmt.Errorf("the credential may be out of date: %w", s.refusedLogin)
	}
	return nil
}

func (s *survey) asks(to protocols.Endpoint) bool {
	return s.credential.IsFor(to) && !s.reach.Firewall.Flow(to).Closed
}

// otherwise returns errOther for a first question that got an answer, but not the expected one.
func (s *survey) otherwise(err error) error {
	if statusOf(err) == http.StatusUnauthorized && s.refusedLogin == nil {
		s.refusedLogin = err
	}
	if err == nil || statusOf(err) != 0 || errors.Is(err, errNotUnderstood) {
		return errOther
	}
	return err
}
