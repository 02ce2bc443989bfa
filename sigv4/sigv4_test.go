package sigv4

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	minio "github.com/minio/minio-go/v7/pkg/signer"
	"golang.org/x/sync/semaphore"

	"verbot/internal/testutil/testdeps"
)

var (
	guestKeys = aws.Credentials{AccessKeyID: "AKIAGUEST", SecretAccessKey: "guest-secret"}
	realKeys  = aws.Credentials{AccessKeyID: "ASIAREAL", SecretAccessKey: "real/secret+", SessionToken: "real/token+=="}
	then, now = time.Date(2026, 1, 1, 23, 59, 0, 0, time.UTC), time.Date(2026, 1, 2, 0, 1, 0, 0, time.UTC)
)

func verify(r *Request, secret string) (*Verified, error) {
	s, err := Parse(r.Header, r.Query)
	if err != nil {
		return nil, err
	}
	return s.Verify(r, secret)
}

// readRaw reads a request of the suite, which net/http would refuse for the spaces in its paths.
func readRaw(text string) *Request {
	head, body, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(strings.ReplaceAll(strings.TrimSpace(head), "\n ", " "), "\n")
	r := &Request{Header: http.Header{}, BodyHash: digest([]byte(body))}
	r.Method, r.Path, _ = strings.Cut(strings.TrimSuffix(lines[0], " HTTP/1.1"), " ")
	r.Path, r.Query, _ = strings.Cut(r.Path, "?")
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		r.Header.Add(name, value)
	}
	r.Host = r.Header.Get("Host")
	return r
}

func TestSuite(t *testing.T) {
	dirs, _ := filepath.Glob(testdeps.Corpus(t, "sigv4-suite/v4") + "/*")
	if len(dirs) != 38 {
		t.Fatalf("the suite has %d cases", len(dirs))
	}
	for _, dir := range dirs {
		read := func(name string) string { data, _ := os.ReadFile(dir + "/" + name); return string(data) }
		var context struct {
			Credentials struct {
				ID     string `json:"access_key_id"`
				Secret string `json:"secret_access_key"`
				Token  string
			}
			Timestamp time.Time
		}
		if err := json.Unmarshal([]byte(read("context.json")), &context); err != nil {
			t.Fatal(err)
		}
		keys := aws.Credentials{
			AccessKeyID: context.Credentials.ID, SecretAccessKey: context.Credentials.Secret, SessionToken: context.Credentials.Token,
		}
		for _, place := range []string{"header", "query"} {
			t.Run(filepath.Base(dir)+"/"+place, func(t *testing.T) {
				r := readRaw(read(place + "-signed-request.txt"))
				if _, err := verify(r, "another secret"); err == nil {
					t.Error("it passes under another key")
				}
				v, err := verify(r, keys.SecretAccessKey)
				if err != nil {
					t.Fatal(err)
				}
				got, want := v.Sign(r, keys, context.Timestamp).Value, read(place+"-signature.txt")
				if got != want {
					t.Errorf("signed again, it has %s, and the suite %s", got, want)
				}
			})
		}
	}
}

// bySDK has the SDK sign a request.
func bySDK(t testing.TB, url, service string, presign bool, keys aws.Credentials, at time.Time) *Request {
	req, err := http.NewRequest("PUT", url, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header["X-Custom"] = []string{" a  b ", "c"}
	signer, payload := sdk.NewSigner(func(o *sdk.SignerOptions) { o.DisableURIPathEscaping = service == "s3" }), digest(nil)
	if presign && service == "s3" {
		payload = unsignedPayload
	}
	if presign {
		url, _, err = signer.PresignHTTP(t.Context(), keys, req, payload, service, "eu-west-1", at)
	} else {
		err = signer.SignHTTP(t.Context(), keys, req, payload, service, "eu-west-1", at)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, query, _ := strings.Cut(url, "?")
	return &Request{Method: "PUT", Host: req.Host, Path: req.URL.EscapedPath(), Query: query, Header: req.Header, BodyHash: digest(nil)}
}

func TestSignsAsTheSDKWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func() string {
		runes, out := []rune("ab +=&%~(ሴ*"), ""
		for range 1 + random.IntN(6) {
			out += string(runes[random.IntN(len(runes))])
		}
		return escape(out, "")
	}
	for i := range 400 {
		url := "https://example.test:9000/" + word() + "/" + word() + "?b=" + word() + "&a=" + word()
		service, presign := []string{"s3", "lambda"}[i%2], i%4 < 2
		r := bySDK(t, url, service, presign, guestKeys, then)
		v, err := verify(r, guestKeys.SecretAccessKey)
		if err != nil {
			t.Fatalf("%s for %s: %v", url, service, err)
		}
		v.Sign(r, realKeys, now)
		want := bySDK(t, url, service, presign, realKeys, now)
		if r.Header.Get("Authorization") != want.Header.Get("Authorization") ||
			pairs(r.Query).canonical() != pairs(want.Query).canonical() {
			t.Fatalf("got %+v\nwant %+v", r, want)
		}
	}
}

func TestRefuses(t *testing.T) {
	rewrite := func(old, next string) func(*Request) {
		return func(r *Request) {
			r.Header.Set("Authorization", strings.Replace(r.Header.Get("Authorization"), old, next, 1))
		}
	}
	for says, change := range map[string]func(*Request){
		"does not match":          func(r *Request) { r.Method = "DELETE" },
		"not match the":           func(r *Request) { r.Query += "&x" },
		"match the request":       func(r *Request) { r.BodyHash = digest([]byte("x")) },
		"not the one that was":    func(r *Request) { r.Header.Set(payloadField, digest([]byte("x"))) },
		"stream of events":        func(r *Request) { r.Header.Set(payloadField, "STREAMING-AWS4-HMAC-SHA256-EVENTS") },
		"two signatures":          func(r *Request) { r.Query = "X-Amz-Credential=K/1/r/s/aws4_request" },
		"cannot sign with SigV4A": rewrite(V4, V4A),
		"does not cover the Host": rewrite("host;", ""),
		"scope is malformed":      rewrite("/aws4_request", ""),
		"and the placeholder key": rewrite(V4, V2),
	} {
		r := bySDK(t, "https://example.test/", "sts", false, guestKeys, then)
		change(r)
		_, err := verify(r, guestKeys.SecretAccessKey)
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error that says %q, got %v", says, err)
		}
	}
}

type hasher struct{ hash.Hash }

func (hasher) Close() {}

// inChunks has MinIO's client sign a body chunk by chunk.
func inChunks(data []byte, trailer http.Header, keys aws.Credentials, at time.Time) (*Request, []byte) {
	req, _ := http.NewRequest("PUT", "https://example.test/b/k", bytes.NewReader(data))
	req.Trailer = trailer
	req = minio.StreamingSignV4(req, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, "us-east-1", int64(len(data)), at,
		hasher{sha256.New()})
	body, _ := io.ReadAll(req.Body)
	return &Request{Method: "PUT", Host: req.Host, Path: "/b/k", Header: req.Header}, body
}

func TestChunksAreChainedAnew(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789\r\n"), 17_000)
	for _, trailer := range []http.Header{nil, {"X-Amz-Checksum-Crc32c": {"sOO8/Q=="}}} {
		r, sent := inChunks(data, trailer, guestKeys, then)
		v, err := verify(r, guestKeys.SecretAccessKey)
		if err != nil {
			t.Fatal(err)
		}
		signed := v.Sign(r, realKeys, now)
		_, want := inChunks(data, trailer, realKeys, now)
		if got, err := io.ReadAll(signed.Body(t.Context(), iotest.HalfReader(bytes.NewReader(sent)))); err != nil ||
			!bytes.Equal(got, want) {
			t.Errorf("with the trailer %v: %v, and the body ends in %q", trailer, err, got[max(len(got)-300, 0):])
		}
		for name, broken := range map[string][]byte{
			"changed":   bytes.Replace(sent, []byte("0123"), []byte("EVIL"), 1),
			"cut short": sent[:len(sent)/2],
			"too large": bytes.Replace(sent, []byte("10000;"), []byte("fffffff;"), 1),
			"extended":  append(bytes.Clone(sent), "EVIL"...),
		} {
			if got, err := io.ReadAll(signed.Body(t.Context(), bytes.NewReader(broken))); !errors.Is(err, ErrChunk) ||
				bytes.Contains(got, []byte("EVIL")) {
				t.Errorf("a body that was %s gave %v", name, err)
			}
		}
	}
}

func TestLargeChunksShareTheirRoom(t *testing.T) {
	const size = 2 * smallChunk
	r, small := inChunks([]byte("data"), nil, guestKeys, then)
	v, err := verify(r, guestKeys.SecretAccessKey)
	if err != nil {
		t.Fatal(err)
	}
	var large []byte
	previous := v.Value
	for _, data := range [][]byte{make([]byte, size), make([]byte, size), nil} {
		previous = v.guest.sign(V4+"-PAYLOAD", previous, digest(nil), digest(data))
		large = fmt.Appendf(large, "%x%s%s\r\n%s\r\n", len(data), chunkSignature, previous, data)
	}
	signed := v.Sign(r, realKeys, now)
	defer func(was *semaphore.Weighted) { chunkMemory = was }(chunkMemory)
	synctest.Test(t, func(t *testing.T) {
		chunkMemory = semaphore.NewWeighted(size)
		send := func(body []byte) error {
			_, err := io.Copy(io.Discard, signed.Body(t.Context(), bytes.NewReader(body)))
			return err
		}
		first, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		if _, err := io.CopyN(io.Discard, signed.Body(first, bytes.NewReader(large)), 1); err != nil {
			t.Fatal(err)
		}
		second := make(chan error, 1)
		go func() { second <- send(large) }()
		synctest.Wait()
		if err := send(small); err != nil || len(second) > 0 {
			t.Errorf("with no room, a small chunk gives %v, and %d large bodies have ended", err, len(second))
		}
		giveUp()
		if err := <-second; err != nil {
			t.Errorf("the body that waited gives %v", err)
		}
		if err := send(large[:size/2]); !errors.Is(err, ErrChunk) || !chunkMemory.TryAcquire(size) {
			t.Errorf("a body that is cut short gives %v, or bodies that have ended still hold room", err)
		}
	})
}
