package awsprofile

import (
	"fmt"
	"maps"
	"slices"
)

// A GuestProfile is a profile with the name of its credential and the placeholder keys that the guest gets.
type GuestProfile struct {
	*Profile
	Credential, KeyID, SecretKey string
}

// GuestConfig returns the guest's variables and its shared credentials file. There, each credential is a profile
// under its own name and under that of the user's profile, and the first is the default.
func GuestConfig(profiles []GuestProfile) (env []string, file []byte) {
	taken := map[string]bool{"": true}
	add := func(name string, p GuestProfile) {
		if !taken[name] {
			taken[name] = true
			file = append(file, p.section(name)...)
		}
	}
	// The credentials' own names come first, so that none of them leads to another's account.
	for _, p := range profiles {
		add(p.Credential, p)
	}
	add("default", profiles[0])
	for _, p := range profiles {
		add(p.effectiveName, p)
	}
	if len(profiles) > 1 {
		return nil, file // variables would win over AWS_PROFILE, and so choose the wrong account
	}
	p := profiles[0]
	env = []string{"AWS_ACCESS_KEY_ID=" + p.KeyID, "AWS_SECRET_ACCESS_KEY=" + p.SecretKey}
	if p.Region != "" {
		env = append(env, "AWS_REGION="+p.Region, "AWS_DEFAULT_REGION="+p.Region)
	}
	for _, variable := range slices.Sorted(maps.Keys(p.Endpoints)) {
		env = append(env, variable+"="+p.Endpoints[variable])
	}
	return env, file
}

func (p GuestProfile) section(name string) string {
	s := fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", name, p.KeyID, p.SecretKey)
	if p.Region != "" {
		s += "region = " + p.Region + "\n"
	}
	if endpoint := p.Endpoints[endpointVariable]; endpoint != "" {
		s += "endpoint_url = " + endpoint + "\n"
	}
	return s
}
