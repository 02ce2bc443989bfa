package sigv4

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"
)

// FuzzVerify holds that no signature passes for another method, and that one which passes is made again validly.
func FuzzVerify(f *testing.F) {
	const url = "https://example.test/a%20b?x=1"
	for _, presign := range []bool{false, true} {
		r := bySDK(f, url, "s3", presign, guestKeys, then)
		f.Add(r.Header.Get("Authorization"), r.Header.Get(dateField), r.Path, r.Query)
	}
	f.Add("AWS key:signature", "", "/", "AWSAccessKeyId=k&Signature=s")
	f.Fuzz(func(t *testing.T, authorization, date, path, query string) {
		r := &Request{
			Method: "DELETE", Host: "example.test", Path: path, Query: query, Header: http.Header{"X-Custom": {" a  b ", "c"}},
			BodyHash: digest(nil),
		}
		for name, value := range map[string]string{"Authorization": authorization, dateField: date} {
			if value != "" {
				r.Header.Set(name, value)
			}
		}
		s, err := Parse(r.Header, r.Query)
		if err != nil || s == nil {
			return
		}
		if _, err := s.Verify(r, guestKeys.SecretAccessKey); err == nil {
			t.Fatal("the signature of a PUT passes for a DELETE")
		}
		r.Method = "PUT"
		if v, err := s.Verify(r, guestKeys.SecretAccessKey); err == nil {
			v.Sign(r, realKeys, now)
			if _, err := verify(r, realKeys.SecretAccessKey); err != nil {
				t.Errorf("signed again, %+v: %v", r, err)
			}
		}
	})
}

// FuzzChunks holds that no data is signed with the real key that the guest did not sign.
func FuzzChunks(f *testing.F) {
	data := []byte("the signed data")
	trailers := map[bool]http.Header{true: {"X-Amz-Checksum-Crc32c": {"sOO8/Q=="}}}
	for _, trailer := range []bool{false, true} {
		_, sent := inChunks(data, trailers[trailer], guestKeys, then)
		f.Add(sent, trailer)
	}
	f.Fuzz(func(t *testing.T, body []byte, trailer bool) {
		r, _ := inChunks(data, trailers[trailer], guestKeys, then)
		v, err := verify(r, guestKeys.SecretAccessKey)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(v.Sign(r, realKeys, now).Body(t.Context(), bytes.NewReader(body)))
		_, first, _ := bytes.Cut(got, []byte("\r\n"))
		if err != nil && !errors.Is(err, ErrChunk) || err == nil && len(got) != len(body) ||
			len(got) > 0 && !bytes.HasPrefix(first, append(data, '\r')) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
