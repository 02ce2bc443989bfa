package swap

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"verbot/protocols"
)

// HandleResponse learns from the response. If that refuses a secret, it reads the sources again, and reports whether
// one has a new value, with which the request is worth another try.
func (p *Plan) HandleResponse(ctx context.Context, resp *http.Response) (retry bool) {
	p.set.vault.cookies.remember(p.to, p.own, resp.Header)
	for _, a := range p.authenticators {
		retry = a.HandleResponse(ctx, resp) || retry
	}
	if resp.StatusCode != http.StatusUnauthorized {
		return retry
	}
	for _, s := range p.substitutions {
		retry = s.Renew(ctx, s.sent) || retry
	}
	return retry
}

// Note returns what the user should know of the response, or "".
func (p *Plan) Note() string { return p.handling().Note }

// Scrubber returns a scrubber for the response to an applied plan, or nil if there is no secret to look for.
// It also knows the real signature, with which a presigned URL would work anywhere.
func (p *Plan) Scrubber() *Scrubber {
	v, handling := p.set.vault, p.handling()
	secrets := v.secretFinder()
	if v.overflowed.Load() { // a guest that has many tokens issued must not push out the one that the response may echo
		secrets = v.secretFinderWith(p.secretsSent())
	}
	if handling.Signature.Secret.Reveal() != "" {
		secrets = secrets.with(signaturePatterns(handling.Signature))
	}
	if secrets.empty() {
		return nil
	}
	return &Scrubber{set: p.set, from: p.to, secrets: secrets, keepLength: handling.KeepLength}
}

func signaturePatterns(signature KnownSecret) []pattern {
	real, possibleEscapes := signature.Secret.Reveal(), escapes
	if strings.Trim(real, lowerHex) == "" { // no escape changes it
		possibleEscapes = escapes[:1]
	}
	return patternsWithEscapes(possibleEscapes, real, signature.Placeholder, signature.Credential)
}

// secretsSent returns those that have been put into the request.
func (p *Plan) secretsSent() (secrets []KnownSecret) {
	for _, s := range p.substitutions {
		secrets = append(secrets, p.set.vault.SecretsOf(s.Issued, s.sent)...)
	}
	if p.link != nil {
		secrets = append(secrets, p.link.secrets()...)
	}
	for _, a := range p.authenticators {
		secrets = append(secrets, a.SecretsSent()...)
	}
	return secrets
}

// RewriteResponse takes out of a response what the scrubber cannot know, such as keys and tokens that have just been
// issued, which become placeholders. It also undoes what Apply has done to a Range.
func (p *Plan) RewriteResponse(resp *http.Response) error {
	if p.link != nil {
		p.link.sealRedirect(resp)
	}
	switch {
	case p.keptRange && protocols.HasByteRange(resp):
		return errKeptRange
	case p.byteRange != nil && resp.StatusCode == http.StatusPartialContent && !p.handling().IssuesCredentials:
		return p.narrowRange(resp)
	}
	for _, a := range p.authenticators {
		if err := a.RewriteResponse(resp); err != nil {
			return err
		}
	}
	return nil
}

// IsStoredObject reports whether a response is a stored file, which holds nothing of the request that fetched it.
func (p *Plan) IsStoredObject(resp *http.Response) bool {
	return p.substitutions == nil && resp.StatusCode < http.StatusMultipleChoices && p.handling().StoredObject
}

const maxRewrittenBody = 1 << 20

// ErrUnreplaced says that a response may hold a credential, and could not be read for it.
var ErrUnreplaced = errors.New("its response may hold a credential that verbot could not replace")

// RewriteBody reads a small response whole, and replaces its body.
func RewriteBody(resp *http.Response, change func([]byte) ([]byte, error)) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxRewrittenBody+1))
	if err != nil {
		return err
	}
	if len(body) > maxRewrittenBody {
		return ErrUnreplaced
	}
	body, err = change(body)
	if err != nil {
		return err
	}
	resp.Body, resp.ContentLength = protocols.ReadCloser{Reader: bytes.NewReader(body), Closer: resp.Body}, int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return nil
}
