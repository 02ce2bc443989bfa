package audit

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"verbot/internal/agent/oauth"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/protocols/survey"
	"verbot/swap"
)

// Try asks a credential's server whether it takes the credential, by the route that a guest's request would take.
// value is what the credential's source has just given. The result holds no secret.
func Try(ctx context.Context, p *policy.Policy, c swap.Credential, value swap.Value) survey.Trial {
	if c.Ask {
		return notTried("it needs your approval; verbot audit " + c.Name + " gives that")
	}
	s, err := newRun(p, new(Usage), c, false)
	if err != nil {
		return survey.Trial{Outcome: survey.Unreachable, Detail: err.Error()}
	}
	defer s.close()
	if err := s.start(cached(c.Source, value)); err != nil {
		return survey.Trial{Outcome: survey.Unreachable, Detail: err.Error()}
	}
	trial := s.try(ctx)
	trial.Detail = text.Truncate(s.Secrets.Redact(trial.Detail), maxText)
	return trial
}

func notTried(why string) survey.Trial { return survey.Trial{Outcome: survey.NotTried, Detail: why} }

func (s *run) try(ctx context.Context) survey.Trial {
	if s.Credential.Kind == swap.OAuth {
		return s.tryOAuth(ctx)
	}
	if auditor := s.ownAuditor(); auditor != nil {
		return auditor.Try(ctx)
	}
	if s.Credential.Kind.NotInHeaders {
		return notTried("verbot knows no way to try this kind of credential")
	}
	if !slices.ContainsFunc(s.Credential.Hosts, func(h swap.Host) bool { return !strings.HasPrefix(h.String(), "*") }) {
		return notTried("hosts= has only wildcards, so there is no host to ask")
	}
	return s.trySites(ctx, s.Sites(), s.AuthHeader())
}

// tryOAuth uses the access token of an OAuth login. It never refreshes, since that spends a token which the agent on the host shares.
func (s *run) tryOAuth(ctx context.Context) survey.Trial {
	tokens, shared := s.Secrets.SharedLogin(ctx, s.Credential.Name)
	token := tokens.Access
	sites := s.Sites()
	switch {
	case !shared:
		return notTried("the login is the guest's own")
	case token.Reveal() == "" && tokens.Key.Reveal() != "":
		token = tokens.Key
		sites = slices.DeleteFunc(sites, func(at survey.Site) bool { return at.To.Host == "chatgpt.com" })
	case token.Reveal() == "":
		return notTried("it has no access token yet")
	case !tokens.Expires.IsZero() && tokens.Expires.Before(time.Now()):
		return survey.Trial{
			Outcome: survey.Unclear, Detail: "its access token has expired, " +
				"so only the next refresh will show whether the login still holds",
		}
	}
	auth := s.AuthHeaderWith(token.Reveal())
	if account := tokens.Notes["account_id"]; account != "" {
		auth.Set("Chatgpt-Account-Id", account)
	}
	return s.trySites(ctx, sites, auth)
}

// trySites asks one of the sites: the first that is well known, or else the first.
func (s *run) trySites(ctx context.Context, sites []survey.Site, auth http.Header) survey.Trial {
	if len(sites) == 0 {
		return s.Skipped()
	}
	known := slices.IndexFunc(sites, func(at survey.Site) bool {
		_, wellKnown := s.trialRequests(at.To)
		return wellKnown
	})
	if known < 0 && s.Credential.Paths != nil {
		return notTried("its slot is in the path, as a webhook's is, so even a GET could set something off")
	}
	at := sites[max(known, 0)]
	trial := s.trySite(ctx, at, auth)
	if addr, _ := at.To.Addr(); trial.Outcome == survey.Unreachable && addr.IsLoopback() {
		plain := s.trySite(ctx, survey.Site{Scheme: "http", To: at.To}, auth)
		if plain.Outcome == survey.NotRejected || plain.Outcome == survey.Rejected {
			return plain
		}
	}
	return trial
}

// trySite makes the requests in turn, until the server knows one.
func (s *run) trySite(ctx context.Context, at survey.Site, auth http.Header) (trial survey.Trial) {
	requests, _ := s.trialRequests(at.To)
	for _, request := range requests {
		header := auth.Clone()
		maps.Copy(header, request.Header)
		path, query := s.Credential.PutInURL(request.Path, "", s.Placeholder())
		_, response, err := s.Send(ctx, at.URL(strings.TrimSuffix(path+"?"+query, "?")), header, nil)
		if survey.StatusOf(err) == http.StatusUnauthorized && auth.Get("Authorization") != "" && wantsAnotherScheme(response) {
			return survey.Trial{
				Outcome: survey.Unclear, Detail: err.Error() +
					" to a Bearer token, and asks for another scheme, which the guest's client may well use",
			}
		}
		trial = survey.TrialOf(at.URL(request.Path), err, request.Rejections...)
		if err == nil || trial.Outcome != survey.NotRejected {
			break
		}
	}
	return trial
}

// wantsAnotherScheme reports whether a 401 names the schemes that the server takes, and Bearer is not among them.
func wantsAnotherScheme(response http.Header) bool {
	challenges := strings.ToLower(strings.Join(response.Values("Www-Authenticate"), ","))
	return challenges != "" && !strings.Contains(challenges, "bearer")
}

// trialRequests returns what to try a token with at an endpoint. wellKnown says that the host is known by name.
func (s *run) trialRequests(to protocols.Endpoint) (requests []survey.TrialRequest, wellKnown bool) {
	if to.Host == "api.telegram.org" {
		return []survey.TrialRequest{{Path: "/getMe"}}, true
	}
	for _, p := range slices.Backward(s.policy.Protocols) { // as in auditToken
		if p.Auditing.TrialRequests == nil {
			continue
		}
		own, known := p.Auditing.TrialRequests(s.policy.Config, s.Survey, to)
		if known {
			return own, true
		}
		if requests == nil {
			requests = own
		}
	}
	if requests == nil {
		requests = []survey.TrialRequest{{Path: "/"}}
	}
	return requests, false
}

// cached returns a source that gives a value again without a second reading, which could prompt the user,
// spend a one-time code, or wait on a pipe whose writer has gone.
func cached(source swap.Source, value swap.Value) swap.Source {
	switch source.(type) {
	case *swap.SignIn, oauth.Server: // the vault works on their stores
		return source
	}
	return cachedSource{source, value}
}

type cachedSource struct {
	swap.Source
	value swap.Value
}

func (s cachedSource) Read(context.Context) (swap.Value, error) { return s.value, nil }

// IsFor keeps a source that has one server's secret bound to that server.
func (s cachedSource) IsFor(to protocols.Endpoint) bool {
	bound, isBound := s.Source.(interface{ IsFor(protocols.Endpoint) bool })
	return !isBound || bound.IsFor(to)
}
