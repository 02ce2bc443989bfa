// Package awssurvey asks AWS whose keys a credential has, and whether they work.
package awssurvey

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"verbot/aws/awsauth"
	"verbot/aws/awsprofile"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
)

type surveyor struct{ *survey.Survey }

// Auditor returns that of AWS keys, or nil for another credential.
func Auditor(_ *spec.Config, s *survey.Survey) *survey.Auditor {
	if s.Credential.Kind != awsauth.Kind {
		return nil
	}
	return &survey.Auditor{Audit: surveyor{s}.audit, Try: surveyor{s}.try}
}

func (s surveyor) audit(ctx context.Context) error {
	s.Note("AWS does not tell a caller what it is granted, so only what the trace shows is listed")
	profile, _ := s.Credential.Source.(*awsprofile.Profile)
	region := cmp.Or(profile.Region, "us-east-1")
	address, err := stsEndpoint(ctx, profile, region)
	if err != nil {
		return err
	}
	to, err := protocols.EndpointOf(address)
	if err != nil {
		return err
	} else if !s.Credential.IsFor(to) {
		s.Note("%s is not among its hosts, so its account is not known", to)
		return nil
	} else if !s.Reaches(to) {
		return nil
	}
	id, key := s.Secrets.Placeholder(s.Credential.Name)
	caller, err := sts.New(sts.Options{
		Region: region, BaseEndpoint: new(address.String()), HTTPClient: s.HTTP, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(id, key, ""),
	}).GetCallerIdentity(ctx, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", to, err)
	}
	s.AddAccount("AWS", to, sdk.ToString(caller.Arn), "account "+sdk.ToString(caller.Account))
	return nil
}

func stsEndpoint(ctx context.Context, profile *awsprofile.Profile, region string) (*url.URL, error) {
	standard, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{Region: &region})
	if err != nil {
		return nil, err
	}
	return url.Parse(cmp.Or(profile.Endpoints["AWS_ENDPOINT_URL_STS"], profile.Endpoints["AWS_ENDPOINT_URL"], standard.URI.String()))
}

// rejectionCodes are the error codes with which STS and S3 reject keys. Any other says nothing against them.
var rejectionCodes = []string{"InvalidClientTokenId", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}

// try asks STS who the caller is. A server of one's own, such as MinIO, may not know that call, and is asked for its buckets.
func (s surveyor) try(ctx context.Context) survey.Trial {
	profile, _ := s.Credential.Source.(*awsprofile.Profile)
	region := cmp.Or(profile.Region, "us-east-1")
	service := "sts"
	address, err := stsEndpoint(ctx, profile, region)
	own := cmp.Or(profile.Endpoints["AWS_ENDPOINT_URL_S3"], profile.Endpoints["AWS_ENDPOINT_URL"])
	if own != "" {
		service = "s3"
		address, err = url.Parse(own)
	}
	if err != nil {
		return survey.Trial{Outcome: survey.Unreachable, Detail: err.Error()}
	}
	to, err := protocols.EndpointOf(address)
	if err != nil || !s.Credential.IsFor(to) || !s.Reaches(to) {
		return s.Skipped()
	}
	address.Path = "/"
	if service == "sts" {
		address.RawQuery = "Action=GetCallerIdentity&Version=2011-06-15"
	}
	noBody := fmt.Sprintf("%x", sha256.Sum256(nil))
	req := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"X-Amz-Content-Sha256": {noBody}}}
	id, key := s.Secrets.Placeholder(s.Credential.Name)
	keys := sdk.Credentials{AccessKeyID: id, SecretAccessKey: key}
	if err := v4.NewSigner().SignHTTP(ctx, keys, req, noBody, service, region, time.Now()); err != nil {
		return survey.Trial{Outcome: survey.Unreachable, Detail: err.Error()}
	}
	body, _, err := s.Send(ctx, address.String(), req.Header, nil)
	for _, code := range rejectionCodes {
		if err != nil && bytes.Contains(body, []byte(code)) {
			return survey.Trial{Outcome: survey.Rejected, Detail: fmt.Sprintf("%s answers %s", to, code)}
		}
	}
	return survey.TrialOf(to.String(), err)
}
