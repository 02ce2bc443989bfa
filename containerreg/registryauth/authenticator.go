// Package registryauth is how a registry credential is used. verbot logs in to the registry or its token service where the
// guest sends no login, narrows each token to what the policy allows, and gives the guest a placeholder for it.
package registryauth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap"
)

// Kind is that of a login to a container registry.
var Kind = &swap.Kind{
	Authenticate: authenticate,
	NotInHeaders: true,
	Advice:       "verbot logs in to the registry, so send no login of your own",
}

// An authenticator is the swap.Authenticator of one request to a host of a registry credential.
type authenticator struct {
	*swap.Issued
	vault *swap.Vault
	to    protocols.Endpoint
	// One of these is set, or none while it is not known what the registry takes.
	basic   bool
	token   *registryToken
	request *tokenRequest
	// anonymous takes the guest's placeholder out, and puts nothing in its place.
	anonymous bool
	// mayAnswerChallenge says that the credential can be sent without a new check or approval.
	mayAnswerChallenge bool

	sent *swap.Reading
	note string
}

// authenticate takes a request to a token service, or one to a registry's API with no login or one of verbot's. On
// any other path the credential is not used, since the response could be a token that verbot does not look for.
func authenticate(v *swap.Vault, credentials []*swap.Issued, r *protocols.Request, info swap.RequestInfo) (swap.Authenticator, error) {
	known := swap.State[registries](v)
	scheme, presented := swap.CutScheme(strings.Join(r.Header["Authorization"], ","))
	_, password, _ := swap.CutBasic(scheme, presented)
	isAPI := isRegistryAPI(r)
	var found *authenticator
	for _, c := range credentials {
		if c.Absent {
			continue
		}
		l := &authenticator{Issued: c, vault: v, to: r.To.Canonical(), token: known.find(presented, c)}
		l.mayAnswerChallenge = info.IsSecure(r.To) && !c.Ask
		hasPlaceholder := password == c.Placeholder
		switch {
		case !isOwnRegistry(c, r.To) && (isAPI || !known.hasNamedTokenService(r.To, c)):
			continue
		case !isAPI && known.isTokenService(r): // whatever login the guest brings
			l.token, l.request = nil, newTokenRequest(r, known.registriesFor(r, c), info.Allows)
		case l.token != nil && isAPI:
		case isAPI && (hasPlaceholder || presented == ""):
			l.basic = hasPlaceholder || known.takesBasic(l.to)
		case (hasPlaceholder || l.token != nil) && mayBeBlobStore(r): // clients keep their login along a redirect within a host
			return &authenticator{Issued: c, vault: v, to: l.to, anonymous: true}, nil
		default:
			continue
		}
		if found == nil || hasPlaceholder || l.token != nil {
			found = l
		}
	}
	switch {
	case found != nil:
		return found, nil
	case IsTokenRequest(r):
		return noCredential{r.To}, nil
	}
	return nil, nil
}

// noCredential is for a request for a token that no registry credential is used for. It keeps other credentials out of it.
type noCredential struct{ to protocols.Endpoint }

func (n noCredential) Handling() swap.Handling {
	err := fmt.Errorf("the registry credential of %s is not set, and another would bring back a live token", n.to.Host)
	return swap.Handling{TokenError: err}
}

func (noCredential) Credential() *swap.Issued                            { return nil }
func (noCredential) Apply(context.Context, *http.Request) error          { return nil }
func (noCredential) HandleResponse(context.Context, *http.Response) bool { return false }
func (noCredential) SecretsSent() []swap.KnownSecret                     { return nil }
func (noCredential) RewriteResponse(*http.Response) error                { return nil }

// A BoundSource is a source whose login is that of one registry. The credential's other hosts get it only as
// the token service which that registry names.
type BoundSource interface {
	swap.Source
	IsFor(protocols.Endpoint) bool
}

// isOwnRegistry reports whether a credential's login is an endpoint's own.
func isOwnRegistry(c *swap.Issued, to protocols.Endpoint) bool {
	source, isBound := c.Source.(BoundSource)
	return !isBound || source.IsFor(to)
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

func (l *authenticator) usesSecret() bool { return l.basic || l.token != nil || l.request != nil }

func (l *authenticator) Credential() *swap.Issued {
	if !l.usesSecret() {
		return nil
	}
	return l.Issued
}

func (l *authenticator) Handling() swap.Handling {
	// A client checks the length of a blob against its manifest.
	return swap.Handling{Headers: []string{"Authorization"}, IssuesCredentials: l.request != nil, KeepLength: true, Note: l.note}
}

func (l *authenticator) SecretsSent() []swap.KnownSecret {
	secrets := l.vault.SecretsOf(l.Issued, l.sent)
	if l.token != nil {
		secrets = append(secrets, l.token.KnownSecret)
	}
	return secrets
}

func (l *authenticator) RewriteResponse(resp *http.Response) error {
	if l.request == nil || resp.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	return swap.RewriteBody(resp, l.replaceToken)
}

func (l *authenticator) Apply(ctx context.Context, out *http.Request) (err error) {
	if l.anonymous {
		out.Header.Del("Authorization")
		return nil
	}
	if l.token != nil {
		out.Header.Set("Authorization", "Bearer "+l.token.Secret.Reveal())
		return nil
	} else if !l.usesSecret() {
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

// HandleResponse learns from a 401, and reports whether the request is worth another try.
func (l *authenticator) HandleResponse(ctx context.Context, resp *http.Response) (retry bool) {
	if l.anonymous || resp.StatusCode != http.StatusUnauthorized {
		return false
	}
	if l.sent != nil {
		return l.Renew(ctx, l.sent)
	}
	known := swap.State[registries](l.vault)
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
			known.rememberRealm(realm{at.Canonical(), address.EscapedPath(), fields["service"]}, l.to)
		} else {
			l.note = fmt.Sprintf("the registry names the token service %.300q, which is not among the hosts of credential %s, "+
				"and so gets no login", address.Host, l.Name)
		}
		return false
	}
	isBasic := slices.ContainsFunc(resp.Header["Www-Authenticate"], func(c string) bool {
		return strings.HasPrefix(strings.ToLower(c), "basic")
	})
	l.basic = isBasic && l.token == nil && l.mayAnswerChallenge
	if isBasic {
		known.rememberBasic(l.to)
	}
	return l.basic
}
