package audit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/trace"
	"verbot/protocols"
)

// Whenever some resource of a template is within a glob, fillings finds one.
func TestFillingsFindWhatAGlobCovers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"a", "ab", "b.c", "tmp-1"}[random.IntN(4)] }
	for range 2000 {
		const template = "dev/{kind}.apps/{path}"
		resource := blankValues{"{kind}": word(), "{path}": word() + "/" + word()}.fill(template)
		from := random.IntN(len(resource))
		to := from + random.IntN(len(resource)-from+1)
		glob := resource[:from] + strings.Repeat("*", 1+random.IntN(2)) + resource[to:]
		pattern := firewall.NewPattern(glob)
		found := slices.ContainsFunc(valuesWithin(template, glob), func(f blankValues) bool { return pattern.Matches(f.fill(template)) })
		if pattern.Matches(resource) && !found {
			t.Fatalf("%s covers %s, and no filling is within it", glob, resource)
		}
	}
	if found := valuesWithin("dev/pods/{name}", "prod/**"); found != nil {
		t.Errorf("found %v in another namespace", found)
	}
}

func TestTheWiderClosingStays(t *testing.T) {
	var all denyRules
	for _, on := range []string{"team/*", "team/**"} {
		all.add(protocols.Endpoint{Host: "example.com", Port: 443},
			Row{Action: protocols.Action{Protocol: "oci", Verb: "push"}, Flag: Unused}, on)
	}
	got, want := all.lines(), []DenyLine{{Unused, "deny oci =example.com:443 push on team/**"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUsageCountsWhatWentThrough(t *testing.T) {
	var usage Usage
	for _, r := range []trace.Record{
		{Kind: trace.Request, Verdict: "allow", Path: "/done", Status: 200},
		{Kind: trace.Request, Verdict: "allow", Path: "/cut-short"},
		{Kind: trace.Request, Verdict: "deny", Path: "/observed", Observed: true, Status: 200},
		{Kind: trace.Request, Verdict: "deny", Path: "/refused", Status: 403},
		{Kind: trace.Request, Verdict: "allow", Path: "/turned-away", Status: 403},
	} {
		usage.Add(&r)
	}
	var paths []string
	for _, u := range usage.at(protocols.Endpoint{}) {
		for range u.count {
			paths = append(paths, u.Path)
		}
	}
	if want := []string{"/done", "/cut-short", "/observed"}; !slices.Equal(paths, want) {
		t.Errorf("got %v, want %v", paths, want)
	}
}
