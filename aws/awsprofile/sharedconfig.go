package awsprofile

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// sharedConfig is the content of the config file and the credentials file, as the AWS CLI combines them.
type sharedConfig struct {
	// profiles have the settings of both files. Those of the credentials file win.
	profiles map[string]section
	// inConfig and inCredentials have each file's own, since a pair of keys is never taken from both.
	inConfig, inCredentials map[string]section
	ssoSessions, services   map[string]section
}

// sharedFilePath returns the path in a variable, in which the CLI expands variables and "~", or else the file in ~/.aws.
func sharedFilePath(variable, name string) string {
	path := os.Expand(cmp.Or(os.Getenv(variable), "~/.aws/"+name), func(name string) string {
		if value, set := os.LookupEnv(name); set {
			return value
		}
		return "$" + name
	})
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		dir, _ := os.UserHomeDir() // without one, the file is not found
		path = dir + "/" + rest
	}
	path, _ = filepath.Abs(path) // if this fails, so does reading it
	return path
}

func readShared(paths [2]string) (*sharedConfig, error) {
	config, configErr := readINI(paths[0])
	credentials, credentialsErr := readINI(paths[1])
	s := &sharedConfig{
		profiles: map[string]section{}, inConfig: map[string]section{}, inCredentials: map[string]section{},
		ssoSessions: map[string]section{}, services: map[string]section{},
	}
	kinds := map[string]map[string]section{"profile": s.inConfig, "sso-session": s.ssoSessions, "services": s.services}
	for _, named := range config.sections {
		words, _ := shellquote.Split(named.header) // the CLI skips a header that it cannot split
		if named.header == "default" {
			s.inConfig["default"] = named.section
		} else if len(words) > 1 && kinds[words[0]] != nil {
			kinds[words[0]][strings.Join(words[1:], " ")] = named.section
		}
	}
	for name, settings := range s.inConfig {
		s.profiles[name] = maps.Clone(settings)
	}
	for _, named := range credentials.sections {
		s.inCredentials[named.header] = named.section
		if s.profiles[named.header] == nil {
			s.profiles[named.header] = section{}
		}
		maps.Copy(s.profiles[named.header], named.section)
	}
	return s, cmp.Or(configErr, credentialsErr)
}

const endpointVariable = "AWS_ENDPOINT_URL"

// endpoints returns a profile's endpoint URLs, by the variable that would name each. Any variable comes before any setting.
func (s *sharedConfig) endpoints(profile section) map[string]string {
	urls := map[string]string{}
	if isEnabled(profile, "ignore_configured_endpoint_urls") {
		return urls
	}
	if os.Getenv(endpointVariable) == "" {
		urls[endpointVariable] = profile.get("endpoint_url")
		for service, block := range s.services[profile.get("services")] {
			urls[endpointVariable+"_"+strings.ToUpper(service)] = block.nested("endpoint_url")
		}
	}
	for _, entry := range os.Environ() {
		variable, url, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(variable, endpointVariable) && url != "" {
			urls[variable] = url
		}
	}
	maps.DeleteFunc(urls, func(_, url string) bool { return url == "" })
	return urls
}

// A ProfileInfo is a profile that has keys, or a way to get them.
type ProfileInfo struct {
	Name     string
	NeedsMFA bool
}

// credentialSettings are those by which a profile has keys, or gets them.
var credentialSettings = []string{"aws_access_key_id", "role_arn", "sso_account_id", "credential_process", "login_session"}

// List returns such profiles of the user's files, by name. With an error, it returns those of the file that could be read.
func List() (profiles []ProfileInfo, err error) {
	s, err := readShared(sharedFilePaths())
	for _, name := range slices.Sorted(maps.Keys(s.profiles)) {
		settings := s.profiles[name]
		if slices.ContainsFunc(credentialSettings, func(name string) bool { return settings[name] != nil }) {
			profiles = append(profiles, ProfileInfo{name, settings.get("mfa_serial") != "" && settings.get("role_arn") != ""})
		}
	}
	return profiles, err
}

func sharedFilePaths() [2]string {
	return [2]string{sharedFilePath("AWS_CONFIG_FILE", "config"), sharedFilePath("AWS_SHARED_CREDENTIALS_FILE", "credentials")}
}

// CurrentName returns the name of the profile that the environment selects.
func CurrentName() string {
	return cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")
}

// TextWithoutKeys returns a shared file's text without its keys.
func TextWithoutKeys(path string) string {
	file, _ := readINI(path) // Load and Read report a file that cannot be read
	return file.withoutKeys
}
