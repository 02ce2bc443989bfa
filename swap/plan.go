package swap

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"verbot/protocols"
)

// A Plan is what will be done to one request's credentials. Making it reads no secret.
type Plan struct {
	set           *Set
	to            protocols.Endpoint
	own           []*Issued // the credentials that name the host
	substitutions []substitution
	signing       *signing
	login         *registryLogin
	grant         *grant
	link          *followedLink
	// byteRange is set if the request's Range has been widened.
	byteRange *byteRange
	// keptRange says that the request has a Range that is not taken for a download's.
	keptRange bool
	// rest checks what is still to come of the body. It is nil if there is nothing to check.
	rest *paramCheck
	// secure says that the connection is fit for a secret.
	secure bool
	// issuer is the credential to which keys in the answer will belong, if it is STS that is asked.
	issuer *Issued
	// expectsKeys says that an answer without keys can only be one that was not understood.
	expectsKeys bool
	signer      signer
}

// A RequestInfo is what a plan needs to know beyond the request's head.
type RequestInfo struct {
	Encrypted bool
	Digest    Digest
	// Encoded is set if the body has a Content-Encoding.
	Encoded *EncodedBody
	// PathKey is what StablePath has taken out of the request's path.
	PathKey string
	Judged  Judged
	// Allows asks the policy about a request that is not sent, to cut down the scope of a registry's token.
	Allows func(*protocols.Request) bool
}

// A Digest returns the SHA-256 of a request's body, in hex. Unless it is needed, it may return "" for a body
// that has not been read.
type Digest func(needed bool) (string, error)

// Plan finds where a request's credentials go. It returns nil if no credential names the host, and it follows no sealed link.
// An error is the reason to refuse the request, or that of the digest.
func (s *Set) Plan(r *protocols.Request, in RequestInfo) (*Plan, error) {
	own := s.issuedFor(r.To)
	link := findLink(r)
	if own == nil && link == nil {
		return nil, nil
	}
	p := &Plan{set: s, to: r.To, own: own, link: link}
	if own == nil {
		return p, nil
	}
	if err := p.findSignature(r, own, in.Digest); err != nil {
		return nil, err
	}
	if err := p.checkSigner(in.Judged); err != nil {
		return nil, err
	}
	if err := p.findGrant(r, own); err != nil {
		return nil, err
	}
	p.findLogin(r, own, in.Allows)
	if err := p.findSlots(r, own, in); err != nil {
		return nil, err
	}
	isRegistry := slices.ContainsFunc(own, func(c *Issued) bool { return c.Kind == Registry })
	if isRegistry && p.login == nil && p.substitutions != nil && protocols.AsksForRegistryToken(r) {
		return nil, fmt.Errorf("the registry credential of %s is not set, and another would bring back a live token", r.To.Host)
	}
	addr, _ := r.To.Addr()
	p.secure = in.Encrypted || addr.IsLoopback()
	for _, c := range p.credentials() {
		switch {
		case !p.secure:
			return nil, fmt.Errorf("credential %s is sent over TLS only; use an https URL", c.Name)
		case c.Covers != nil && !c.Covers(r):
			return nil, fmt.Errorf("credential %s is for %s only", c.Name, c.CoversText)
		case !isBelow(r.Path, c.Prefix):
			return nil, fmt.Errorf("credential %s is for the cluster at %s only", c.Name, c.Prefix)
		case len(c.Identity) > 0 && impersonates(r.Header):
			return nil, fmt.Errorf("credential %s already acts as another user, and the guest cannot choose whom", c.Name)
		}
	}
	return p, nil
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
	for _, u := range p.substitutions {
		used = append(used, u.Issued)
	}
	if p.signing != nil {
		used = append(used, p.signing.Issued)
	}
	if p.login != nil && p.login.uses() {
		used = append(used, p.login.Issued)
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
	if p.issuer != nil {
		out.Header.Set("Accept-Encoding", "identity")
	}
	switch {
	case p.signing != nil:
		return p.signing.sign(ctx, out, p.set.vault)
	case p.login != nil:
		return p.login.apply(ctx, out)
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

// HandleResponse takes note of the response. If that refuses a secret, it reads the sources again, and reports whether
// one has a new value, with which the request is worth another try.
func (p *Plan) HandleResponse(ctx context.Context, resp *http.Response) (renewed bool) {
	p.set.vault.cookies.remember(p.to, p.own, resp.Header)
	if s := p.signing; s != nil && s.session == nil && refusesKeys(resp) {
		renewed = s.Renew(ctx, s.sent)
	}
	if resp.StatusCode != http.StatusUnauthorized {
		return renewed
	}
	if p.login != nil {
		renewed = p.login.challenged(ctx, resp, &p.set.vault.registries, p.secure && !p.login.Ask)
	}
	for _, u := range p.substitutions {
		renewed = u.Renew(ctx, u.sent) || renewed
	}
	return renewed
}

// Note returns what the user should know of an answer that has been taken note of, or "".
func (p *Plan) Note() string {
	if p.login == nil {
		return ""
	}
	return p.login.note
}

// Scrubber returns a scrubber for the response to an applied plan, or nil if there is no secret to look for.
// It also knows the real signature, with which a presigned URL would work anywhere.
func (p *Plan) Scrubber() *Scrubber {
	v := p.set.vault
	secrets := v.secretFinder()
	if v.overflowed.Load() { // a guest that has many tokens issued must not push out the one that the answer may echo
		secrets = v.secretFinderWith(p.secretsSent())
	}
	signed := p.signing != nil && p.signing.signed != nil
	if signed {
		secrets = secrets.with(p.signing.needles())
	}
	if secrets.empty() {
		return nil
	}
	// AWS's clients insist on a length, and that of a registry's blob is checked against its manifest.
	return &Scrubber{set: p.set, from: p.to, secrets: secrets, keepLength: signed || p.login != nil}
}

// secretsSent returns those that have been put into the request.
func (p *Plan) secretsSent() (secrets []KnownSecret) {
	add := func(c *Issued, sent *Reading) {
		if value, read := sent.Result(); read {
			more, _ := c.keeper().secrets(p.set.vault, &c.Credential, value) // only a database's value can be at fault
			secrets = append(secrets, more...)
		}
	}
	for _, u := range p.substitutions {
		add(u.Issued, u.sent)
	}
	if p.link != nil {
		secrets = append(secrets, p.link.held()...)
	}
	if s := p.signing; s != nil {
		add(s.Issued, s.sent)
		if s.session != nil {
			secrets = append(secrets, s.session.secrets...)
		}
	}
	if l := p.login; l != nil {
		add(l.Issued, l.sent)
		if l.token != nil {
			secrets = append(secrets, l.token.KnownSecret)
		}
	}
	return secrets
}

// RewriteResponse takes out of a response what the scrubber cannot know: keys and tokens that have just been issued, which become
// placeholders, and the copy of the request that S3 puts in an error, byte by byte.
// It also undoes what Apply has done to a Range.
func (p *Plan) RewriteResponse(resp *http.Response) error {
	if p.link != nil {
		p.link.sealRedirect(resp)
	}
	switch {
	case p.keptRange && protocols.HasByteRange(resp):
		return errKeptRange
	case p.byteRange != nil && resp.StatusCode == http.StatusPartialContent && p.issuer == nil && !p.asksForRegistryToken():
		return p.narrowRange(resp)
	case p.issuer != nil && resp.StatusCode < http.StatusMultipleChoices:
		return rewrite(resp, p.catchKeys)
	case p.asksForRegistryToken() && resp.StatusCode < http.StatusMultipleChoices:
		return rewrite(resp, p.catchToken)
	case p.signing != nil && resp.StatusCode == http.StatusForbidden && resp.Request.Method != http.MethodHead:
		return rewrite(resp, func(body []byte) ([]byte, error) { return requestBytes().ReplaceAll(body, nil), nil })
	}
	return nil
}

func (p *Plan) asksForRegistryToken() bool { return p.login != nil && p.login.request != nil }

const maxRewrittenBody = 1 << 20 // of those that are rewritten

// ErrUnreplaced says that an answer may hold a credential, and could not be read for it.
var ErrUnreplaced = errors.New("its answer may hold a credential that verbot could not replace")

func rewrite(resp *http.Response, change func([]byte) ([]byte, error)) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxRewrittenBody+1))
	if err != nil {
		return err
	} else if len(body) > maxRewrittenBody {
		return ErrUnreplaced
	}
	body, err = change(body)
	if err != nil {
		return err
	}
	resp.Body, resp.ContentLength = readCloser{bytes.NewReader(body), resp.Body}, int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Header.Del("X-Amz-Crc32")
	return nil
}

// IsStoredObject reports whether a response is an object of S3's, which holds nothing of the request that fetched it.
func (p *Plan) IsStoredObject(resp *http.Response) bool {
	return p.substitutions == nil && p.signing != nil && p.signing.isForS3() && resp.StatusCode < http.StatusMultipleChoices
}
