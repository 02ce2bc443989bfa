package sigv4

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// S3's Signature Version 2 is what boto3 presigns with by default. It is signed again as version 2, since
// version 4 needs the bucket's region, which such a URL does not tell.

// subresources are the parameters that version 2 signs, as botocore has them.
var subresources = []string{
	"accelerate", "acl", "analytics", "cors", "defaultObjectAcl", "delete", "inventory", "lifecycle", "location", "logging", "metrics",
	"notification", "object-lock", "partNumber", "policy", "replication", "requestPayment", "response-cache-control",
	"response-content-disposition", "response-content-encoding", "response-content-language", "response-content-type", "response-expires",
	"restore", "select", "select-type", "storageClass", "tagging", "torrent", "uploadId", "uploads", "versionId", "versioning", "versions",
	"website",
}

func (s *Signature) verifyV2(r *Request, secret string) (*Verified, error) {
	q := pairs(r.Query)
	if q.get("SignatureVersion") != "" {
		return nil, errors.New("verbot signs with Signature Version 2 for S3 only; use version 4")
	}
	header, date := r.Header.Clone(), r.Header.Get("Date")
	if s.Presigned {
		moveHeaders(q, header)
		date = s.expires
	} else if header[dateField] != nil {
		date = ""
	}
	for _, bucket := range hostBuckets(r.Host) {
		paths := []string{bucket + r.Path}
		if bucket == "" && strings.Count(r.Path, "/") == 1 {
			paths = append(paths, r.Path+"/") // botocore signs a bucket with a slash that it does not send
		}
		for _, path := range paths {
			if equal(s.Value, signV2(secret, stringToSignV2(r.Method, header, date, path, q))) {
				return &Verified{Signature: s, hostBucket: bucket}, nil
			}
		}
	}
	return nil, errMismatch
}

// hostBuckets returns what a client may have put before the path: nothing in path style, and else "/BUCKET",
// where the bucket is some first labels of the host.
func hostBuckets(host string) []string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	buckets, labels := []string{""}, strings.Split(host, ".")
	for i := range labels {
		buckets = append(buckets, "/"+strings.Join(labels[:i+1], "."))
	}
	return buckets
}

// moveHeaders sets the headers that a presigned URL has in its query, and returns the rest of the query.
func moveHeaders(q query, h http.Header) (rest query) {
	for _, p := range q {
		name := strings.ToLower(p.name)
		isHeader := strings.HasPrefix(name, "x-amz-") || name == "content-type" || name == "content-md5"
		switch {
		case !isHeader:
			rest = append(rest, p)
		case h.Get(name) == "":
			h.Set(name, p.value)
		}
	}
	return rest
}

func stringToSignV2(method string, h http.Header, date, path string, q query) string {
	lines := []string{method, h.Get("Content-Md5"), h.Get("Content-Type"), date}
	amz := map[string]string{}
	for name, values := range h {
		if name := strings.ToLower(name); strings.HasPrefix(name, "x-amz-") {
			amz[name] = strings.TrimSpace(strings.Join(values, ","))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(amz)) {
		lines = append(lines, name+":"+amz[name])
	}
	signed := slices.DeleteFunc(slices.Clone(q), func(p pair) bool { return !slices.Contains(subresources, p.name) })
	slices.SortStableFunc(signed, func(a, b pair) int { return cmp.Compare(a.name, b.name) })
	separator := "?"
	for _, p := range signed {
		path += separator + p.name
		if p.value != "" {
			path += "=" + p.value
		}
		separator = "&"
	}
	return strings.Join(append(lines, path), "\n")
}

func signV2(secret, text string) string {
	h := hmac.New(sha1.New, []byte(secret))
	h.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(h.Sum(nil))
}

// signV2 always puts the signature in the header. Version 2 does not sign the host, so in a URL it would be of use
// to whoever reads a bucket's access log. Besides, MinIO takes a session token of this version in a header only.
func (v *Verified) signV2(r *Request, keys aws.Credentials, now time.Time) *Signed {
	q := pairs(r.Query)
	if v.Presigned {
		q = moveHeaders(q, r.Header).without("AWSAccessKeyId", "Expires", "Signature")
		r.Query = q.String()
	}
	date := now.UTC().Format(http.TimeFormat)
	r.Header.Set("Date", date)
	r.Header.Del(dateField)
	r.Header.Del(tokenField)
	if keys.SessionToken != "" {
		r.Header.Set(tokenField, keys.SessionToken)
	}
	value := signV2(keys.SecretAccessKey, stringToSignV2(r.Method, r.Header, date, v.hostBucket+r.Path, q))
	r.Header.Set("Authorization", V2+" "+keys.AccessKeyID+":"+value)
	return &Signed{Value: value, from: v}
}
