// Package awsprofile gets AWS keys on the host, by the SDK's credential chain, and writes the settings that
// a guest gets.
package awsprofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"verbot/internal/hostcmd"
	"verbot/internal/swap"
	"verbot/internal/text"
)

// A Profile is one of the user's, or the SDK's default chain. It is a swap.Source.
type Profile struct {
	// Name is empty for the default chain.
	Name   string
	Region string
	// Endpoints has the user's endpoint URLs, by the variable that names each.
	Endpoints map[string]string
	// Files are the shared config and credentials files.
	Files [2]string

	// Host runs a credential_process, and Transport adjusts how STS and SSO are reached.
	Host      *hostcmd.Runner
	Transport func(*http.Transport)
	// Check is asked before the files are read again.
	Check func() error

	shared      config.SharedConfig
	stsEndpoint string
}

// Load reads a profile's settings, and contacts nobody. With an error, the profile is still a source, which fails.
func Load(name string) (*Profile, error) {
	env, _ := config.NewEnvConfig() // Read reports a variable that is not valid
	p := &Profile{Name: name, Endpoints: map[string]string{}}
	p.Files[0], _ = filepath.Abs(cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename()))
	p.Files[1], _ = filepath.Abs(cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()))
	var err error
	p.shared, err = p.readShared(context.Background(), env)
	p.Region = cmp.Or(env.Region, p.shared.Region)
	if p.shared.BaseEndpoint != "" {
		p.Endpoints[endpointVariable] = p.shared.BaseEndpoint
	}
	for service, values := range p.shared.Services.ServiceValues {
		if url := values["endpoint_url"]; url != "" {
			p.Endpoints[endpointVariable+"_"+strings.ToUpper(service)] = url
		}
	}
	for _, entry := range os.Environ() {
		if variable, url, _ := strings.Cut(entry, "="); strings.HasPrefix(variable, endpointVariable) && url != "" {
			p.Endpoints[variable] = url
		}
	}
	p.stsEndpoint = cmp.Or(p.Endpoints[endpointVariable+"_STS"], p.Endpoints[endpointVariable])
	return p, err
}

const endpointVariable = "AWS_ENDPOINT_URL"

// readShared reads the profile from the shared files. Only one that has been named has to be there.
func (p *Profile) readShared(ctx context.Context, env config.EnvConfig) (none config.SharedConfig, err error) {
	for _, path := range p.Files {
		if info, err := os.Stat(path); err == nil && path != os.DevNull && !info.Mode().IsRegular() {
			return none, fmt.Errorf("%s is not a regular file", path)
		}
		if start := Summary(path); strings.HasPrefix(start, "\ufeff[") || strings.HasPrefix(start, "\xff\xfe") {
			return none, fmt.Errorf("%s starts with a byte order mark, which AWS's own tools cannot read either; save it as plain UTF-8", path)
		}
	}
	name := cmp.Or(p.Name, env.SharedConfigProfile)
	shared, err := config.LoadSharedConfigProfile(ctx, cmp.Or(name, "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = p.Files[:1], p.Files[1:]
	})
	switch missing, is := errors.AsType[config.SharedConfigProfileNotExistError](err); {
	case !is:
		return shared, err
	case missing.Profile != cmp.Or(name, "default"):
		return none, fmt.Errorf("its source_profile %s does not exist", missing.Profile)
	case name != "":
		return none, fmt.Errorf("the profile %s is %w", name, swap.ErrAbsent)
	}
	return none, nil
}

// atEndpoint returns an STS client that goes where the user's settings say. The SDK makes those of its credential
// chain before it has read that setting, and they would call AWS itself.
func (p *Profile) atEndpoint(client *sts.Client) *sts.Client {
	if p.stsEndpoint == "" {
		return client
	}
	return sts.New(client.Options(), func(o *sts.Options) { o.BaseEndpoint = &p.stsEndpoint })
}

// MayPrompt reports whether getting keys runs a program, which may ask for a password.
func (p *Profile) MayPrompt() bool { return processOf(&p.shared) != "" }

// Read runs the credential chain afresh.
func (p *Profile) Read(ctx context.Context) (swap.Value, error) {
	if err := p.Check(); err != nil {
		return swap.Value{}, err
	}
	env, err := config.NewEnvConfig()
	if err != nil {
		return swap.Value{}, err
	}
	shared, err := p.readShared(ctx, env)
	if err != nil {
		return swap.Value{}, err
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(p.Name), config.WithSharedConfigFiles(p.Files[:1]), config.WithSharedCredentialsFiles(p.Files[1:]),
		config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = p.atEndpoint(client)
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = p.atEndpoint(client)
			}
		}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(p.Transport)))
	if _, needsCode := errors.AsType[config.AssumeRoleTokenProviderNotSetError](err); needsCode {
		return swap.Value{}, errors.New("the profile needs an MFA code, and verbot cannot ask for one; use a credential_process or export the session's keys")
	} else if err != nil {
		return swap.Value{}, err
	}
	// The SDK lets the environment come first unless a profile is named.
	if processOf(&shared) != "" && (p.Name != "" || !env.Credentials.HasKeys() && env.WebIdentityTokenFilePath == "") {
		cfg.Credentials = p.fromProcess(cfg, &shared)
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil && strings.Contains(err.Error(), "no EC2 IMDS role found") { // the end of the chain
		return swap.Value{}, fmt.Errorf("no keys are in the environment or the profile: %w", swap.ErrAbsent)
	} else if _, ran := errors.AsType[*processcreds.ProviderError](err); ran {
		return swap.Value{}, errors.New("its credential_process failed, or printed no keys") // the SDK's error quotes the output
	} else if err != nil {
		return swap.Value{}, err
	}
	v := swap.Value{KeyID: swap.NewSecret(keys.AccessKeyID), Secret: swap.NewSecret(keys.SecretAccessKey), SessionToken: swap.NewSecret(keys.SessionToken)}
	if keys.CanExpire {
		v.Expires = keys.Expires
	}
	return v, nil
}

// processOf returns the credential_process at the start of a profile's chain, if it starts with one.
func processOf(s *config.SharedConfig) string {
	switch {
	case s.Source != nil:
		return processOf(s.Source)
	case s.Credentials.HasKeys(), s.CredentialSource != "", s.WebIdentityTokenFile != "", s.SSOSessionName+s.SSOStartURL != "":
		return ""
	}
	return s.CredentialProcess
}

// fromProcess builds the SDK's chain again, since the SDK would start the process in the project, with the user's whole PATH.
func (p *Profile) fromProcess(cfg aws.Config, s *config.SharedConfig) aws.CredentialsProvider {
	if s.Source != nil {
		cfg.Credentials = p.fromProcess(cfg, s.Source)
	} else {
		cfg.Credentials = processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
			return p.Host.Command(ctx, nil, "/bin/sh", "-c", s.CredentialProcess)
		}), func(o *processcreds.Options) { o.Timeout = 2 * time.Minute })
	}
	if s.RoleARN == "" {
		return cfg.Credentials
	}
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), s.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		if o.RoleSessionName = s.RoleSessionName; s.ExternalID != "" {
			o.ExternalID = &s.ExternalID
		}
		o.Duration = aws.ToDuration(s.RoleDurationSeconds)
	})
}

func (p *Profile) Advice() string {
	command := "aws sts get-caller-identity"
	for s := &p.shared; s != nil; s = s.Source {
		if s.SSOSessionName+s.SSOStartURL != "" {
			command = "aws sso login"
		}
	}
	if p.Name != "" {
		command += " --profile " + text.ShellQuote(p.Name)
	}
	return "on the host, run " + command
}

func (p *Profile) String() string { return "aws:" + p.Name }

// SecretFiles returns the files and folders that hold its secrets.
func (p *Profile) SecretFiles() []string {
	files := []string{p.Files[0], p.Files[1], filepath.Dir(config.DefaultSharedConfigFilename()), os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")}
	for s := &p.shared; s != nil; s = s.Source {
		files = append(files, s.WebIdentityTokenFile)
	}
	return slices.DeleteFunc(files, func(path string) bool { return !filepath.IsAbs(path) || path == os.DevNull })
}

// Summary returns a shared file's text without its keys.
func Summary(path string) string {
	var kept strings.Builder
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		data, _ := os.ReadFile(path) // the SDK reports a file that cannot be read
		for line := range strings.Lines(string(data)) {
			name, _, _ := strings.Cut(strings.ToLower(line), "=")
			if !strings.HasPrefix(strings.Trim(name, " \t#;"), "aws_") {
				kept.WriteString(strings.TrimRight(line, "\r\n") + "\n")
			}
		}
	}
	return kept.String()
}
