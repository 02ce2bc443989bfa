package setup

import (
	"os"
	"slices"
	"strings"

	"verbot/aws"
	"verbot/aws/awsprofile"
)

func (s *survey) awsProfiles() {
	current := awsprofile.Current()
	if os.Getenv("AWS_ACCESS_KEY_ID") != "" {
		current = ""
		chain, _ := awsprofile.Load("") // each offer is loaded again, and its error is noted then
		s.offerAWS(Offer{ID: "aws:environment", About: "AWS, with the keys in your variables", Ticked: true}, chain)
	}
	profiles, err := awsprofile.List()
	if err != nil {
		s.note("some AWS profiles are left out: %v", err)
	}
	for _, listed := range profiles {
		if listed.NeedsMFA {
			s.note("aws:%s is left out, since it needs an MFA code; see docs/aws.md", listed.Name)
			continue
		}
		profile, _ := awsprofile.Load(listed.Name)
		s.offerAWS(Offer{ID: "aws:" + listed.Name, About: "AWS profile " + listed.Name, Ticked: listed.Name == current}, profile)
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
	slices.Sort(hosts)
	if hosts != nil {
		o.About += ", at " + strings.Join(hosts, " and ")
		if profile.Endpoints["AWS_ENDPOINT_URL"] == "" { // the other services are still AWS's
			for _, domain := range aws.Domains() {
				hosts = append(hosts, "*."+domain)
			}
		}
		line += " hosts=" + strings.Join(hosts, ",")
	}
	o.Lines = []string{line, "use aws read-only"}
	if s.guestWrites(profile.Files[:]...) {
		o.Caution = guestsFile
	}
	s.offer(o)
}
