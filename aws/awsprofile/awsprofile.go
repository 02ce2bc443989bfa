// Package awsprofile gets AWS keys on the host as the AWS CLI would, and writes the settings that a guest gets.
package awsprofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
	"verbot/swap"
)

// A Profile is one of the user's, or the CLI's default chain. It is a swap.Source.
type Profile struct {
	// Name is empty for the default chain.
	Name   string
	Region string
	// Endpoints has the user's endpoint URLs, by the variable that names each.
	Endpoints map[string]string
	// Files are the shared config and credentials files.
	Files [2]string

	// Runner runs a credential_process, and Transport adjusts how STS and SSO are reached.
	Runner    *hostcmd.Runner
	Transport func(*http.Transport)
	// CheckFiles is called before the files are read again.
	CheckFiles func() error

	// effectiveName is Name, or else the profile that the environment selects.
	effectiveName string
	// source and tokenFile are those of the chain at the time when the profile was loaded.
	source    keySource
	tokenFile string
}

// Load reads a profile's settings, without using the network. With an error it still returns a profile, whose Read fails.
func Load(name string) (*Profile, error) {
	p := &Profile{Name: name, Files: sharedFilePaths(), effectiveName: cmp.Or(name, CurrentName())}
	s, c, err := p.readChain()
	p.Region = regionOf(s.profiles[p.effectiveName])
	p.Endpoints = s.endpoints(s.profiles[p.effectiveName])
	p.source = c.source
	p.tokenFile = c.settings.get("web_identity_token_file")
	return p, err
}

func regionOf(profile section) string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile.get("region"))
}

// readChain reads the shared files. Only a profile that has been named or selected has to be there.
func (p *Profile) readChain() (*sharedConfig, chain, error) {
	s, err := readShared(p.Files)
	if err != nil {
		return s, chain{}, err
	}
	if s.profiles[p.effectiveName] == nil && (p.Name != "" || p.effectiveName != "default") {
		return s, chain{}, fmt.Errorf("the profile %s is %w", p.effectiveName, swap.ErrAbsent)
	}
	// Without its endpoints, the profile would lead to AWS itself.
	name := s.profiles[p.effectiveName].get("services")
	if name != "" && s.services[name] == nil {
		return s, chain{}, fmt.Errorf("the profile %s names the section [services %s], which %s does not have",
			p.effectiveName, name, p.Files[0])
	}
	c, err := s.chainFor(p.effectiveName, p.Name != "")
	return s, c, cmp.Or(s.profiles[p.effectiveName].checkSingleLines("region", "endpoint_url"), err)
}

// MayPrompt reports whether getting keys runs a program, which may ask for a password.
func (p *Profile) MayPrompt() bool { return p.source == fromProcess }

// Read runs the credential chain afresh.
func (p *Profile) Read(ctx context.Context) (swap.Value, error) {
	if err := p.CheckFiles(); err != nil {
		return swap.Value{}, err
	}
	s, c, err := p.readChain()
	if err != nil {
		return swap.Value{}, err
	}
	keys := c.keys
	if c.source != fromKeys || c.roles != nil {
		keys, err = p.retrieve(ctx, s, c)
	}
	if err != nil {
		return swap.Value{}, err
	}
	v := swap.Value{
		KeyID: swap.NewSecret(keys.AccessKeyID), Secret: swap.NewSecret(keys.SecretAccessKey),
		SessionToken: swap.NewSecret(keys.SessionToken),
	}
	if keys.CanExpire {
		v.Expires = keys.Expires
	}
	return v, nil
}

func (p *Profile) retrieve(ctx context.Context, s *sharedConfig, c chain) (none aws.Credentials, err error) {
	providers, err := p.newProviderFactory(s)
	if err != nil {
		return none, err
	}
	provider, err := providers.provider(c)
	if err != nil {
		return none, err
	}
	keys, err := provider.Retrieve(ctx)
	if err != nil && c.source == fromMachine && containerURL() == "" { // the end of the chain
		return none, fmt.Errorf("no keys are in the environment or the profile: %w", swap.ErrAbsent)
	}
	if _, ran := errors.AsType[*processcreds.ProviderError](err); ran {
		return none, errors.New("its credential_process failed, or printed no keys") // the SDK's error quotes the output
	}
	return keys, err
}

func (p *Profile) Advice() string {
	command := cmp.Or(map[keySource]string{fromSSO: "aws sso login", fromLogin: "aws login"}[p.source], "aws sts get-caller-identity")
	if p.Name != "" {
		command += " --profile " + text.ShellQuote(p.Name)
	}
	return "on the host, run " + command
}

func (p *Profile) String() string { return "aws:" + p.Name }

// SecretFiles returns the files and folders that hold its secrets.
func (p *Profile) SecretFiles() []string {
	files := []string{
		p.Files[0], p.Files[1], filepath.Dir(config.DefaultSharedConfigFilename()), os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), p.tokenFile,
	}
	return slices.DeleteFunc(files, func(path string) bool { return !filepath.IsAbs(path) || path == os.DevNull })
}
