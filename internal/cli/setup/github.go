package setup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"verbot/internal/policy"
)

const githubHosts = "github.com,api.github.com,uploads.github.com,codeload.github.com,raw.githubusercontent.com"

// githubLogins goes by gh's own order: a variable, and then its list of hosts.
func (s *survey) githubLogins() {
	dir := cmp.Or(os.Getenv("GH_CONFIG_DIR"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), s.home+"/.config"), "gh"))
	path := filepath.Join(dir, "hosts.yml")
	var logins map[string]struct{}
	if yaml.Unmarshal([]byte(s.usersFile(path)), &logins) != nil {
		s.broken(s.label(path), "YAML")
		logins = nil
	}
	for _, variable := range []string{"GH_TOKEN", "GITHUB_TOKEN"} {
		if os.Getenv(variable) != "" {
			s.offerGitHub("$"+variable, "env:"+variable)
			delete(logins, "github.com")
			break
		}
	}
	if len(logins) > 0 && s.host.LookPath("gh") == "" {
		s.note("the logins of gh are left out, since gh is not on the PATH")
		return
	}
	variable := " env=GH_ENTERPRISE_TOKEN"
	for _, host := range slices.Sorted(maps.Keys(logins)) {
		at, ok := placeOf("https://" + host)
		if !ok || at.trimmed || at.path != "" || !policy.ConsistsOf(host, "-.:") {
			s.note("an entry of %s is left out, since it names no host", s.label(path))
			continue
		}
		from := "cmd:" + word("gh auth token --hostname "+host)
		if host == "github.com" {
			s.offerGitHub("the login of gh", from)
			continue
		}
		s.offer(Offer{ID: "gh:" + host, About: "GitHub at " + host + ", with the login of gh", Ticked: true, Lines: []string{
			fmt.Sprintf("credential %s git hosts=%s%s from=%s", s.credential("gh-"+host), at.name(), variable, from), at.allow("git"),
			at.allow("forge"),
		}})
		variable = "" // gh has one for all such hosts
	}
}

func (s *survey) offerGitHub(with, from string) {
	s.offer(Offer{ID: "gh:github.com", About: "GitHub, with " + with, Ticked: true, Lines: []string{
		fmt.Sprintf("credential %s git hosts=%s env=GH_TOKEN from=%s", s.credential("github"), githubHosts, from), "use github read-only",
	}})
}
