package sigv4

import (
	"cmp"
	"crypto/hmac"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// What stands for the body's hash when the signature does not cover the body in one piece.
const (
	unsignedPayload = "UNSIGNED-PAYLOAD"
	unsignedChunks  = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
	signedChunks    = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
	signedTrailer   = signedChunks + "-TRAILER"
)

// A Request is the part of an HTTP request that is signed. Path and Query are as on the wire.
type Request struct {
	Method, Host, Path, Query string
	Header                    http.Header
	// BodyHash is the body's SHA-256 in hex. It may be empty unless the signature NeedsBodyHash.
	BodyHash string
}

// NeedsBodyHash reports whether the signature covers the body and does not state its hash.
func (s *Signature) NeedsBodyHash() bool {
	return s.Algorithm == V4 && s.upload == nil && s.payload == "" && (!s.Presigned || !isS3(s.Service))
}

// A Verified is a signature that has been checked, and can be replaced.
type Verified struct {
	*Signature
	style signingStyle
	guest signer
	// hostBucket is "/BUCKET" where V2 has signed a bucket that is named in the host.
	hostBucket string
	policy     postPolicy // of an upload
}

var errMismatch = errors.New("the signature does not match the request and the placeholder key")

// Verify checks a signature against a secret key. It does not look at the time.
func (s *Signature) Verify(r *Request, secret string) (*Verified, error) {
	switch streaming := strings.HasPrefix(s.payload, "STREAMING-"); {
	case s.upload != nil:
		return s.verifyUpload(secret)
	case s.Algorithm == V2 && streaming:
		return nil, errors.New("a body in chunks needs Signature Version 4")
	case s.Algorithm == V2:
		return s.verifyV2(r, secret)
	case s.Algorithm == V4A:
		return nil, errors.New("verbot cannot sign with SigV4A; use a regional endpoint, which takes SigV4")
	case s.Algorithm != V4:
		return nil, errors.New("verbot does not know the algorithm of the signature")
	case streaming && !slices.Contains([]string{unsignedChunks, signedChunks, signedTrailer}, s.payload):
		return nil, errors.New("verbot cannot sign a stream of events")
	case !slices.Contains(s.headers, "host"):
		return nil, errors.New("the signature does not cover the Host header")
	case len(s.payload) == len(r.BodyHash) && !strings.EqualFold(s.payload, r.BodyHash):
		return nil, errors.New("the body is not the one that was signed")
	}
	v := &Verified{Signature: s, guest: newSigner(secret, s.stamp, s.day, s.Region, s.Service)}
	for _, v.style = range s.styles(r) {
		q := pairs(r.Query)
		if s.Presigned {
			q = q.without(signatureField)
			if v.style.lateToken {
				q = q.without(tokenField)
			}
		}
		if equal(s.Value, v.guest.sign(V4, digest([]byte(v.style.canonicalRequest(r, q, s.headers))))) {
			return v, nil
		}
	}
	return nil, errMismatch
}

func equal(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// styles returns the choices that the client may have made, the likeliest first.
func (s *Signature) styles(r *Request) []signingStyle {
	payloads := []string{cmp.Or(s.payload, r.BodyHash)}
	if s.Presigned && s.payload == "" {
		payloads = slices.DeleteFunc([]string{unsignedPayload, r.BodyHash}, func(p string) bool { return p == "" })
	}
	var late []bool
	switch {
	case !s.Presigned:
		late = []bool{s.hasToken && !slices.Contains(s.headers, strings.ToLower(tokenField))}
	case s.hasToken:
		late = []bool{false, true}
	default: // the real keys may have a token, which this one service wants unsigned
		late = []bool{s.Service == "iotdevicegateway"}
	}
	var styles []signingStyle
	for _, path := range pathStyles(s.Service) {
		for _, payload := range payloads {
			for _, lateToken := range late {
				styles = append(styles, signingStyle{path, payload, lateToken})
			}
		}
	}
	return styles
}

// A Signed is a request's new signature.
type Signed struct {
	// Value is the signature itself.
	Value string
	// Growth is how many bytes longer the body gets, or shorter if it is negative.
	Growth int64

	from       *Verified
	host       signer
	uploadHead []byte
}

// Sign signs the outbound copy of a verified request, in the form that the client chose, and changes its
// header or query to match. The time is the caller's, so a client cannot have a signature made for later.
func (v *Verified) Sign(r *Request, keys aws.Credentials, now time.Time) *Signed {
	if v.upload != nil {
		return v.signUpload(keys)
	}
	if v.Algorithm == V2 {
		return v.signV2(r, keys, now)
	}
	stamp := now.UTC().Format(timeFormat)
	s := &Signed{from: v, host: newSigner(keys.SecretAccessKey, stamp, stamp[:8], v.Region, v.Service)}
	credential, q := keys.AccessKeyID+"/"+s.host.scope, pairs(r.Query)
	var headers []string
	setToken := func(late bool) {
		switch {
		case keys.SessionToken == "" || late != v.style.lateToken:
		case v.Presigned:
			q = q.with(tokenField, keys.SessionToken)
		default:
			r.Header.Set(tokenField, keys.SessionToken)
		}
	}
	r.Header.Del(tokenField)
	if v.Presigned {
		headers = r.signable(v.headers)
		q = q.without(credentialField, dateField, headersField, signatureField, tokenField).
			with(credentialField, credential).with(dateField, stamp).with(headersField, strings.Join(headers, ";"))
		setToken(false)
	} else {
		r.Header.Set(dateField, stamp)
		setToken(false)
		headers = r.signable(append([]string{strings.ToLower(dateField), strings.ToLower(tokenField)}, v.headers...))
	}
	s.Value = s.host.sign(V4, digest([]byte(v.style.canonicalRequest(r, q, headers))))
	setToken(true)
	if v.Presigned {
		r.Query = q.with(signatureField, s.Value).String()
	} else {
		r.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s, SignedHeaders=%s, Signature=%s",
			V4, credential, strings.Join(headers, ";"), s.Value))
	}
	return s
}

// signable returns those of some headers that will reach the server as they are, sorted.
func (r *Request) signable(names []string) []string {
	kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return name != "host" && r.Header.Values(name) == nil || hiddenHeaders[name] != "" ||
			name == "authorization" || name == "connection" || name == "content-length" && r.value(name) == "0"
	})
	slices.Sort(kept)
	return slices.Compact(kept)
}
