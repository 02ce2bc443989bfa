package mcp

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"verbot/protocols"
	"verbot/protocols/mcp/mcphost"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
	"verbot/swap"
)

// serverAuditor can only try a credential, since MCP has no way to ask what one is granted.
func serverAuditor(cfg *spec.Config, s *survey.Survey) *survey.Auditor {
	for _, server := range ConfiguredServers(cfg) {
		if server.Name == s.Credential.Name {
			return &survey.Auditor{Try: func(ctx context.Context) survey.Trial { return tryPing(ctx, s, server.URL) }}
		}
	}
	return nil
}

// tryPing sends a ping, which opens no session.
func tryPing(ctx context.Context, s *survey.Survey, address string) survey.Trial {
	u, _ := url.Parse(address)       // the policy has checked it
	to, _ := protocols.EndpointOf(u) // likewise
	if !s.Reaches(to) {
		return s.Skipped()
	}
	header := s.AuthHeader()
	header.Set("Accept", "application/json, text/event-stream")
	_, _, err := s.Send(ctx, address, header, []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	return survey.TrialOf(survey.Site{Scheme: u.Scheme, To: to}.URL(u.EscapedPath()), err, http.StatusForbidden)
}

// withProgramSecrets replaces verbot's own key for each server on the host by the secrets that its program is given.
func withProgramSecrets(cfg *spec.Config, credentials []swap.Credential) []swap.Credential {
	credentials = slices.DeleteFunc(slices.Clone(credentials), func(c swap.Credential) bool {
		_, isOwnKey := c.Source.(mcphost.AccessKeySource)
		return isOwnKey
	})
	for _, server := range ConfiguredServers(cfg) {
		program := server.Program
		if program == nil {
			continue
		}
		for _, variable := range slices.Sorted(maps.Keys(program.Secrets)) {
			credentials = append(credentials, swap.Credential{
				Name: server.Name + " " + variable, Kind: swap.Token, Source: program.Secrets[variable], Optional: program.Optional,
			})
		}
	}
	return credentials
}
