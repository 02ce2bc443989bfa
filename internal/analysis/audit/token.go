package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"verbot/protocols"
	"verbot/protocols/survey"
)

// auditToken finds out which service takes a token. The protocols whose servers may respond to any path are asked first,
// and they stand last in the list.
func (s *run) auditToken(ctx context.Context, at survey.Site) error {
	var byName, byResponse []func(context.Context, *survey.Survey, survey.Site) error
	for _, p := range slices.Backward(s.policy.Protocols) {
		byName = append(byName, p.Auditing.AuditKnownHost)
		byResponse = append(byResponse, p.Auditing.AuditToken)
	}
	s.Unauthorized = nil
	for _, audit := range slices.Concat(byName, byResponse) {
		if audit == nil {
			continue
		}
		if err := audit(ctx, s.Survey, at); !errors.Is(err, survey.ErrOtherService) {
			return err
		}
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		s.Probes = append(s.Probes, survey.Probe{
			To: at.To, Protocol: protocols.WebProtocol, Scope: "/**", Resource: "/{path}", Method: method, Target: "/{path}",
		})
	}
	s.AddAccount("service", at.To, "", "it does not answer as Artifactory, GitLab, Gitea or GitHub would")
	if s.Unauthorized != nil {
		return fmt.Errorf("the credential may be out of date: %w", s.Unauthorized)
	}
	return nil
}
