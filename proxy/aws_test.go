package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

var realKeys = aws.Credentials{
	AccessKeyID: "ASIAREALREALREAL2345", SecretAccessKey: "real/Secret+Key0f1e2d3c4b5a69788796a5b4c",
	SessionToken: "FwoG/real+session/token0123456789abcdef==",
}

const s3URL = "https://s3.example.test"

// awsLab is a lab whose host has realKeys in its shared credentials file. It returns the guest's keys too.
func awsLab(t *testing.T, list string, origin http.HandlerFunc) (*lab, aws.Credentials) {
	dir := &lab{t: t, dir: t.TempDir()}
	saveKeys(dir, realKeys)
	for name, value := range map[string]string{
		"AWS_CONFIG_FILE": dir.dir + "/config", "AWS_SHARED_CREDENTIALS_FILE": dir.dir + "/keys", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	l := newLab(t, "allow aws example.test "+list+"\ncredential cloud aws profile=p hosts=s3.example.test,sts.example.test\n", origin)
	l.dir = dir.dir
	id, secret := l.proxy.current.Load().Credentials.Placeholder("cloud")
	return l, aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}
}

func saveKeys(l *lab, keys aws.Credentials) {
	l.write("keys", fmt.Sprintf("[p]\naws_access_key_id=%s\naws_secret_access_key=%s\naws_session_token=%s\n",
		keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken))
}

var s3Signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })

func hashOf(body []byte) string { sum := sha256.Sum256(body); return hex.EncodeToString(sum[:]) }

func (l *lab) signed(keys aws.Credentials, service, method, url string, body []byte, headers ...string) *http.Request {
	req := l.request(method, url, bytes.NewReader(body), headers...)
	err := s3Signer.SignHTTP(l.t.Context(), keys, req, hashOf(body), service, "us-east-1", time.Now())
	if err != nil {
		l.t.Fatal(err)
	}
	return req
}

func (l *lab) presigned(keys aws.Credentials, url string, at time.Time) string {
	signed, _, err := s3Signer.PresignHTTP(l.t.Context(), keys, l.request("GET", url+"?X-Amz-Expires=60", nil), "UNSIGNED-PAYLOAD", "s3",
		"us-east-1", at)
	if err != nil {
		l.t.Fatal(err)
	}
	return signed
}

// isSignedBy has the SDK sign what a server has received, and compares.
func isSignedBy(keys aws.Credentials, r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	again, query := &http.Request{
		Method: r.Method, Host: r.Host, URL: new(*r.URL), Header: http.Header{}, ContentLength: r.ContentLength,
	}, r.URL.Query()
	at, _ := time.Parse("20060102T150405Z", cmp.Or(r.Header.Get("X-Amz-Date"), query.Get("X-Amz-Date")))
	if query.Has("X-Amz-Signature") {
		again.URL.RawQuery = "X-Amz-Expires=" + query.Get("X-Amz-Expires")
		signed, _, _ := s3Signer.PresignHTTP(r.Context(), keys, again, "UNSIGNED-PAYLOAD", "s3", "us-east-1", at)
		return must(url.Parse(signed)).Query().Encode() == query.Encode()
	}
	fields := regexp.MustCompile(`/(\w+)/aws4_request, SignedHeaders=(.*),`).FindStringSubmatch(r.Header.Get("Authorization"))
	if fields == nil {
		return false
	}
	for name := range strings.SplitSeq(fields[2], ";") {
		if values := r.Header.Values(name); values != nil {
			again.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	s3Signer.SignHTTP(r.Context(), keys, again, hashOf(body), fields[1], "us-east-1", at)
	return again.Header.Get("Authorization") == r.Header.Get("Authorization")
}

// verifying answers with the path that it has been asked for, if the request is signed with some keys.
func verifying(keys *aws.Credentials) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !isSignedBy(*keys, r) {
			http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
			return
		}
		io.WriteString(w, r.URL.Path)
	}
}

func TestS3KeysAreSignedAsTheyAre(t *testing.T) {
	l, guest := awsLab(t, "read-only", verifying(&realKeys))
	for escaped, key := range map[string]string{
		"May%20report%20%282%29.csv": "May report (2).csv", "a%2Bb%3Dc": "a+b=c", "x%252Fy": "x%2Fy", "a//b": "a//b", "a/../b": "a/../b",
	} {
		url := s3URL + "/lab/" + escaped
		for _, got := range []result{
			resultOf(l.client.Do(l.signed(guest, "s3", "GET", url, nil))), l.do("GET", l.presigned(guest, url, time.Now()), nil),
		} {
			if got.body != "/lab/"+key {
				t.Errorf("%s: got %+v", key, got)
			}
		}
	}
}

func TestALongBodyIsStoredToBeSigned(t *testing.T) {
	l, guest := awsLab(t, "block-destructive", verifying(&realKeys))
	got := resultOf(l.client.Do(l.signed(guest, "s3", "PUT", s3URL+"/lab/k", bytes.Repeat([]byte("data"), maxHead))))
	if got.status != http.StatusOK {
		t.Errorf("got %+v", got)
	}
}

func TestAThirdPartysURLPassesUntouched(t *testing.T) {
	l, _ := awsLab(t, "read-only", nil)
	url := l.presigned(aws.Credentials{AccessKeyID: "AKIASOMEONEELSE23456", SecretAccessKey: "theirs", SessionToken: "t/+="},
		s3URL+"/theirs/k", time.Now()) + "&z=%7e&a=b+c"
	l.do("GET", url, nil)
	l.wantSeen("GET " + strings.TrimPrefix(url, "https://"))
}

func TestSignaturesThatAreRefused(t *testing.T) {
	l, guest := awsLab(t, "block-destructive", nil)
	changed := l.signed(guest, "s3", "PUT", s3URL+"/lab/k", []byte("signed"))
	changed.Body, changed.GetBody = io.NopCloser(strings.NewReader("forged")), nil
	asymmetric := "Authorization: AWS4-ECDSA-P256-SHA256 Credential=" + guest.AccessKeyID +
		"/20260101/s3/aws4_request, SignedHeaders=host, Signature=00"
	for says, req := range map[string]*http.Request{
		"does not match":          changed,
		"cannot sign with SigV4A": l.request("GET", s3URL+"/lab/k", nil, asymmetric),
		"has expired":             l.request("GET", l.presigned(guest, s3URL+"/lab/k", time.Now().Add(-time.Hour)), nil),
		"takes only credential cloud": l.signed(aws.Credentials{AccessKeyID: "AKIASOMEONEELSE23456", SecretAccessKey: "x"}, "s3", "PUT",
			s3URL+"/lab/k", nil),
		"over TLS only": l.signed(guest, "s3", "GET", "http://s3.example.test/lab/k", nil),
	} {
		l.wantRefused(resultOf(l.client.Do(req)), byCredential, says)
	}
	l.wantRefused(resultOf(l.client.Do(l.signed(guest, "s3", "GET", "https://other.example.test/lab/k", nil))), byTripwire,
		"credential cloud")
}

func TestNothingReallySignedComesBack(t *testing.T) {
	signature := make(chan string, 2)
	l, guest := awsLab(t, "read-only", func(w http.ResponseWriter, r *http.Request) {
		said := r.URL.RawQuery + r.Header.Get("Authorization")
		signature <- said[len(said)-64:]
		w.Header().Set("Location", r.RequestURI)
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<CanonicalRequestBytes>% x</CanonicalRequestBytes>", realKeys.SessionToken)
		fmt.Fprintln(w, r.RequestURI, r.URL.Query(), r.Header)
	})
	for _, req := range []*http.Request{
		l.signed(guest, "s3", "GET", s3URL+"/lab/k", nil), l.request("GET", l.presigned(guest, s3URL+"/lab/k", time.Now()), nil),
	} {
		got := resultOf(l.client.Transport.RoundTrip(req))
		shown := fmt.Sprint(got.header, got.body, snapshot(l, &l.records))
		for _, secret := range []string{
			<-signature, realKeys.AccessKeyID, realKeys.SessionToken, url.QueryEscape(realKeys.SessionToken),
			fmt.Sprintf("% x", realKeys.SessionToken),
		} {
			if strings.Contains(shown, secret) || !strings.Contains(got.body, guest.AccessKeyID) {
				t.Errorf("%s is in %s", secret, shown)
			}
		}
	}
}

func TestKeysAreReadAgainWhenAWSNoLongerKnowsThem(t *testing.T) {
	next := aws.Credentials{AccessKeyID: "ASIANEXTNEXTNEXT2345", SecretAccessKey: "the-next-secret-key", SessionToken: "the-next-token"}
	l, guest := awsLab(t, "read-only", verifying(&next))
	saveKeys(l, next)
	got := resultOf(l.client.Do(l.signed(guest, "s3", "GET", s3URL+"/lab/k", nil)))
	if got.status != http.StatusOK {
		t.Errorf("got %+v", got)
	}
}

func TestKeysFromSTSBecomePlaceholders(t *testing.T) {
	issued := aws.Credentials{AccessKeyID: "ASIAISSUEDISSUED2345", SecretAccessKey: "issued/secret+key", SessionToken: "issued/token+=="}
	answers := map[string]string{
		"xml": "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIAISSUEDISSUED2345</AccessKeyId><SecretAccessKey>\n" +
			" issued/secret&#x2B;key\n" +
			"</SecretAccessKey><SessionToken>issued/token+==</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>",
		"json": `{"Credentials":{"AccessKeyId":"ASIAISSUEDISSUED2345","SecretAccessKey":"issued\/secret+key",` +
			`"SessionToken":"issued/token+\u003d="}}`,
		"other": "key: issued/secret+key",
	}
	l, guest := awsLab(t, "read-only", func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "s3.example.test" {
			verifying(&issued)(w, r)
		} else {
			io.WriteString(w, answers[r.FormValue("RoleSessionName")])
		}
	})
	client := sts.NewFromConfig(must(config.LoadDefaultConfig(t.Context(), config.WithRegion("us-east-1"))), func(o *sts.Options) {
		o.HTTPClient, o.BaseEndpoint, o.Credentials = l.client, new("https://sts.example.test"),
			aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return guest, nil })
	})
	role := must(client.AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: new("arn:aws:iam::123456789012:role/x"), RoleSessionName: new("xml"),
	})).Credentials
	session := aws.Credentials{AccessKeyID: *role.AccessKeyId, SecretAccessKey: *role.SecretAccessKey, SessionToken: *role.SessionToken}
	got := resultOf(l.client.Do(l.signed(session, "s3", "GET", s3URL+"/lab/k", nil)))
	if got.status != http.StatusOK || strings.Contains(strings.ToLower(fmt.Sprint(session)), "issued") {
		t.Errorf("with %v, got %+v", session, got)
	}
	for name, status := range map[string]int{"json": http.StatusOK, "other": http.StatusBadGateway} {
		got := l.do("POST", "https://sts.example.test/", strings.NewReader("Action=AssumeRole&RoleSessionName="+name),
			"Content-Type: application/x-www-form-urlencoded")
		if got.status != status || strings.Contains(strings.ToLower(got.body), "issued") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if got := l.do("GET", "https://other.example.test/lab/"+session.SecretAccessKey, nil); got.header.Get(ruleHeader) != byTripwire {
		t.Errorf("a session's key went astray: %+v", got)
	}

	// The SDK takes a refusal for AWS's own, and does not try again.
	before := len(snapshot(l, &l.records))
	_, err := client.GetWebIdentityToken(t.Context(),
		&sts.GetWebIdentityTokenInput{Audience: []string{"a"}, SigningAlgorithm: new("RS256")})
	tries := len(snapshot(l, &l.records)) - before
	if !strings.Contains(fmt.Sprint(err), "AccessDenied: verbot: refused aws sts:GetWebIdentityToken") || tries != 1 {
		t.Errorf("after %d tries: %v", tries, err)
	}
}
