package audit

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"verbot/internal/awsprofile"
	"verbot/internal/protocols"
)

func (s *survey) aws(ctx context.Context) error {
	s.note("AWS does not tell a caller what it is granted, so only what the trace shows is listed")
	profile, _ := s.credential.Source.(*awsprofile.Profile)
	region := cmp.Or(profile.Region, "us-east-1")
	standard, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{Region: &region})
	if err != nil {
		return err
	}
	address, err := url.Parse(cmp.Or(profile.Endpoints["AWS_ENDPOINT_URL_STS"], profile.Endpoints["AWS_ENDPOINT_URL"], standard.URI.String()))
	if err != nil {
		return err
	}
	to, err := protocols.EndpointOf(address)
	if err != nil {
		return err
	} else if !s.credential.IsFor(to) {
		s.note("%s is not among its hosts, so its account is not known", to)
		return nil
	} else if !s.reaches(to) {
		return nil
	}
	id, key := s.secrets.Placeholder(s.credential.Name)
	caller, err := sts.New(sts.Options{
		Region: region, BaseEndpoint: new(address.String()), HTTPClient: s.http, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(id, key, ""),
	}).GetCallerIdentity(ctx, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", to, err)
	}
	s.account("AWS", to, sdk.ToString(caller.Arn), "account "+sdk.ToString(caller.Account))
	return nil
}
