package setup

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"verbot/internal/awsprofile"
	"verbot/internal/protocols/aws"
)

// awsLogins are the settings by which a profile has keys, or gets them.
var awsLogins = []string{"aws_access_key_id", "role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"}

func (s *survey) awsProfiles() {
	chain, _ := awsprofile.Load("") // each offer is loaded again, and its error is noted then
	current := cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")
	if os.Getenv("AWS_ACCESS_KEY_ID") != "" {
		current = ""
		s.offerAWS(Offer{ID: "aws:environment", About: "AWS, with the keys in your variables", Ticked: true}, chain)
	}
	settings := map[string][]string{}
	for i, path := range chain.Files {
		if path != os.DevNull {
			addProfiles(settings, s.read(s.label(path), os.OpenFile, path, maxUsersFile), i == 0)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if slices.Contains(settings[name], "mfa_serial") && slices.Contains(settings[name], "role_arn") {
			s.note("aws:%s is left out, since it needs an MFA code; see docs/aws.md", name)
		} else if slices.ContainsFunc(awsLogins, func(key string) bool { return slices.Contains(settings[name], key) }) {
			profile, _ := awsprofile.Load(name)
			s.offerAWS(Offer{ID: "aws:" + name, About: "AWS profile " + name, Ticked: name == current}, profile)
		}
	}
}

// addProfiles adds the names of each profile's settings. The SDK has no way to list profiles.
func addProfiles(settings map[string][]string, content string, isConfig bool) {
	var profile string
	for line := range strings.Lines(content) {
		if section, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			section, _, _ = strings.Cut(section, "]")
			name, prefixed := strings.CutPrefix(strings.TrimSpace(section), "profile ")
			if profile = strings.TrimSpace(name); prefixed != isConfig && profile != "default" {
				profile = ""
			}
		} else if key, _, ok := strings.Cut(line, "="); ok && profile != "" {
			settings[profile] = append(settings[profile], strings.ToLower(strings.TrimSpace(key)))
		}
	}
}

func (s *survey) offerAWS(o Offer, profile *awsprofile.Profile) {
	line := "credential " + s.credential("aws-"+profile.Name) + " aws"
	if profile.Name != "" {
		line += " profile=" + word(profile.Name)
	}
	var hosts []string
	for _, address := range profile.Endpoints {
		if at, ok := placeOf(address); ok && !slices.Contains(hosts, at.String()) {
			hosts = append(hosts, at.String())
		}
	}
	if slices.Sort(hosts); hosts != nil {
		o.About += ", at " + strings.Join(hosts, " and ")
		if profile.Endpoints["AWS_ENDPOINT_URL"] == "" { // the other services are still AWS's
			for _, domain := range aws.Domains() {
				hosts = append(hosts, "*."+domain)
			}
		}
		line += " hosts=" + strings.Join(hosts, ",")
	}
	if o.Lines = []string{line, "use aws read-only"}; s.guestWrites(profile.Files[:]...) {
		o.Caution = guestsFile
	}
	s.offer(o)
}
