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
		resource := filling{"{kind}": word(), "{path}": word() + "/" + word()}.fill(template)
		from := random.IntN(len(resource))
		to := from + random.IntN(len(resource)-from+1)
		glob := resource[:from] + strings.Repeat("*", 1+random.IntN(2)) + resource[to:]
		pattern := firewall.NewPattern(glob)
		found := slices.ContainsFunc(fillings(template, glob), func(f filling) bool { return pattern.Matches(f.fill(template)) })
		if pattern.Matches(resource) && !found {
			t.Fatalf("%s covers %s, and no filling is within it", glob, resource)
		}
	}
	if found := fillings("dev/pods/{name}", "prod/**"); found != nil {
		t.Errorf("found %v in another namespace", found)
	}
}

func TestArtifactoryNeverGuesses(t *testing.T) {
	listed := &principals{Users: map[string][]string{"ann": {"r", "n"}}, Groups: map[string][]string{"deployers": {"w"}}}
	for _, c := range []struct {
		name   string
		who    holder
		listed *principals
		letter string
		want   Grant
	}{
		{"its own", holder{user: "ann", admin: Withheld}, listed, "n", Granted},
		{"a group that it may be in", holder{user: "ann", admin: Withheld}, listed, "w", Untold},
		{"a group that it is not in", holder{user: "ann", admin: Withheld, complete: true}, listed, "w", Withheld},
		{"nobody's", holder{user: "ann", admin: Withheld}, listed, "d", Withheld},
		{"nobody's, but it may be an administrator", holder{user: "ann"}, listed, "d", Untold},
		{"an administrator's", holder{admin: Granted}, nil, "d", Granted},
		{"no list", holder{user: "ann", admin: Withheld, complete: true}, nil, "n", Untold},
		{"no scope", holder{}, listed, "n", Untold},
	} {
		if got := c.who.effective(c.listed, c.letter); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestArtifactoryScopes(t *testing.T) {
	listed := &principals{Groups: map[string][]string{"QA, east": {"n"}}}
	for scope, want := range map[string]Grant{
		`applied-permissions/groups:"readers","QA, east"`: Granted,
		`api:* member-of-groups:"QA, east"`:               Granted,
		`applied-permissions/groups:QA`:                   Withheld,
		`applied-permissions/groups`:                      Untold,
		`applied-permissions/roles:shop:developer`:        Untold,
		`artifact:npm-*:r,a`:                              Granted,
		`artifact:npm-local/ci/**:rw,da`:                  Granted,
		`artifact:npm-local:r artifact:other:*`:           Withheld,
	} {
		who := holderOf(scope, "reader")
		if got := who.effective(listed, "n").or(who.scoped("npm-local", "a")); got != want {
			t.Errorf("%s: annotate is %s, want %s", scope, got, want)
		}
	}
}

func TestTheWiderClosingStays(t *testing.T) {
	var all closings
	for _, on := range []string{"team/*", "team/**"} {
		all.add(protocols.Endpoint{Host: "example.com", Port: 443},
			Row{Action: protocols.Action{Protocol: "oci", Verb: "push"}, Flag: Unused}, on)
	}
	got, want := all.lines(), []Closing{{Unused, "deny oci =example.com:443 push on team/**"}}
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
