// Package registrysurvey asks a container registry what a credential is granted on each repository.
package registrysurvey

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"verbot/containerreg/dockerconfig"
	"verbot/containerreg/registryauth"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
)

type surveyor struct{ *survey.Survey }

// Auditor returns that of a registry's credential, or nil for another credential.
func Auditor(_ *spec.Config, s *survey.Survey) *survey.Auditor {
	if s.Credential.Kind != registryauth.Kind {
		return nil
	}
	return &survey.Auditor{Audit: surveyor{s}.audit, Try: surveyor{s}.try}
}

const protocolName = "oci"

// A registry is one with the token service that it names, if any.
type registry struct {
	survey.Site
	realm   *url.URL
	service string
}

// registrySites leaves out the names of Docker Hub that serve no images.
func (s surveyor) registrySites() []survey.Site {
	return slices.DeleteFunc(s.Sites(), func(at survey.Site) bool {
		return slices.Contains(dockerconfig.DockerHubHosts, at.To.Host) && at.To.Host != "registry-1.docker.io"
	})
}

// try logs in as docker login does: at /v2/, or at the token service that the registry names there.
func (s surveyor) try(ctx context.Context) survey.Trial {
	sites := s.registrySites()
	if len(sites) == 0 {
		return s.Skipped()
	}
	r, err := s.ping(ctx, sites[0])
	if err == nil && r.realm != nil {
		_, err = s.registryToken(ctx, r, "")
	}
	return survey.TrialOf(r.URL("/v2/"), err)
}

// audit tells the credential's registries from its token services by their responses.
func (s surveyor) audit(ctx context.Context) error {
	sites := s.registrySites()
	found := make([]registry, len(sites))
	failures := make([]error, len(sites))
	services := map[protocols.Endpoint]bool{}
	for i, at := range sites {
		found[i], failures[i] = s.ping(ctx, at)
		if found[i].realm != nil {
			to, _ := protocols.EndpointOf(found[i].realm) // one that is none is never dialled
			services[to] = true
		}
	}
	for i, r := range found {
		switch {
		case services[r.To] && r.realm == nil: // it only issues tokens
		case failures[i] != nil:
			s.Fail(failures[i])
		default:
			s.Fail(s.auditRegistry(ctx, r))
		}
	}
	return nil
}

func (s surveyor) ping(ctx context.Context, at survey.Site) (r registry, err error) {
	r.Site = at
	_, h, err := s.Send(ctx, at.URL("/v2/"), http.Header{}, nil)
	challenge := h.Get("Www-Authenticate")
	if survey.StatusOf(err) != http.StatusUnauthorized || !strings.HasPrefix(strings.ToLower(challenge), "bearer ") {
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

func (s surveyor) auditRegistry(ctx context.Context, r registry) error {
	subject := ""
	if r.realm == nil {
		s.Note("%s issues no tokens, so it will not say what the login is granted", r.To)
	} else {
		token, err := s.registryToken(ctx, r, "")
		if err != nil {
			return err
		}
		subject, _ = registryauth.Claims(s.Secrets.Vault(), token)
	}
	s.AddAccount("registry", r.To, subject, "")
	names := s.Names(r.To, protocolName, survey.RepositoryIn)
	for _, name := range names {
		if name == "_catalog" {
			continue
		}
		probes := registryProbes(r.To, name, name)
		if r.realm != nil {
			if err := s.askScope(ctx, r, name, probes); err != nil {
				s.Note("%s will not say what is granted on %s: %v", r.To, name, err)
			}
		}
		s.Probes = append(s.Probes, probes...)
	}
	s.ForRest(names, func() { s.Probes = append(s.Probes, registryProbes(r.To, "**", "{path}")...) })
	return nil
}

func registryProbes(to protocols.Endpoint, scope, name string) (probes []survey.Probe) {
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		probes = append(probes, survey.Probe{
			To: to, Protocol: protocolName, Scope: scope, Resource: name + ":{part}", Method: method,
			Target: "/v2/" + name + "/manifests/{part}",
		})
	}
	return probes
}

// askScope fills in the grants of a repository's probes.
func (s surveyor) askScope(ctx context.Context, r registry, name string, probes []survey.Probe) error {
	// Some registries create a repository when they are asked for a token to push to it, so it has to be there.
	token, err := s.registryToken(ctx, r, "repository:"+name+":pull")
	if err != nil {
		return err
	}
	tags := r.URL("/v2/" + survey.EscapePath(name) + "/tags/list?n=1")
	if _, _, err := s.Send(ctx, tags, http.Header{"Authorization": {"Bearer " + token}}, nil); err != nil {
		return err
	}
	probes[0].Granted = survey.Granted
	token, err = s.registryToken(ctx, r, "repository:"+name+":pull,push,delete")
	if err != nil {
		return err
	}
	_, access := registryauth.Claims(s.Secrets.Vault(), token)
	if access == nil {
		return errors.New("its tokens do not show their scope")
	}
	for i := range probes[1:] {
		// The proxy does not ask for what base rules refuse.
		p := &probes[1+i]
		if verb, refused := s.VerbOf(p); !refused {
			p.Granted = survey.GrantOf(slices.Contains(access[name], verb) || slices.Contains(access[name], "*"))
		}
	}
	return nil
}

// registryToken returns the placeholder for a token.
func (s surveyor) registryToken(ctx context.Context, r registry, scope string) (string, error) {
	address := *r.realm
	query := url.Values{"service": {r.service}}
	if scope != "" {
		query.Set("scope", scope)
	}
	address.User = nil
	address.RawQuery = query.Encode()
	// The proxy adds the credential.
	response, _, err := survey.Fetch[struct{ Token string }](ctx, s.Survey, address.String(), http.Header{}, nil)
	return response.Token, err
}
