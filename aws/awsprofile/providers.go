package awsprofile

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/kballard/go-shellquote"

	"verbot/internal/host/hostcmd"
)

// providerFactory makes the SDK's provider for each step of a chain.
type providerFactory struct {
	config    aws.Config
	endpoints map[string]string
	host      *hostcmd.Runner
}

func (p *Profile) newProviderFactory(s *sharedConfig) (*providerFactory, error) {
	profile := s.profiles[p.effectiveName]
	client := awshttp.NewBuildableClient().WithTransportOptions(p.Transport)
	if path := cmp.Or(os.Getenv("AWS_CA_BUNDLE"), profile.get("ca_bundle")); path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("its CA bundle cannot be read: %w", err)
		}
		client = client.WithTransportOptions(func(t *http.Transport) {
			t.TLSClientConfig.RootCAs = cmp.Or(t.TLSClientConfig.RootCAs, x509.NewCertPool()).Clone()
			t.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle)
		})
	}
	var variants config.LoadOptions
	if isEnabled(profile, "use_fips_endpoint") {
		variants.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	if isEnabled(profile, "use_dualstack_endpoint") {
		variants.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	cfg := aws.Config{Region: cmp.Or(regionOf(profile), "us-east-1"), HTTPClient: client, ConfigSources: []any{variants}}
	return &providerFactory{cfg, s.endpoints(profile), p.Runner}, nil
}

// configFor returns the settings for the client of a service, which goes where the user's endpoint URLs say.
func (p *providerFactory) configFor(service string) aws.Config {
	cfg := p.config
	address := cmp.Or(p.endpoints[endpointVariable+"_"+service], p.endpoints[endpointVariable])
	if address != "" {
		cfg.BaseEndpoint = &address
	}
	return cfg
}

func (p *providerFactory) provider(c chain) (aws.CredentialsProvider, error) {
	provider, err := p.baseProvider(c)
	if err != nil {
		return nil, err
	}
	for _, role := range c.roles {
		cfg := p.configFor("STS")
		cfg.Credentials = provider
		provider = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role.get("role_arn"), func(o *stscreds.AssumeRoleOptions) {
			seconds, _ := strconv.Atoi(role.get("duration_seconds")) // the CLI, too, ignores what is no number
			o.RoleSessionName = role.get("role_session_name")
			o.Duration = cmp.Or(time.Duration(seconds)*time.Second, time.Hour)
			if id := role.get("external_id"); id != "" {
				o.ExternalID = &id
			}
		})
	}
	return provider, nil
}

func (p *providerFactory) baseProvider(c chain) (aws.CredentialsProvider, error) {
	s := c.settings
	switch {
	case c.source == fromKeys:
		return credentials.StaticCredentialsProvider{Value: c.keys}, nil
	case c.source == fromWebIdentity:
		token := stscreds.IdentityTokenFile(s.get("web_identity_token_file"))
		return stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(p.configFor("STS")), s.get("role_arn"), token,
			func(o *stscreds.WebIdentityRoleOptions) {
				o.RoleSessionName = s.get("role_session_name")
			}), nil
	case c.source == fromSSO:
		return p.ssoProvider(s)
	case c.source == fromLogin:
		cache, err := logincreds.StandardCachedTokenFilepath(s.get("login_session"), os.Getenv("AWS_LOGIN_CACHE_DIRECTORY"))
		return logincreds.New(signin.NewFromConfig(p.configFor("SIGNIN")), cache, func(o *logincreds.Options) {
			o.RestrictPermissions = true
		}), err
	case c.source == fromProcess:
		return p.processProvider(s["credential_process"].command())
	case c.source == fromContainer, c.source == fromMachine && containerURL() != "":
		return containerProvider()
	}
	return instanceProvider(c.settings), nil
}

func (p *providerFactory) ssoProvider(s section) (aws.CredentialsProvider, error) {
	portal := p.configFor("SSO")
	oidc := p.configFor("SSO_OIDC")
	portal.Region = s.get("sso_region")
	oidc.Region = s.get("sso_region")
	cache, err := ssocreds.StandardCachedTokenFilepath(cmp.Or(s.get("sso_session"), s.get("sso_start_url")))
	return ssocreds.New(sso.NewFromConfig(portal), s.get("sso_account_id"), s.get("sso_role_name"), s.get("sso_start_url"),
		func(o *ssocreds.Options) {
			o.CachedTokenFilepath = cache
			if s.get("sso_session") != "" { // only a session's token can be refreshed
				o.SSOTokenProvider = ssocreds.NewSSOTokenProvider(ssooidc.NewFromConfig(oidc), cache)
			}
		}), err
}

// command returns a credential_process, which may take several lines.
func (s *setting) command() string {
	return strings.TrimSpace(strings.Join(append([]string{s.value}, s.continuation...), " "))
}

// processProvider runs the command outside the project, and with the project on no PATH. The CLI splits it into words and uses
// no shell. A command that needs a shell gets one, as in AWS's SDKs for Go and JavaScript.
func (p *providerFactory) processProvider(command string) (aws.CredentialsProvider, error) {
	words, err := shellquote.Split(command)
	if err != nil || len(words) == 0 {
		return nil, errors.New("its credential_process has a quote that is not closed")
	}
	if !strings.Contains(words[0], "=") && !slices.ContainsFunc(words, isShellSyntax) {
		command = shellquote.Join(words...)
	}
	return processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		return p.host.Command(ctx, nil, "/bin/sh", "-c", command)
	}), func(o *processcreds.Options) { o.Timeout = 2 * time.Minute }), nil
}

func isShellSyntax(word string) bool {
	return slices.Contains([]string{"|", "||", "&&", "<", "#"}, word) || strings.HasPrefix(word, "2>") ||
		strings.HasPrefix(word, "~/") || strings.HasPrefix(word, "$")
}

func containerURL() string {
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return "http://169.254.170.2" + path
	}
	return os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
}

// containerHosts are those that AWS's tools ask for a container's keys without TLS, besides loopback addresses.
var containerHosts = []string{"localhost", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"}

func containerProvider() (aws.CredentialsProvider, error) {
	address, err := url.Parse(containerURL())
	if err != nil || address.Host == "" {
		return nil, errors.New("neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor AWS_CONTAINER_CREDENTIALS_FULL_URI holds a " +
			"valid address")
	}
	addr, _ := netip.ParseAddr(address.Hostname())
	if address.Scheme != "https" && !addr.IsLoopback() && !slices.Contains(containerHosts, address.Hostname()) {
		return nil, errors.New("AWS_CONTAINER_CREDENTIALS_FULL_URI is neither https, nor on loopback or at the container's agent")
	}
	return endpointcreds.New(address.String(), func(o *endpointcreds.Options) {
		o.AuthorizationToken = os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
			o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) {
				token, err := os.ReadFile(path)
				return strings.TrimSpace(string(token)), err
			})
		}
	}), nil
}

// instanceProvider returns the provider of an EC2 instance's role. Its client heeds AWS_EC2_METADATA_DISABLED by itself.
func instanceProvider(profile section) aws.CredentialsProvider {
	options := imds.Options{Endpoint: envOrSetting(profile, "ec2_metadata_service_endpoint")}
	if strings.EqualFold(envOrSetting(profile, "ec2_metadata_service_endpoint_mode"), "ipv6") {
		options.EndpointMode = imds.EndpointModeStateIPv6
	}
	if isEnabled(profile, "ec2_metadata_v1_disabled") {
		options.EnableFallback = aws.FalseTernary
	}
	return ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.New(options) })
}

// envOrSetting returns a setting, unless the variable of the same name overrides it.
func envOrSetting(profile section, name string) string {
	return cmp.Or(os.Getenv("AWS_"+strings.ToUpper(name)), profile.get(name))
}

func isEnabled(profile section, name string) bool {
	return strings.EqualFold(envOrSetting(profile, name), "true")
}
