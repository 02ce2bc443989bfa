package aws

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"verbot/aws/awsauth"
	"verbot/aws/awsprofile"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// credential is the kind of credential that is one of the user's profiles, or the default chain.
var credential = spec.CredentialKind{
	Name:         "aws",
	Kind:         awsauth.Kind,
	Options:      []string{"profile", "hosts", "ttl", "ask", "optional", "lazy"},
	Parse:        parseCredential,
	NeedsDecoder: true,
}

func isAWSCredential(c *swap.Credential) bool { return c.Kind == awsauth.Kind }

func parseCredential(cfg *spec.Config, s spec.Statement, c *swap.Credential) error {
	if c.Hosts == nil {
		for _, domain := range Domains() {
			host, _ := swap.ParseHost("*." + domain) // they are valid
			c.Hosts = append(c.Hosts, host)
		}
	}
	profile, err := awsprofile.Load(s.Option("profile"))
	if err != nil && (!c.Optional || !errors.Is(err, swap.ErrAbsent)) {
		s.Warn(fmt.Errorf("credential %s will not work: %w", c.Name, err))
	}
	profile.Runner = cfg.Host
	profile.Transport = cfg.AdjustTransport
	profile.CheckFiles = pinFiles(s, profile.Files[:])
	c.Source = profile
	c.Lazy = c.Lazy || profile.MayPrompt()
	cfg.SecretFiles = append(cfg.SecretFiles, profile.SecretFiles()...)
	cfg.OwnRequests = true // to STS and SSO
	dropForeignEndpoints(s, c, profile.Endpoints)
	return nil
}

// pinFiles pins those of a profile's files that a guest could write. It returns a check that they are still the same.
func pinFiles(s spec.Statement, paths []string) func() error {
	pinned := map[string]string{}
	for _, path := range paths {
		summary := awsprofile.TextWithoutKeys(path)
		if s.PinFile(path, summary) {
			pinned[path] = summary
		}
	}
	return func() error {
		for path, summary := range pinned {
			if awsprofile.TextWithoutKeys(path) != summary {
				return fmt.Errorf("%s has changed, and a guest could have changed it; start verbot again", path)
			}
		}
		return nil
	}
}

// dropForeignEndpoints removes the endpoints that the credential is not for, so that the guest does not send its placeholders
// there.
func dropForeignEndpoints(s spec.Statement, c *swap.Credential, endpoints map[string]string) {
	for _, variable := range slices.Sorted(maps.Keys(endpoints)) {
		to, valid := protocols.EndpointOfURL(endpoints[variable])
		if valid && c.IsFor(to) {
			continue
		}
		delete(endpoints, variable)
		if valid && s.Option("hosts") == "" {
			s.Warn(fmt.Errorf("your AWS settings name the endpoint %s, which credential %s is not for; add hosts=%[1]s", to, c.Name))
		}
	}
}

// clientSettings returns a credentials file with a profile and placeholder keys for each credential.
func clientSettings(client *spec.Client) []spec.ClientSetting {
	var profiles []awsprofile.GuestProfile
	for _, c := range client.Credentials {
		keyID, secretKey := client.Placeholders.Placeholder(c.Name)
		if profile, ok := c.Source.(*awsprofile.Profile); ok && keyID != "" {
			profiles = append(profiles, awsprofile.GuestProfile{Profile: profile, Credential: c.Name, KeyID: keyID, SecretKey: secretKey})
		}
	}
	if profiles == nil {
		return nil
	}
	setting := spec.ClientSetting{
		Path: ".aws/credentials", Suffix: ".aws", Variable: "AWS_SHARED_CREDENTIALS_FILE",
		Unset: []string{"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"},
	}
	setting.Env, setting.Content = awsprofile.GuestConfig(profiles)
	if setting.Env == nil {
		setting.Unset = append(setting.Unset, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	}
	return []spec.ClientSetting{setting}
}
