package sigv4

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A pathStyle is one way to write a path into the canonical request.
type pathStyle func(raw string) string

// pathStyles returns the styles that clients use, the service's own first. S3 escapes a key once and never
// tidies it; other services tidy the path and escape it again.
func pathStyles(service string) []pathStyle {
	once := func(raw string) string { return escape(unescape(url.PathUnescape, raw), "/") }
	twice := func(raw string) string { return escape(raw, "/") }
	asSent := func(raw string) string { return raw }
	tidied := func(raw string) string {
		clean := path.Clean(raw)
		if strings.HasSuffix(raw, "/") && clean != "/" {
			clean += "/"
		}
		return twice(clean)
	}
	if isS3(service) {
		return []pathStyle{once, asSent}
	}
	return []pathStyle{tidied, twice, once, asSent}
}

func isS3(service string) bool {
	return slices.Contains([]string{"s3", "s3express", "s3-outposts", "s3-object-lambda"}, service)
}

// escape encodes all but RFC 3986's unreserved characters and those kept.
func escape(s, kept string) string {
	const digits = "0123456789ABCDEF"
	out := make([]byte, 0, len(s)+len(s)/4)
	for _, c := range []byte(s) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-_.~", c) >= 0 || strings.IndexByte(kept, c) >= 0 {
			out = append(out, c)
		} else {
			out = append(out, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(out)
}

func (q query) canonical() string {
	sorted := make(query, len(q))
	for i, p := range q {
		name, value := escape(p.name, ""), escape(p.value, "")
		sorted[i] = pair{name + "=" + value, name, value}
	}
	slices.SortFunc(sorted, func(a, b pair) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.value, b.value)) })
	return sorted.String()
}

// A signingStyle is the choices that a signer has made.
type signingStyle struct {
	path    pathStyle
	payload string
	// lateToken says that the session token is added after signing.
	lateToken bool
}

func (f signingStyle) canonicalRequest(r *Request, q query, headers []string) string {
	var b strings.Builder
	b.WriteString(r.Method + "\n" + f.path(cmp.Or(r.Path, "/")) + "\n" + q.canonical() + "\n")
	for _, name := range headers {
		b.WriteString(name + ":" + r.value(name) + "\n")
	}
	b.WriteString("\n" + strings.Join(headers, ";") + "\n" + f.payload)
	return b.String()
}

// value returns a header's values as they are signed.
func (r *Request) value(name string) string {
	values := slices.Clone(r.Header.Values(name))
	switch {
	case name == "host":
		return r.Host
	case values == nil:
		return hiddenHeaders[name]
	}
	for i, v := range values {
		values[i] = strings.Join(strings.FieldsFunc(v, func(r rune) bool { return r == ' ' || r == '\t' }), " ")
	}
	return strings.Join(values, ",")
}

// hiddenHeaders has the headers that a server acts on and then hides, with the one value that each can have had.
var hiddenHeaders = map[string]string{"transfer-encoding": "chunked", "expect": "100-continue"}

// A signer makes the signatures of one request.
type signer struct {
	key          []byte
	stamp, scope string
}

func newSigner(secret, stamp, day, region, service string) signer {
	scope, key := []string{day, region, service, terminator}, []byte("AWS4"+secret)
	for _, part := range scope {
		key = mac(key, part)
	}
	return signer{key, stamp, strings.Join(scope, "/")}
}

func (s signer) sign(algorithm string, lines ...string) string {
	return hex.EncodeToString(mac(s.key, algorithm+"\n"+s.stamp+"\n"+s.scope+"\n"+strings.Join(lines, "\n")))
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
