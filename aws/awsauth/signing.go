package awsauth

import (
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
	"verbot/swap"
)

var signatureHeaders = []string{"Authorization", "X-Amz-Security-Token"}

// An authenticator is the swap.Authenticator of one request to a host of an aws credential.
type authenticator struct {
	vault *swap.Vault
	// signer is nil unless the guest has signed with placeholder keys.
	signer     *signer
	thirdParty thirdParty
	// issuer is the credential to which keys in the response will belong, if the request goes to STS.
	issuer *swap.Issued
	// expectsKeys says that a response without keys can only be one that was not understood.
	expectsKeys bool
}

// A signer makes the guest's signature again, with the real keys.
type signer struct {
	credential *swap.Issued
	// session is set where the keys are not the credential's own, but ones that STS gave for them.
	session  *session
	verified *sigv4.Verified
	path     string

	sent   *swap.Reading
	signed *sigv4.Signed
}

// authenticate checks a signature that was made with placeholder keys. Of any other, it finds out whose it is.
func authenticate(v *swap.Vault, credentials []*swap.Issued, r *protocols.Request, info swap.RequestInfo) (swap.Authenticator, error) {
	signature, err := signatureOf(r)
	if err != nil {
		return nil, err
	}
	a := &authenticator{vault: v, expectsKeys: asksForKeys(r)}
	if signature != nil {
		a.signer = signerOf(v, signature.KeyID, credentials)
	}
	if a.expectsKeys || signature != nil && signature.Service == "sts" {
		a.issuer = cmp.Or(a.Credential(), credentials[0])
	}
	if a.signer == nil {
		a.thirdParty = thirdPartyOf(v, r, signature)
		return a, a.thirdParty.check(r, info)
	}
	return a, a.signer.verify(signature, r, info)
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

// signerOf returns the signer for a placeholder's key id, or nil.
func signerOf(v *swap.Vault, keyID string, credentials []*swap.Issued) *signer {
	for _, c := range credentials {
		if c.Placeholder == keyID {
			return &signer{credential: c}
		}
		if s := swap.State[sessions](v).find(keyID, c); s != nil {
			return &signer{credential: c, session: s}
		}
	}
	return nil
}

func (s *signer) verify(signature *sigv4.Signature, r *protocols.Request, info swap.RequestInfo) error {
	if signature.Expired(time.Now()) {
		return errors.New("the presigned URL or form has expired")
	}
	bodyHash, err := info.Digest(signature.NeedsBodyHash())
	if err != nil {
		return err
	}
	secretKey := s.credential.SecretKey
	if s.session != nil {
		secretKey = s.session.secret
	}
	signed := &sigv4.Request{Method: r.Method, Host: r.Host, Path: r.Path, Query: r.Query, Header: r.Header, BodyHash: bodyHash}
	s.path = r.Path
	s.verified, err = signature.Verify(signed, secretKey)
	if err != nil {
		return err
	}
	isS3 := slices.ContainsFunc(info.Actions, func(a protocols.Action) bool { return strings.HasPrefix(a.Verb, "s3:") })
	if !s.verified.CoversHost() && !isS3 && !s.credential.NamesExactly(r.To) {
		// Anyone can have a server under amazonaws.com, and could send such a signature on to S3.
		return errors.New("a form's or a version 2 signature would work at any host, so verbot makes one only for S3; " +
			"write an allow aws rule")
	}
	return nil
}

func (a *authenticator) Credential() *swap.Issued {
	if a.signer == nil {
		return nil
	}
	return a.signer.credential
}

func (a *authenticator) Handling() swap.Handling {
	h := swap.Handling{IssuesCredentials: a.issuer != nil}
	s := a.signer
	if s != nil || a.thirdParty == delegated {
		h.Headers = signatureHeaders
	}
	if s == nil {
		return h
	}
	h.Signed = true
	h.StoredObject = s.verified.Service == "s3" || s.verified.Algorithm == sigv4.V2 // only S3 takes version 2
	if s.signed != nil {
		h.KeepLength = true // AWS's clients insist on a length
		h.Signature = swap.KnownSecret{Secret: swap.NewSecret(s.signed.Value), Placeholder: s.verified.Value, Credential: s.credential.Name}
	}
	return h
}

func (a *authenticator) Apply(ctx context.Context, out *http.Request) error {
	if a.issuer != nil {
		out.Header.Set("Accept-Encoding", "identity")
	}
	if a.signer == nil {
		return nil
	}
	real, err := a.signer.realKeys(ctx, a.vault)
	if err != nil {
		return err
	}
	a.signer.sign(ctx, out, real)
	return nil
}

func (s *signer) realKeys(ctx context.Context, v *swap.Vault) (_ swap.Value, err error) {
	if s.session != nil {
		v.AddSecrets(s.session.secrets...) // newer ones may have pushed them out
		return s.session.real, nil
	}
	s.sent, err = s.credential.Read(ctx)
	if err != nil {
		return swap.Value{}, err
	}
	return s.sent.Value, nil
}

func (s *signer) sign(ctx context.Context, out *http.Request, real swap.Value) {
	r := &sigv4.Request{Method: out.Method, Host: cmp.Or(out.Host, out.URL.Host), Path: s.path, Query: out.URL.RawQuery, Header: out.Header}
	signed := s.verified.Sign(r, aws.Credentials{
		AccessKeyID: real.KeyID.Reveal(), SecretAccessKey: real.Secret.Reveal(), SessionToken: real.SessionToken.Reveal(),
	}, time.Now())
	s.signed, out.URL.RawQuery = signed, r.Query
	if out.ContentLength > 0 {
		out.ContentLength += signed.Growth
	}

	signBody := func(body io.ReadCloser) io.ReadCloser {
		if chunks := signed.Body(ctx, body); chunks != nil && body != http.NoBody {
			return protocols.ReadCloser{Reader: chunks, Closer: body}
		}
		return body
	}
	if getBody := out.GetBody; getBody != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			return signBody(body), err
		}
	}
	out.Body = signBody(out.Body)
}
