package swap

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"verbot/protocols"
	"verbot/sigv4"
)

// ErrChunk is in the error of a request whose body has a chunk that does not match its signature.
var ErrChunk = sigv4.ErrChunk

// A signing is a request that the guest has signed with placeholder keys.
type signing struct {
	*Issued
	// session is set where the keys are not the credential's own, but ones that STS gave for them.
	session  *session
	verified *sigv4.Verified
	path     string

	sent   *Reading
	signed *sigv4.Signed
}

// findSignature checks a signature that was made with placeholder keys. Of any other, it notes whose it is.
func (p *Plan) findSignature(r *protocols.Request, own []*Issued, digest Digest) error {
	first := slices.IndexFunc(own, func(c *Issued) bool { return c.Kind == AWS })
	if first < 0 {
		return nil
	}
	signature, err := signatureOf(r)
	if err != nil {
		return err
	}
	var s *signing
	if signature != nil {
		s = p.set.vault.signerOf(signature.KeyID, own)
	}
	p.expectsKeys = asksForKeys(r)
	if p.expectsKeys || signature != nil && signature.Service == "sts" {
		p.issuer = own[first]
		if s != nil {
			p.issuer = s.Issued
		}
	}
	if s == nil {
		p.signer = p.set.vault.strangerIn(r, signature)
		return nil
	}
	if signature.Expired(time.Now()) {
		return errors.New("the presigned URL or form has expired")
	}
	signed := &sigv4.Request{Method: r.Method, Host: r.Host, Path: r.Path, Query: r.Query, Header: r.Header}
	signed.BodyHash, err = digest(signature.NeedsBodyHash())
	if err != nil {
		return err
	}
	secret := s.SecretKey
	if s.session != nil {
		secret = s.session.secret
	}
	p.signing, s.path = s, r.Path
	s.verified, err = signature.Verify(signed, secret)
	return err
}

// signatureOf returns the signature in a request's head or form, or nil.
func signatureOf(r *protocols.Request) (*sigv4.Signature, error) {
	inHead, err := sigv4.Parse(r.Header, r.Query)
	if err != nil || inHead != nil || r.Method != http.MethodPost {
		return inHead, err
	}
	if upload, err := sigv4.ParseUpload(r.Header, r.Body); err == nil {
		return upload.Signature()
	}
	return nil, nil // a form that cannot be read is no upload to the aws decoder either
}

func (v *Vault) strangerIn(r *protocols.Request, signature *sigv4.Signature) signer {
	switch {
	case signature == nil && hasSignedForm(r):
		return strangersUpload
	case signature == nil:
		return noStranger
	case v.delegations.has(r):
		return delegated
	case !signature.Presigned:
		return noStranger
	case r.IsGetOrHead() && len(r.Body) == 0:
		return strangersLink
	}
	return strangersUpload
}

// hasSignedForm reports whether a URL-encoded body has a signature, as the query protocol allows.
func hasSignedForm(r *protocols.Request) bool {
	for name := range Params(r) {
		if strings.EqualFold(name, "AWSAccessKeyId") || strings.EqualFold(name, "X-Amz-Credential") {
			return true
		}
	}
	return false
}

func (v *Vault) signerOf(id string, own []*Issued) *signing {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, c := range own {
		if c.Kind == AWS && c.Placeholder == id {
			return &signing{Issued: c}
		}
		i := slices.IndexFunc(v.sessions, func(s *session) bool { return s.id == id && s.from == c.cache })
		if i >= 0 {
			return &signing{Issued: c, session: v.sessions[i]}
		}
	}
	return nil
}

func (s *signing) sign(ctx context.Context, out *http.Request, v *Vault) (err error) {
	var real Value
	if s.session != nil {
		real = s.session.real
		v.AddSecrets(s.session.secrets...) // newer ones may have pushed them out
	} else {
		s.sent, err = s.Read(ctx)
		if err != nil {
			return err
		}
		real = s.sent.Value
	}
	r := &sigv4.Request{Method: out.Method, Host: cmp.Or(out.Host, out.URL.Host), Path: s.path, Query: out.URL.RawQuery, Header: out.Header}
	signed := s.verified.Sign(r, aws.Credentials{
		AccessKeyID: real.KeyID.Reveal(), SecretAccessKey: real.Secret.Reveal(), SessionToken: real.SessionToken.Reveal(),
	}, time.Now())
	s.signed, out.URL.RawQuery = signed, r.Query
	if out.ContentLength > 0 {
		out.ContentLength += signed.Growth
	}

	chained := func(body io.ReadCloser) io.ReadCloser {
		if chain := signed.Body(ctx, body); chain != nil && body != http.NoBody {
			return readCloser{chain, body}
		}
		return body
	}
	if again := out.GetBody; again != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			return chained(body), err
		}
	}
	out.Body = chained(out.Body)
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// needles find the real signature, which is hex and so has few forms, or Base64 in version 2.
func (s *signing) needles() []needle {
	if s.verified.Algorithm == sigv4.V2 {
		return formsBy(escapes, s.signed.Value, s.verified.Value, s.Name)
	}
	return formsBy(escapes[:1], s.signed.Value, s.verified.Value, s.Name)
}

// isForS3 reports whether the signature is one that only S3 takes.
func (s *signing) isForS3() bool {
	return s.verified.Service == "s3" || s.verified.Algorithm == sigv4.V2
}

// staleKeyCodes are the errors by which AWS says that it does not, or no longer, know some keys.
var staleKeyCodes = []string{
	"ExpiredToken", "InvalidAccessKeyId", "InvalidClientTokenId", "InvalidToken", "UnrecognizedClient", "AuthFailure", "RequestExpired",
}

// refusesKeys looks at the start of an error's body, and puts it back.
func refusesKeys(resp *http.Response) bool {
	if resp.StatusCode < http.StatusBadRequest || resp.StatusCode > http.StatusForbidden {
		return false
	}
	start := make([]byte, 1024)
	n, _ := resp.Body.Read(start) // an error comes again with the next read
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(start[:n]), resp.Body), resp.Body}
	said := resp.Header.Get("X-Amzn-Errortype") + string(start[:n])
	return resp.Request.Method == http.MethodHead || // which gives no reason
		slices.ContainsFunc(staleKeyCodes, func(code string) bool { return strings.Contains(said, code) })
}

// requestBytes matches where an error of S3 spells out what was signed, which may hold the session token.
var requestBytes = protocols.LazyRegexp(`<(?:CanonicalRequest|StringToSign)Bytes>[^<]*</(?:CanonicalRequest|StringToSign)Bytes>`)

// Scope returns "REGION/SERVICE" of a request's AWS signature, or "" if it has none.
func Scope(r *protocols.Request) (string, error) {
	isSignature := func(value string) bool { return strings.HasPrefix(value, "AWS") }
	if !slices.ContainsFunc(r.Header["Authorization"], isSignature) && r.Query == "" {
		return "", nil
	}
	signature, err := sigv4.Parse(r.Header, r.Query)
	if err != nil || signature == nil {
		return "", err
	}
	return signature.Region + "/" + signature.Service, nil
}
