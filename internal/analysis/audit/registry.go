package audit

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"verbot/containerreg"
	"verbot/containerreg/dockerconfig"
	"verbot/containerreg/registryauth"
	"verbot/firewall"
	"verbot/protocols"
)

// A registry is one with the token service that it names, if any.
type registry struct {
	site
	realm   *url.URL
	service string
}

// registrySites leaves out the names of Docker Hub that serve no images.
func (s *survey) registrySites() []site {
	return slices.DeleteFunc(s.sites(), func(at site) bool {
		return slices.Contains(dockerconfig.Hub, at.to.Host) && at.to.Host != "registry-1.docker.io"
	})
}

// tryRegistry logs in as docker login does: at /v2/, or at the token service that the registry names there.
func (s *survey) tryRegistry(ctx context.Context) Trial {
	sites := s.registrySites()
	if len(sites) == 0 {
		return s.notTried()
	}
	r, err := s.greet(ctx, sites[0])
	if err == nil && r.realm != nil {
		_, err = s.registryToken(ctx, r, "")
	}
	return trialOf(r.url("/v2/"), err)
}

// registries tells the credential's registries from its token services by their answers.
func (s *survey) registries(ctx context.Context) {
	sites := s.registrySites()
	found, failures, services := make([]registry, len(sites)), make([]error, len(sites)), map[protocols.Endpoint]bool{}
	for i, at := range sites {
		found[i], failures[i] = s.greet(ctx, at)
		if found[i].realm != nil {
			to, _ := protocols.EndpointOf(found[i].realm) // one that is none is never dialled
			services[to] = true
		}
	}
	for i, r := range found {
		switch {
		case services[r.to] && r.realm == nil: // it only issues tokens
		case failures[i] != nil:
			s.fail(failures[i])
		default:
			s.fail(s.registry(ctx, r))
		}
	}
}

func (s *survey) greet(ctx context.Context, at site) (r registry, err error) {
	r.site = at
	_, h, err := s.send(ctx, at.url("/v2/"), http.Header{}, nil)
	challenge := h.Get("Www-Authenticate")
	if statusOf(err) != http.StatusUnauthorized || !strings.HasPrefix(strings.ToLower(challenge), "bearer ") {
		return r, err // the proxy answers a challenge for Basic itself
	}
	fields := map[string]string{}
	for _, m := range regexp.MustCompile(`(\w+)=(?:"([^"]*)"|([^,\s]*))`).FindAllStringSubmatch(challenge, -1) {
		fields[strings.ToLower(m[1])] = m[2] + m[3]
	}
	r.service = fields["service"]
	r.realm, err = url.Parse(fields["realm"])
	return r, err
}

func (s *survey) registry(ctx context.Context, r registry) error {
	subject := ""
	if r.realm == nil {
		s.note("%s issues no tokens, so it will not say what the login is granted", r.to)
	} else {
		token, err := s.registryToken(ctx, r, "")
		if err != nil {
			return err
		}
		subject, _ = registryauth.Claims(s.secrets.Vault(), token)
	}
	s.account("registry", r.to, subject, "")
	names := s.named(r.to, containerreg.Name, repositoryIn)
	for _, name := range names {
		if name == "_catalog" {
			continue
		}
		probes := registryProbes(r.to, name, name)
		if r.realm != nil {
			if err := s.askScope(ctx, r, name, probes); err != nil {
				s.note("%s will not say what is granted on %s: %v", r.to, name, err)
			}
		}
		s.probes = append(s.probes, probes...)
	}
	s.forRest(names, func() { s.probes = append(s.probes, registryProbes(r.to, "**", "{path}")...) })
	return nil
}

func registryProbes(to protocols.Endpoint, scope, name string) (probes []probe) {
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		probes = append(probes, probe{
			to: to, protocol: containerreg.Name, scope: scope, resource: name + ":{part}", method: method,
			target: "/v2/" + name + "/manifests/{part}",
		})
	}
	return probes
}

// askScope fills in the grants of a repository's probes.
func (s *survey) askScope(ctx context.Context, r registry, name string, probes []probe) error {
	// Some registries create a repository when they are asked for a token to push to it, so it has to be there.
	token, err := s.registryToken(ctx, r, "repository:"+name+":pull")
	if err != nil {
		return err
	}
	if _, _, err := s.send(ctx, r.url("/v2/"+escape(name)+"/tags/list?n=1"), http.Header{"Authorization": {"Bearer " + token}},
		nil); err != nil {
		return err
	}
	probes[0].granted = Granted
	token, err = s.registryToken(ctx, r, "repository:"+name+":pull,push,delete")
	if err != nil {
		return err
	}
	_, access := registryauth.Claims(s.secrets.Vault(), token)
	if access == nil {
		return errors.New("its tokens do not show their scope")
	}
	for i := range probes[1:] {
		// The proxy does not ask for what base rules refuse.
		if p := &probes[1+i]; p.judge(s.reach.Judge, nil).Verdict != firewall.Deny {
			p.granted = grantOf(slices.Contains(access[name], p.deed(s.judge).Verb) || slices.Contains(access[name], "*"))
		}
	}
	return nil
}

// registryToken returns the placeholder for a token.
func (s *survey) registryToken(ctx context.Context, r registry, scope string) (string, error) {
	address, query := *r.realm, url.Values{"service": {r.service}}
	if scope != "" {
		query.Set("scope", scope)
	}
	address.User, address.RawQuery = nil, query.Encode()
	answer, err := get[struct{ Token string }](ctx, s.client, address.String())
	return answer.Token, err
}
