package proxy

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/testutil/testreq"
)

func TestADenyFindsWhatAnAWSRequestNames(t *testing.T) {
	const (
		payroll = "deny aws * on */payroll/**\nallow aws *\n"
		servers = "credential c aws hosts=minio.example.test,*.minio.example.test\n"
		inEU    = "deny aws * on eu-west-1/payroll/**\nallow aws *\n"
		glue    = "POST glue.us-east-1.amazonaws.com/ | X-Amz-Target: AWSGlue.CreateCrawler | <"
	)
	t.Setenv("AWS_ACCESS_KEY_ID", realKeys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", realKeys.SecretAccessKey)
	for rules, requests := range map[string]map[string]firewall.Verdict{
		payroll: {
			"GET payroll.minio.example.test/":                                               firewall.Deny,
			"GET payroll.minio.example.test/a":                                              firewall.Deny,
			"DELETE payroll.nyc3.example.test/a/b":                                          firewall.Deny,
			"DELETE payroll.minio.example.test/a?lifecycle":                                 firewall.Deny,
			"GET minio.example.test/payroll/a":                                              firewall.Deny,
			"GET minio.example.test/lab/a":                                                  firewall.Allow,
			"GET lab.minio.example.test/a/payroll/":                                         firewall.Allow,
			glue + `{"Name":"c","Targets":{"S3Targets":[{"Path":"s3://payroll/2026"}]}}`:    firewall.Deny,
			glue + `{"Name":"c","A":{"B":{"C":{"D":["arn:aws:sqs:us-east-1:1:payroll"]}}}}`: firewall.Deny,
			glue + `{"Name":"c","Targets":{"S3Targets":[{"Path":"s3://lab/2026"}]}}`:        firewall.Allow,
		},
		"deny aws * s3:GetObject on */payroll/**\nallow aws *\n": {
			"GET payroll.minio.example.test/a":           firewall.Deny,
			"GET minio.example.test/payroll?list-type=2": firewall.Allow,
		},
		"allow aws minio.example.test on */lab/**\n" + servers: {
			"GET lab.minio.example.test/a?versionId=1": firewall.Allow,
			"GET minio.example.test/lab/a":             firewall.Allow,
			"PUT payroll.minio.example.test/lab/a":     firewall.Deny,
		},
		inEU: {
			"GET payroll.s3.amazonaws.com/a?AWSAccessKeyId=K&Expires=1&Signature=x": firewall.Deny,
			"GET payroll.s3.us-east-1.amazonaws.com/a":                              firewall.Allow,
			glue + `{"Name":"c","Role":"arn:aws:sqs:eu-west-1:1:payroll"}`:          firewall.Deny,
		},
	} {
		policy := newLab(t, rules, nil).proxy.current.Load()
		for text, want := range requests {
			if j := policy.Decide(testreq.Parse(text)); j.Verdict != want {
				t.Errorf("%s%s: got %v for %v", rules, text, j.Verdict, j.Actions)
			}
		}
	}
}

func TestAThirdPartysKeysSendNothingToTheirAccount(t *testing.T) {
	l, _ := awsLab(t, "block-destructive", nil)
	signedFor := func(service string) string {
		return "X-Amz-Credential=AKIASOMEONEELSE23456/20260101/us-east-1/" + service + "/aws4_request&X-Amz-Signature=0"
	}
	for _, got := range []result{
		l.do("PUT", s3URL+"/theirs/k?"+signedFor("s3"), strings.NewReader("data")),
		l.do("POST", "https://sts.example.test/model/m/invoke?"+signedFor("bedrock"), strings.NewReader("{}")),
		l.do("GET", "https://sts.example.test/?Action=GetSessionToken&"+signedFor("sts"), nil),
		l.do("POST", "https://sts.example.test/",
			strings.NewReader("Action=DecodeAuthorizationMessage&AWSAccessKeyId=AKIASOMEONEELSE23456"),
			"Content-Type: application/x-www-form-urlencoded"),
	} {
		l.wantRefused(got, byCredential, "presigned with a third party")
	}
}

// Version 2 does not sign the host, so whoever receives such a signature could use it at S3.
func TestAVersion2SignatureIsMadeOnlyForS3(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", realKeys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", realKeys.SecretAccessKey)
	l := newLab(t, "allow web api.example.test\nallow aws s3.example.test\ncredential cloud aws hosts=*.example.test\n", nil)
	id, secret := l.proxy.current.Load().Credentials.Placeholder("cloud")
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte("GET\n\n\n4070908800\n/lab/k"))
	target := "/lab/k?Expires=4070908800&AWSAccessKeyId=" + id + "&Signature=" +
		url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))

	l.wantRefused(l.do("GET", "https://api.example.test"+target, nil), byCredential, "only for S3")
	if got := l.do("GET", s3URL+target, nil); got.status != http.StatusOK {
		t.Errorf("S3 gave %+v", got)
	}
}
