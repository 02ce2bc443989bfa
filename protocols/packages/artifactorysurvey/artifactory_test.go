package artifactorysurvey

import (
	"testing"

	"verbot/protocols/survey"
)

func TestArtifactoryNeverGuesses(t *testing.T) {
	listed := &principals{Users: map[string][]string{"ann": {"r", "n"}}, Groups: map[string][]string{"deployers": {"w"}}}
	for _, c := range []struct {
		name   string
		who    tokenOwner
		listed *principals
		letter string
		want   survey.Grant
	}{
		{"its own", tokenOwner{user: "ann", admin: survey.Withheld}, listed, "n", survey.Granted},
		{"a group that it may be in", tokenOwner{user: "ann", admin: survey.Withheld}, listed, "w", survey.Unknown},
		{"a group that it is not in", tokenOwner{user: "ann", admin: survey.Withheld, complete: true}, listed, "w", survey.Withheld},
		{"nobody's", tokenOwner{user: "ann", admin: survey.Withheld}, listed, "d", survey.Withheld},
		{"nobody's, but it may be an administrator", tokenOwner{user: "ann"}, listed, "d", survey.Unknown},
		{"an administrator's", tokenOwner{admin: survey.Granted}, nil, "d", survey.Granted},
		{"no list", tokenOwner{user: "ann", admin: survey.Withheld, complete: true}, nil, "n", survey.Unknown},
		{"no scope", tokenOwner{}, listed, "n", survey.Unknown},
	} {
		if got := c.who.effective(c.listed, c.letter); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestArtifactoryScopes(t *testing.T) {
	listed := &principals{Groups: map[string][]string{"QA, east": {"n"}}}
	for scope, want := range map[string]survey.Grant{
		`applied-permissions/groups:"readers","QA, east"`: survey.Granted,
		`api:* member-of-groups:"QA, east"`:               survey.Granted,
		`applied-permissions/groups:QA`:                   survey.Withheld,
		`applied-permissions/groups`:                      survey.Unknown,
		`applied-permissions/roles:shop:developer`:        survey.Unknown,
		`artifact:npm-*:r,a`:                              survey.Granted,
		`artifact:npm-local/ci/**:rw,da`:                  survey.Granted,
		`artifact:npm-local:r artifact:other:*`:           survey.Withheld,
	} {
		who := ownerOf(scope, "reader")
		if got := who.effective(listed, "n").Or(who.scoped("npm-local", "a")); got != want {
			t.Errorf("%s: annotate is %s, want %s", scope, got, want)
		}
	}
}
