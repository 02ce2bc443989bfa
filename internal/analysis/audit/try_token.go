package audit

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"verbot/git"
	"verbot/git/forge"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/packages"
	"verbot/swap"
)

// A trialRequest is a request that changes nothing, and that a service answers only for a good token.
type trialRequest struct {
	path   string
	header http.Header
	// rejections are the statuses besides 401 with which the service turns a token down.
	rejections []int
}

// knownServices has a request for each well-known host. Each works for every kind of token that the host takes.
var knownServices = map[string]trialRequest{
	"api.github.com": {path: "/rate_limit"},
	"api.openai.com": {path: "/v1/models"},
	"chatgpt.com":    {path: "/backend-api/wham/usage"},
	"api.anthropic.com": {
		path: "/v1/models", header: http.Header{"Anthropic-Version": {"2023-06-01"}, "Anthropic-Beta": {"oauth-2025-04-20"}},
	},
	"api.telegram.org":                  {path: "/getMe"},
	"generativelanguage.googleapis.com": {path: "/v1beta/models", rejections: []int{http.StatusBadRequest}},
}

func (s *survey) tryToken(ctx context.Context) Trial {
	isServer := func(server mcp.ConfiguredServer) bool { return server.Name == s.credential.Name }
	if i := slices.IndexFunc(mcp.ConfiguredServers(s.Policy.Config), isServer); i >= 0 {
		return s.tryMCP(ctx, mcp.ConfiguredServers(s.Policy.Config)[i].URL)
	}
	if !slices.ContainsFunc(s.credential.Hosts, func(h swap.Host) bool { return !strings.HasPrefix(h.String(), "*") }) {
		return Trial{NotTried, "hosts= has only wildcards, so there is no host to ask"}
	}
	return s.trySites(ctx, s.sites(), s.login())
}

// trySites asks one of the sites: the first that is well known, or else the first.
func (s *survey) trySites(ctx context.Context, sites []site, login http.Header) Trial {
	if len(sites) == 0 {
		return s.notTried()
	}
	known := slices.IndexFunc(sites, func(at site) bool { return s.knownRequests(at.to.Host) != nil })
	if known < 0 && s.credential.Paths != nil {
		return Trial{NotTried, "its slot is in the path, as a webhook's is, so even a GET could set something off"}
	}
	at := sites[max(known, 0)]
	trial := s.trySite(ctx, at, login)
	if addr, _ := at.to.Addr(); trial.Outcome == Unreachable && addr.IsLoopback() {
		plain := s.trySite(ctx, site{"http", at.to}, login)
		if plain.Outcome == NotRejected || plain.Outcome == Rejected {
			return plain
		}
	}
	return trial
}

// trySite makes the requests in turn, until the server knows one.
func (s *survey) trySite(ctx context.Context, at site, login http.Header) (trial Trial) {
	for _, request := range s.trialRequestsFor(at.to) {
		header := login.Clone()
		maps.Copy(header, request.header)
		path, query := s.credential.PutInURL(request.path, "", s.placeholder())
		_, answer, err := s.send(ctx, at.url(strings.TrimSuffix(path+"?"+query, "?")), header, nil)
		if statusOf(err) == http.StatusUnauthorized && login.Get("Authorization") != "" && wantsAnotherScheme(answer) {
			return Trial{Unclear, err.Error() + " to a Bearer token, and asks for another scheme, which the guest's client may well use"}
		}
		trial = trialOf(at.url(request.path), err, request.rejections...)
		if err == nil || trial.Outcome != NotRejected {
			break
		}
	}
	return trial
}

// wantsAnotherScheme reports whether a 401 names the schemes that the server takes, and Bearer is not among them.
func wantsAnotherScheme(answer http.Header) bool {
	challenges := strings.ToLower(strings.Join(answer.Values("Www-Authenticate"), ","))
	return challenges != "" && !strings.Contains(challenges, "bearer")
}

// knownRequests returns nil for a host that is not well known.
func (s *survey) knownRequests(host string) []trialRequest {
	switch request, known := knownServices[host]; {
	case known:
		return []trialRequest{request}
	case host == "gitlab.com":
		return s.forgeRequests()
	case host == "www.googleapis.com" && s.credential.Kind == swap.OAuth: // an API key, or a token for Drive, gets a 401 there
		return []trialRequest{{path: "/oauth2/v2/userinfo"}}
	}
	return nil
}

func (s *survey) trialRequestsFor(to protocols.Endpoint) []trialRequest {
	if known := s.knownRequests(to.Host); known != nil {
		return known
	}
	decoders := s.judge.Firewall.Decoders(to)
	switch {
	case slices.Contains(decoders, packages.Name):
		// This is what an installer does. A token that may only publish is good, but gets a 403 here.
		root := "/"
		if roots := packages.Roots(s.Policy.Config, to); roots != nil {
			root = strings.TrimSuffix(roots[0], "/") + "/"
		}
		return []trialRequest{{path: root + "verbot-doctor", rejections: []int{http.StatusForbidden}}}
	case s.Policy.IsModel(to):
		return []trialRequest{{path: "/v1/models"}}
	case slices.Contains(decoders, git.Name), slices.Contains(decoders, forge.Name):
		return s.forgeRequests()
	}
	return []trialRequest{{path: "/"}}
}

// forgeRequests returns one request each for GitLab, GitHub Enterprise Server and Gitea.
func (s *survey) forgeRequests() []trialRequest {
	others := []trialRequest{{path: "/api/v3/rate_limit"}, {path: "/api/v1/version"}}
	// GitLab's API answers 401 to Basic, to a deploy token and to a job's token, all of which git can use.
	token := s.placeholder()
	if s.credential.User != "" || strings.HasPrefix(token, "gldt-") || strings.HasPrefix(token, "glcbt-") {
		return others
	}
	return append([]trialRequest{{path: "/api/v4/user"}}, others...)
}

// tryMCP sends a ping, which opens no session.
func (s *survey) tryMCP(ctx context.Context, address string) Trial {
	u, _ := url.Parse(address)       // the policy has checked it
	to, _ := protocols.EndpointOf(u) // likewise
	if !s.reaches(to) {
		return s.notTried()
	}
	header := s.login()
	header.Set("Accept", "application/json, text/event-stream")
	_, _, err := s.send(ctx, address, header, []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	return trialOf(site{u.Scheme, to}.url(u.EscapedPath()), err, http.StatusForbidden)
}

// tryLogin uses the access token of an OAuth login. It never refreshes, since that spends a token which the agent on the host shares.
func (s *survey) tryLogin(ctx context.Context) Trial {
	tokens, shared := s.secrets.SharedLogin(ctx, s.credential.Name)
	token, sites := tokens.Access, s.sites()
	switch {
	case !shared:
		return Trial{NotTried, "the login is the guest's own"}
	case token.Reveal() == "" && tokens.Key.Reveal() != "":
		token, sites = tokens.Key, slices.DeleteFunc(sites, func(at site) bool { return at.to.Host == "chatgpt.com" })
	case token.Reveal() == "":
		return Trial{NotTried, "it has no access token yet"}
	case !tokens.Expires.IsZero() && tokens.Expires.Before(time.Now()):
		return Trial{Unclear, "its access token has expired, so only the next refresh will show whether the login still holds"}
	}
	login := s.loginWith(token.Reveal())
	if account := tokens.Notes["account_id"]; account != "" {
		login.Set("Chatgpt-Account-Id", account)
	}
	return s.trySites(ctx, sites, login)
}
