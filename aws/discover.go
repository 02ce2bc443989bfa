package aws

import (
	"os"
	"slices"
	"strings"

	"verbot/aws/awsprofile"
	"verbot/protocols/discovery"
)

func discoverProfiles(f *discovery.Finder) {
	current := awsprofile.CurrentName()
	if os.Getenv("AWS_ACCESS_KEY_ID") != "" {
		current = ""
		chain, _ := awsprofile.Load("") // each offer is loaded again, and its error is noted then
		offerProfile(f, discovery.Offer{ID: "aws:environment", About: "AWS, with the keys in your variables", Ticked: true}, chain)
	}
	profiles, err := awsprofile.List()
	if err != nil {
		f.Note("some AWS profiles are left out: %v", err)
	}
	for _, listed := range profiles {
		if listed.NeedsMFA {
			f.Note("aws:%s is left out, since it needs an MFA code; see docs/aws.md", listed.Name)
			continue
		}
		profile, _ := awsprofile.Load(listed.Name)
		offerProfile(f, discovery.Offer{
			ID: "aws:" + listed.Name, About: "AWS profile " + listed.Name, Ticked: listed.Name == current,
		}, profile)
	}
}

func offerProfile(f *discovery.Finder, o discovery.Offer, profile *awsprofile.Profile) {
	line := "credential " + f.CredentialName("aws-"+profile.Name) + " aws"
	if profile.Name != "" {
		line += " profile=" + f.Word(profile.Name)
	}
	var hosts []string
	for _, address := range profile.Endpoints {
		if at, ok := discovery.ParseAddress(address); ok && !slices.Contains(hosts, at.String()) {
			hosts = append(hosts, at.String())
		}
	}
	slices.Sort(hosts)
	if hosts != nil {
		o.About += ", at " + strings.Join(hosts, " and ")
		if profile.Endpoints["AWS_ENDPOINT_URL"] == "" { // the other services are still AWS's
			for _, domain := range Domains() {
				hosts = append(hosts, "*."+domain)
			}
		}
		line += " hosts=" + strings.Join(hosts, ",")
	}
	o.Lines = []string{line, "use aws read-only"}
	if f.GuestCanWrite(profile.Files[:]...) {
		o.Caution = discovery.GuestWritable
	}
	f.Offer(o)
}
