package swap

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

const maxRemembered = 1024 // of tokens, and of token services

// registries is what a vault has learnt from container registries.
type registries struct {
	mu sync.Mutex
	// basic has the registries that take the login itself, and realms the registry behind each token service.
	basic  map[protocols.Endpoint]bool
	realms map[realm]protocols.Endpoint
	tokens []*registryToken // the oldest first
}

type realm struct {
	at            protocols.Endpoint
	path, service string
}

// A registryLogin is what a registry credential does to one request.
type registryLogin struct {
	*Issued
	to protocols.Endpoint
	// One of these is set, or none while it is not known what the registry takes.
	basic   bool
	token   *registryToken
	request *tokenRequest
	// anonymous takes the guest's placeholder out, and puts nothing in its place.
	anonymous bool

	sent *Reading
	note string
}

// findLogin takes a request to a token service, or one to a registry's API with no login or one of verbot's. On
// any other path the credential is not used, since the answer could be a token that verbot does not look for.
func (p *Plan) findLogin(r *protocols.Request, own []*Issued, allows func(*protocols.Request) bool) {
	known := &p.set.vault.registries
	scheme, presented := CutScheme(strings.Join(r.Header["Authorization"], ","))
	_, password, _ := CutBasic(scheme, presented)
	for _, c := range own {
		if c.Kind != Registry || c.Absent {
			continue
		}
		l := &registryLogin{Issued: c, to: r.To.Canonical(), token: known.find(presented, c)}
		holds := password == c.Placeholder
		switch api := isRegistryAPI(r); {
		case !c.isHome(r.To) && (api || !known.vouchesFor(r.To, c)):
			continue
		case !api && known.isTokenService(r): // whatever login the guest brings
			l.token, l.request = nil, newTokenRequest(r, known.behind(r, c), allows)
		case l.token != nil && api:
		case api && (holds || presented == ""):
			l.basic = holds || known.takesBasic(l.to)
		case (holds || l.token != nil) && mayBeBlobStore(r): // clients keep their login along a redirect within a host
			p.login = &registryLogin{Issued: c, to: l.to, anonymous: true}
			return
		default:
			continue
		}
		if p.login == nil || holds || l.token != nil {
			p.login = l
		}
	}
}

// A RegistrySource is a Source whose login is that of one registry. The credential's other hosts get it only as
// the token service which that registry names.
type RegistrySource interface {
	Source
	IsFor(protocols.Endpoint) bool
}

// isHome reports whether a credential's login is an endpoint's own.
func (c *Issued) isHome(to protocols.Endpoint) bool {
	source, isBound := c.Source.(RegistrySource)
	return !isBound || source.IsFor(to)
}

// vouchesFor reports whether a credential's own registry has named a token service at an endpoint.
func (k *registries) vouchesFor(at protocols.Endpoint, c *Issued) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for named, registry := range k.realms {
		if named.at == at.Canonical() && c.isHome(registry) {
			return true
		}
	}
	return false
}

func isRegistryAPI(r *protocols.Request) bool {
	segments, plain := protocols.Segments(r.Path)
	n := len(segments)
	if plain && n == 7 && protocols.StartsWith(segments, "artifacts-uploads", "namespaces", "*", "repositories", "*", "uploads") {
		return true // where Google's Artifact Registry continues an upload
	}
	if !plain || n == 0 || segments[0] != "v2" {
		return false
	}
	if n == 1 || segments[1] == "_catalog" {
		return true
	}
	// As in /v2/NAME/manifests/TAG and /v2/NAME/blobs/uploads/ID.
	isCollection := func(s string) bool { return slices.Contains([]string{"manifests", "blobs", "tags", "referrers"}, s) }
	return n > 3 && (isCollection(segments[n-2]) || isCollection(segments[n-3]))
}

// mayBeBlobStore reports whether a request outside the API could follow a redirect to a blob. One that seems to be
// for a token does not: without the login it would get an anonymous token, and a refusal tells the user more.
func mayBeBlobStore(r *protocols.Request) bool {
	segments, _ := protocols.Segments(r.Path)
	return r.IsGetOrHead() && !protocols.StartsWith(segments, "token*")
}

func (l *registryLogin) uses() bool { return l.basic || l.token != nil || l.request != nil }

func (l *registryLogin) apply(ctx context.Context, out *http.Request) (err error) {
	if l.anonymous {
		out.Header.Del("Authorization")
		return nil
	}
	if l.token != nil {
		out.Header.Set("Authorization", "Bearer "+l.token.Secret.Reveal())
		return nil
	} else if !l.uses() {
		return nil
	}
	l.sent, err = l.Read(ctx)
	if err != nil {
		return err
	}
	user, value := cmp.Or(l.User, l.sent.Value.User), l.sent.Value
	if l.request != nil {
		l.request.apply(out, user, value)
	} else {
		out.SetBasicAuth(user, value.Secret.Reveal())
	}
	return nil
}

var challengeField = protocols.LazyRegexp(`(?i)\b(realm|service)=(?:"([^"]*)"|([^,\s]*))`)

// challenged takes note of a 401, and reports whether the request is worth another try.
func (l *registryLogin) challenged(ctx context.Context, resp *http.Response, known *registries, mayUse bool) bool {
	if l.anonymous {
		return false
	}
	if l.sent != nil {
		return l.Renew(ctx, l.sent)
	}
	for _, challenge := range resp.Header["Www-Authenticate"] {
		scheme, rest, _ := strings.Cut(challenge, " ")
		fields := map[string]string{}
		for _, m := range challengeField().FindAllStringSubmatch(rest, -1) {
			fields[strings.ToLower(m[1])] = m[2] + m[3]
		}
		address, err := url.Parse(fields["realm"])
		if !strings.EqualFold(scheme, "Bearer") || err != nil {
			continue
		}
		if at, err := protocols.EndpointOf(address); err == nil && l.IsFor(at) {
			known.remember(realm{at.Canonical(), address.EscapedPath(), fields["service"]}, l.to)
		} else {
			l.note = fmt.Sprintf("the registry names the token service %.300q, which is not among the hosts of credential %s, "+
				"and so gets no login", address.Host, l.Name)
		}
		return false
	}
	isBasic := slices.ContainsFunc(resp.Header["Www-Authenticate"], func(c string) bool {
		return strings.HasPrefix(strings.ToLower(c), "basic")
	})
	l.basic = isBasic && l.token == nil && mayUse
	if isBasic {
		known.mu.Lock()
		defer known.mu.Unlock()
		known.basic[l.to] = true
	}
	return l.basic
}

func (k *registries) takesBasic(to protocols.Endpoint) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.basic[to]
}

func (k *registries) remember(r realm, registry protocols.Endpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.realms) < maxRemembered {
		k.realms[r] = registry
	}
}

// isTokenService reports whether a registry has named a request's path, or the request has the form of one for a token.
func (k *registries) isTokenService(r *protocols.Request) bool {
	if protocols.AsksForRegistryToken(r) {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for named := range k.realms {
		if named.at == r.To.Canonical() && named.path == r.Path {
			return r.Method == http.MethodGet || r.Method == http.MethodPost
		}
	}
	return false
}

// behind returns the registries that a token may be for: the one that has named the service, or else the
// credential's other hosts, or else the service's own.
func (k *registries) behind(r *protocols.Request, c *Issued) (all []protocols.Endpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if registry, named := k.realms[realm{r.To.Canonical(), r.Path, Param(r, "service")}]; named {
		return []protocols.Endpoint{registry}
	}
	for _, h := range c.Hosts {
		if !h.Wildcard && !h.Matches(r.To) && !strings.HasPrefix(r.Path, "/v2/") {
			all = append(all, protocols.Endpoint{Host: h.At.Host, Port: cmp.Or(h.At.Port, 443)})
		}
	}
	if all == nil {
		return []protocols.Endpoint{r.To}
	}
	return all
}
