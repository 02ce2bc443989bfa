// Package sigv4 reads and checks a request's AWS Signature Version 4, and signs it again with other keys. It does the same
// for the two other ways in which S3 is signed: version 2, and the policy of a form upload.
//
// It has its own canonical form, since a check has to cover just the headers that the client chose, and the
// SDK's signer chooses for itself. Tests hold it against that signer and against AWS's test suite.
package sigv4

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The algorithms. V4A cannot be checked or made.
const (
	V4  = "AWS4-HMAC-SHA256"
	V4A = "AWS4-ECDSA-P256-SHA256"
	V2  = "AWS"
)

const (
	timeFormat = "20060102T150405Z"
	terminator = "aws4_request"

	algorithmField  = "X-Amz-Algorithm"
	credentialField = "X-Amz-Credential"
	dateField       = "X-Amz-Date"
	expiresField    = "X-Amz-Expires"
	headersField    = "X-Amz-SignedHeaders"
	payloadField    = "X-Amz-Content-Sha256"
	signatureField  = "X-Amz-Signature"
	tokenField      = "X-Amz-Security-Token"
)

// A Signature is what a request says of how it was signed.
type Signature struct {
	Algorithm, KeyID string
	// Region and Service are the scope. V4A has no region, and V2 neither.
	Region, Service string
	// Presigned says that the signature is in the query, or in a form.
	Presigned bool
	// Value is the signature itself.
	Value string

	day, stamp, lifetime string
	headers              []string
	payload              string
	hasToken             bool
	expires              string // of V2, in seconds since 1970
	upload               *Upload
}

var errTwoSignatures = errors.New("the request has two signatures")

// CoversHost reports whether the signature is of no use at another host.
func (s *Signature) CoversHost() bool { return s.Algorithm != V2 && s.upload == nil }

// Parse returns a request's signature, or nil if it has none. A query is as on the wire.
func Parse(h http.Header, query string) (*Signature, error) {
	params := pairs(query)
	inQuery, err := parseQuery(params)
	if err != nil {
		return nil, err
	}
	s, err := parseHeader(h)
	switch {
	case err != nil:
		return nil, err
	case s != nil && inQuery != nil, s != nil && len(h["Authorization"]) > 1:
		return nil, errTwoSignatures
	case s == nil && inQuery == nil:
		return nil, nil
	}
	s = cmp.Or(s, inQuery)
	s.payload = h.Get(payloadField)
	if s.Presigned {
		s.payload = cmp.Or(params.get(payloadField), s.payload)
	}
	s.hasToken = h[tokenField] != nil || params.get(tokenField) != ""
	return s, nil
}

func parseHeader(h http.Header) (*Signature, error) {
	for _, line := range h["Authorization"] {
		algorithm, rest, _ := strings.Cut(line, " ")
		switch algorithm {
		case V2:
			id, value, _ := strings.Cut(rest, ":")
			return &Signature{Algorithm: V2, KeyID: id, Value: value}, nil
		case V4, V4A:
		default:
			continue
		}
		fields := map[string]string{}
		for field := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == ',' || r == ' ' }) {
			name, value, _ := strings.Cut(field, "=")
			if _, again := fields[name]; again {
				return nil, errors.New("the signature gives a field twice")
			}
			fields[name] = value
		}
		s := &Signature{Algorithm: algorithm, Value: fields["Signature"], stamp: h.Get(dateField)}
		if date, err := http.ParseTime(h.Get("Date")); s.stamp == "" && err == nil {
			s.stamp = date.UTC().Format(timeFormat)
		}
		return s, s.setScope(fields["Credential"], fields["SignedHeaders"])
	}
	return nil, nil
}

func parseQuery(params query) (*Signature, error) {
	var seen []string
	for _, p := range params {
		if name := strings.ToLower(p.name); IsParameter(name) {
			if slices.Contains(seen, name) {
				return nil, errors.New("the signature gives a parameter twice")
			}
			seen = append(seen, name)
		}
	}
	credential, legacy := params.get(credentialField), params.get("AWSAccessKeyId")
	switch {
	case credential != "" && legacy != "":
		return nil, errTwoSignatures
	case legacy != "":
		return &Signature{
			Algorithm: V2, KeyID: legacy, Presigned: true, Value: params.get("Signature"), expires: params.get("Expires"),
		}, nil
	case credential == "":
		return nil, nil
	}
	s := &Signature{
		Algorithm: cmp.Or(params.get(algorithmField), V4), Presigned: true, Value: params.get(signatureField),
		stamp: params.get(dateField), lifetime: params.get(expiresField),
	}
	return s, s.setScope(credential, params.get(headersField))
}

// setScope reads KEY/DAY/REGION/SERVICE/aws4_request from its end, since some servers allow a slash in a key.
func (s *Signature) setScope(credential, signedHeaders string) error {
	parts, fields := strings.Split(credential, "/"), []*string{&s.day, &s.Region, &s.Service}
	if s.Algorithm == V4A {
		fields = []*string{&s.day, &s.Service}
	}
	start := len(parts) - len(fields) - 1
	if start < 1 || parts[len(parts)-1] != terminator {
		return errors.New("the signature's credential scope is malformed")
	}
	for i, field := range fields {
		*field = parts[start+i]
	}
	s.KeyID, s.headers = strings.Join(parts[:start], "/"), strings.Split(signedHeaders, ";")
	return nil
}

// IsParameter reports whether a name in a query is part of a signature.
func IsParameter(name string) bool {
	return slices.ContainsFunc([]string{
		algorithmField, credentialField, dateField, expiresField, headersField, payloadField, signatureField, tokenField,
		"X-Amz-Region-Set", "AWSAccessKeyId", "Signature", "SignatureVersion", "SignatureMethod", "Expires",
	}, func(p string) bool { return strings.EqualFold(p, name) })
}

// Expired reports whether a presigned URL or form has run out. A URL that states no lifetime has AWS's fifteen minutes.
func (s *Signature) Expired(now time.Time) bool {
	if s.upload != nil {
		_, expires, err := s.upload.readPolicy() // Verify reports the error
		return err == nil && now.After(expires)
	}
	if s.Algorithm == V2 {
		expires, err := strconv.ParseInt(s.expires, 10, 64)
		return s.Presigned && (err != nil || now.Unix() > expires)
	}
	at, err := time.Parse(timeFormat, s.stamp)
	seconds, badLifetime := strconv.ParseUint(cmp.Or(s.lifetime, "900"), 10, 32)
	return s.Presigned && (err != nil || badLifetime != nil || now.After(at.Add(time.Duration(seconds)*time.Second)))
}

// A query is parameters in the order of the wire.
type query []pair

type pair struct{ raw, name, value string }

func pairs(raw string) query {
	var q query
	for field := range strings.FieldsFuncSeq(raw, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(field, "=")
		q = append(q, pair{field, unescape(url.QueryUnescape, name), unescape(url.QueryUnescape, value)})
	}
	return q
}

func unescape(how func(string) (string, error), s string) string {
	if plain, err := how(s); err == nil {
		return plain
	}
	return s
}

func (q query) get(name string) string {
	for _, p := range q {
		if strings.EqualFold(p.name, name) {
			return p.value
		}
	}
	return ""
}

func (q query) without(names ...string) query {
	return slices.DeleteFunc(slices.Clone(q), func(p pair) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(p.name, name) })
	})
}

func (q query) with(name, value string) query {
	return append(q, pair{name + "=" + escape(value, ""), name, value})
}

func (q query) String() string {
	fields := make([]string, len(q))
	for i, p := range q {
		fields[i] = p.raw
	}
	return strings.Join(fields, "&")
}
