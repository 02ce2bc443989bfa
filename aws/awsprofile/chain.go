package awsprofile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// A keySource is a way to get the first keys of a chain.
type keySource uint8

const (
	fromMachine keySource = iota // a container's or an instance's role
	fromContainer
	fromInstance
	fromKeys
	fromWebIdentity
	fromSSO
	fromLogin
	fromProcess
)

// A chain is how the AWS CLI would get a profile's keys. Building one does not use the network.
type chain struct {
	source   keySource
	settings section // the settings that the source reads
	keys     aws.Credentials
	// roles are the profiles whose roles are then assumed, in turn.
	roles []section
}

// singleLineSettings are the settings in which a continuation line can only be a mistake.
var singleLineSettings = []string{
	"aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region", "endpoint_url", "role_arn", "source_profile",
}

// chainFor follows the CLI's order. The environment comes first, unless the profile has been named.
func (s *sharedConfig) chainFor(profile string, named bool) (chain, error) {
	if !named {
		keys, err := environmentKeys()
		if err != nil || keys.HasKeys() {
			return chain{source: fromKeys, keys: keys}, err
		}
		file := os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")
		if file != "" && !assumesRole(s.profiles[profile]) {
			return chain{source: fromWebIdentity, settings: section{
				"web_identity_token_file": {value: file},
				"role_arn":                {value: cmp.Or(os.Getenv("AWS_ROLE_ARN"), s.profiles[profile].get("role_arn"))},
				"role_session_name": {
					value: cmp.Or(os.Getenv("AWS_ROLE_SESSION_NAME"), s.profiles[profile].get("role_session_name")),
				},
			}}, nil
		}
	}
	return s.followRoles(profile, nil)
}

func assumesRole(profile section) bool {
	return profile.get("role_arn") != "" && profile.get("web_identity_token_file") == ""
}

// followRoles returns a profile's chain. visited has the profiles that have led to it.
func (s *sharedConfig) followRoles(name string, visited []string) (chain, error) {
	profile := s.profiles[name]
	if err := profile.checkSingleLines(singleLineSettings...); err != nil {
		return chain{}, err
	}
	if !assumesRole(profile) || visited != nil && profile.get("aws_access_key_id") != "" {
		return s.baseChain(name)
	}
	var c chain
	var err error
	source := profile.get("source_profile")
	provider := profile.get("credential_source")
	switch {
	case slices.Contains(visited, name):
		err = fmt.Errorf("the source_profile of %s leads back to it", name)
	case profile.get("mfa_serial") != "":
		err = errors.New("the profile needs an MFA code, and verbot cannot ask for one; " +
			"use a credential_process or export the session's keys")
	case source != "" && provider != "":
		err = fmt.Errorf("the profile %s has both source_profile and credential_source; keep one", name)
	case provider != "":
		c, err = credentialSourceChain(provider)
	case source != "" && s.profiles[source] == nil:
		err = fmt.Errorf("its source_profile %s does not exist", source)
	case source != "":
		c, err = s.followRoles(source, append(visited, name))
	default:
		c, err = s.baseChain(name)
	}
	if err == nil && c.source == fromMachine {
		err = fmt.Errorf("the profile %s has a role_arn, and no source of keys to assume it with", name)
	}
	c.roles = append(c.roles, profile)
	return c, err
}

// baseChain returns the chain of a profile's own keys, leaving aside its role.
func (s *sharedConfig) baseChain(name string) (chain, error) {
	profile := s.profiles[name]
	switch {
	case profile.get("web_identity_token_file") != "":
		return chain{source: fromWebIdentity, settings: profile}, nil
	case profile.get("sso_account_id")+profile.get("sso_role_name") != "":
		return s.ssoChain(name)
	case s.inCredentials[name].get("aws_access_key_id") != "":
		return staticKeyChain(s.inCredentials[name])
	case profile.get("login_session") != "":
		return chain{source: fromLogin, settings: profile}, nil
	case profile["credential_process"] != nil && profile["credential_process"].command() != "":
		return chain{source: fromProcess, settings: profile}, nil
	case s.inConfig[name].get("aws_access_key_id") != "":
		return staticKeyChain(s.inConfig[name])
	}
	return chain{source: fromMachine, settings: profile}, nil
}

func (s *sharedConfig) ssoChain(name string) (chain, error) {
	c := chain{source: fromSSO, settings: section{}}
	profile := s.profiles[name]
	sessionName := profile.get("sso_session")
	session := s.ssoSessions[sessionName]
	if sessionName != "" && session == nil {
		return c, fmt.Errorf("the profile %s names the sso-session %s, which does not exist", name, sessionName)
	}
	c.settings["sso_session"] = &setting{value: sessionName}
	for _, key := range []string{"sso_start_url", "sso_region", "sso_account_id", "sso_role_name"} {
		c.settings[key] = cmp.Or(session[key], profile[key])
		if c.settings.get(key) == "" {
			return c, fmt.Errorf("the profile %s signs in with SSO, and has no %s", name, key)
		}
	}
	return c, nil
}

func staticKeyChain(s section) (chain, error) {
	keys := aws.Credentials{
		AccessKeyID: s.get("aws_access_key_id"), SecretAccessKey: s.get("aws_secret_access_key"),
		SessionToken: cmp.Or(s.get("aws_security_token"), s.get("aws_session_token")),
	}
	if id := s["aws_access_key_id"]; keys.SecretAccessKey == "" {
		return chain{}, fmt.Errorf("%s:%d: aws_access_key_id has no aws_secret_access_key beside it", id.path, id.line)
	}
	return chain{source: fromKeys, keys: keys}, nil
}

func environmentKeys() (aws.Credentials, error) {
	keys := aws.Credentials{
		AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken: cmp.Or(os.Getenv("AWS_SECURITY_TOKEN"), os.Getenv("AWS_SESSION_TOKEN")),
	}
	if keys.AccessKeyID != "" && keys.SecretAccessKey == "" {
		return keys, errors.New("AWS_ACCESS_KEY_ID is set, and AWS_SECRET_ACCESS_KEY is not")
	}
	return keys, nil
}

// credentialSourceChain returns the chain that a credential_source names.
func credentialSourceChain(name string) (chain, error) {
	switch strings.ToLower(name) {
	case "environment":
		keys, err := environmentKeys()
		if err == nil && !keys.HasKeys() {
			err = errors.New("its credential_source is Environment, and AWS_ACCESS_KEY_ID is not set")
		}
		return chain{source: fromKeys, keys: keys}, err
	case "ecscontainer":
		return chain{source: fromContainer}, nil
	case "ec2instancemetadata":
		return chain{source: fromInstance}, nil
	}
	return chain{}, fmt.Errorf("its credential_source is %q, and not Environment, EcsContainer or Ec2InstanceMetadata", name)
}
