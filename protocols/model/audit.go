package model

import (
	"context"
	"net/http"

	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
	"verbot/swap"
)

// auditModelHost asks nothing, since no model API says what a key is granted.
func auditModelHost(_ context.Context, s *survey.Survey, at survey.Site) error {
	if !s.IsModel(at.To) {
		return survey.ErrOtherService
	}
	s.AddAccount("model API", at.To, "", "")
	return nil
}

// knownTrials each work for every kind of token that their host takes.
var knownTrials = map[string]survey.TrialRequest{
	"api.openai.com": {Path: "/v1/models"},
	"chatgpt.com":    {Path: "/backend-api/wham/usage"},
	"api.anthropic.com": {
		Path: "/v1/models", Header: http.Header{"Anthropic-Version": {"2023-06-01"}, "Anthropic-Beta": {"oauth-2025-04-20"}},
	},
	"generativelanguage.googleapis.com": {Path: "/v1beta/models", Rejections: []int{http.StatusBadRequest}},
}

func trialRequests(_ *spec.Config, s *survey.Survey, to protocols.Endpoint) (requests []survey.TrialRequest, wellKnown bool) {
	if request, ok := knownTrials[to.Host]; ok {
		return []survey.TrialRequest{request}, true
	}
	if to.Host == "www.googleapis.com" && s.Credential.Kind == swap.OAuth { // an API key, or a token for Drive, gets a 401 there
		return []survey.TrialRequest{{Path: "/oauth2/v2/userinfo"}}, true
	}
	if s.IsModel(to) {
		return []survey.TrialRequest{{Path: "/v1/models"}}, false
	}
	return nil, false
}
