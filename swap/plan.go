package swap

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"verbot/protocols"
)

// A Plan is what will be done to one request's credentials. Making it reads no secret.
type Plan struct {
	set *Set
	to  protocols.Endpoint
	own []*Issued // the credentials that name the host

	// These are the ways in which the request uses them.
	substitutions  []substitution
	authenticators []Authenticator
	grant          *grant
	link           *followedLink

	// byteRange is set if the request's Range has been widened.
	byteRange *byteRange
	// keptRange says that the request has a Range that is not taken for a download's.
	keptRange bool
	// rest checks what is still to come of the body. It is nil if there is nothing to check.
	rest *paramCheck
}

// RequestInfo is what a plan needs to know beyond the request's head.
type RequestInfo struct {
	Encrypted bool
	Digest    Digest
	// Encoded is set if the body has a Content-Encoding.
	Encoded *EncodedBody
	// PathKey is what StablePath has taken out of the request's path.
	PathKey string

	// Actions are those that the policy has allowed. ByDecoder says that its rule is one of a decoded protocol, and
	// not one about methods and paths.
	Actions   []protocols.Action
	ByDecoder bool
	// Allows asks the policy about a request that is not sent, as to narrow the scope of a token.
	Allows func(*protocols.Request) bool
}

// IsSecure reports whether the connection to an endpoint is secure enough for a secret.
func (info RequestInfo) IsSecure(to protocols.Endpoint) bool {
	addr, _ := to.Addr()
	return info.Encrypted || addr.IsLoopback()
}

// A Digest returns the SHA-256 of a request's body, in hex. Unless it is needed, it may return "" for a body
// that has not been read.
type Digest func(needed bool) (string, error)

// Plan finds where a request's credentials go. It returns nil if no credential names the host, and it follows no sealed link.
// An error is the reason to refuse the request, or that of the digest.
func (s *Set) Plan(r *protocols.Request, info RequestInfo) (*Plan, error) {
	own := s.issuedFor(r.To)
	link := findLink(r)
	if own == nil && link == nil {
		return nil, nil
	}
	p := &Plan{set: s, to: r.To, own: own, link: link}
	if own == nil {
		return p, nil
	}
	if err := p.findAuthenticators(r, info); err != nil {
		return nil, err
	}
	if err := p.findGrant(r, own); err != nil {
		return nil, err
	}
	if err := p.findSlots(r, own, info); err != nil {
		return nil, err
	}
	if err := p.handling().TokenError; err != nil && p.substitutions != nil {
		return nil, err
	}
	for _, c := range p.credentials() {
		if err := c.checkUse(r, info); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) findAuthenticators(r *protocols.Request, info RequestInfo) error {
	for _, sameKind := range groupByKind(p.own) {
		authenticate := sameKind[0].Kind.Authenticate
		if authenticate == nil {
			continue
		}
		a, err := authenticate(p.set.vault, sameKind, r, info)
		if err != nil {
			return err
		}
		if a != nil {
			p.authenticators = append(p.authenticators, a)
		}
	}
	return nil
}

// activeAuthenticators returns those that are applied. A signed request gets no second credential, not even after a challenge.
func (p *Plan) activeAuthenticators() []Authenticator {
	for i, a := range p.authenticators {
		if a.Handling().Signed {
			return p.authenticators[i : i+1]
		}
	}
	return p.authenticators
}

// handling returns what the authenticators ask for together.
func (p *Plan) handling() (all Handling) {
	for _, a := range p.authenticators {
		h := a.Handling()
		all = Handling{
			Headers:           slices.Concat(all.Headers, h.Headers),
			Signed:            all.Signed || h.Signed,
			TokenError:        cmp.Or(all.TokenError, h.TokenError),
			IssuesCredentials: all.IssuesCredentials || h.IssuesCredentials,
			KeepLength:        all.KeepLength || h.KeepLength,
			StoredObject:      all.StoredObject || h.StoredObject,
			Signature:         cmp.Or(all.Signature, h.Signature),
			Note:              cmp.Or(all.Note, h.Note),
		}
	}
	return all
}

// checkUse returns why a request may not use the credential, or nil.
func (c *Credential) checkUse(r *protocols.Request, info RequestInfo) error {
	switch {
	case !info.IsSecure(r.To):
		return fmt.Errorf("credential %s is sent over TLS only; use an https URL", c.Name)
	case c.Covers != nil && !c.Covers(r):
		return fmt.Errorf("credential %s is for %s only", c.Name, c.CoversText)
	case !isBelow(r.Path, c.Prefix):
		return fmt.Errorf("credential %s is for the cluster at %s only", c.Name, c.Prefix)
	case len(c.Identity) > 0 && impersonates(r.Header):
		return fmt.Errorf("credential %s already acts as another user, and the guest cannot choose whom", c.Name)
	}
	return nil
}

func isBelow(escaped, prefix string) bool {
	plain, _ := url.PathUnescape(escaped)
	return prefix == "" || strings.HasPrefix(plain+"/", prefix+"/") && strings.HasPrefix(path.Clean(plain)+"/", prefix+"/")
}

func impersonates(h http.Header) bool {
	for name := range h {
		if strings.HasPrefix(name, "Impersonate") {
			return true
		}
	}
	return false
}

func (p *Plan) credentials() []*Issued {
	var used []*Issued
	for _, s := range p.substitutions {
		used = append(used, s.Issued)
	}
	for _, a := range p.activeAuthenticators() {
		if c := a.Credential(); c != nil {
			used = append(used, c)
		}
	}
	if p.grant != nil {
		used = append(used, p.grant.Issued)
	}
	return used
}

// Credentials returns the names of the credentials that the request uses.
func (p *Plan) Credentials() []string {
	var names []string
	for _, c := range p.credentials() {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NeedApproval returns the names of those among them that need the user's approval, which must be had before Apply.
func (p *Plan) NeedApproval() []string {
	if !p.set.anyNeedsApproval {
		return nil
	}
	return slices.DeleteFunc(p.Credentials(), func(name string) bool { return !p.set.byName[name].Ask })
}

// Apply puts the real values on out, which must be the outbound copy of the request, and is otherwise complete.
// The error is a *SourceError, or that of the context.
func (p *Plan) Apply(ctx context.Context, out *http.Request) error {
	if p.attaches() {
		delete(out.Header, "Authorization")
	}
	for i := range p.substitutions {
		if err := p.substitutions[i].fill(ctx, out); err != nil {
			return err
		}
	}
	if p.substitutions != nil && strings.Join(out.Header["Authorization"], "") == "" {
		delete(out.Header, "Authorization")
	}
	p.set.vault.cookies.filter(p.to, p.own, out.Header)
	if p.link != nil {
		p.link.apply(out, p.set.vault)
	}
	p.widenRange(out)
	for _, a := range p.activeAuthenticators() { // last, since a signature covers all the rest
		if err := a.Apply(ctx, out); err != nil {
			return err
		}
	}
	return nil
}

// Certificate returns the client certificate that an applied plan's connection has to present, or nil.
func (p *Plan) Certificate() *tls.Certificate {
	for _, u := range p.substitutions {
		if u.sent.Value.Certificate != nil {
			return u.sent.Value.Certificate
		}
	}
	return nil
}
