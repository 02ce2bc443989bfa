package forge

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"verbot/git"
	"verbot/protocols"
	"verbot/protocols/discovery"
)

const githubHosts = "github.com,api.github.com,uploads.github.com,codeload.github.com,raw.githubusercontent.com"

func discoverForges(f *discovery.Finder) {
	discoverGitHubLogins(f)
	discoverRemotes(f)
}

// discoverGitHubLogins goes by gh's own order: a variable, and then its list of hosts.
func discoverGitHubLogins(f *discovery.Finder) {
	dir := cmp.Or(os.Getenv("GH_CONFIG_DIR"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), f.Home+"/.config"), "gh"))
	path := filepath.Join(dir, "hosts.yml")
	var logins map[string]struct{}
	if yaml.Unmarshal([]byte(f.UserFile(path)), &logins) != nil {
		f.NoteMalformed(f.DisplayPath(path), "YAML")
		logins = nil
	}
	for _, variable := range []string{"GH_TOKEN", "GITHUB_TOKEN"} {
		if os.Getenv(variable) != "" {
			offerGitHub(f, "$"+variable, "env:"+variable)
			delete(logins, "github.com")
			break
		}
	}
	if len(logins) > 0 && f.Host.LookPath("gh") == "" {
		f.Note("the logins of gh are left out, since gh is not on the PATH")
		return
	}
	variable := " env=GH_ENTERPRISE_TOKEN"
	for _, host := range slices.Sorted(maps.Keys(logins)) {
		at, ok := discovery.ParseAddress("https://" + host)
		if !ok || at.Trimmed || at.Path != "" || !protocols.IsAlphanumericOr(host, "-.:") {
			f.Note("an entry of %s is left out, since it names no host", f.DisplayPath(path))
			continue
		}
		from := "cmd:" + f.Word("gh auth token --hostname "+host)
		if host == "github.com" {
			offerGitHub(f, "the login of gh", from)
			continue
		}
		f.Offer(discovery.Offer{ID: "gh:" + host, About: "GitHub at " + host + ", with the login of gh", Ticked: true, Lines: []string{
			fmt.Sprintf("credential %s git hosts=%s%s from=%s", f.CredentialName("gh-"+host), at.Name(), variable, from),
			at.AllowRule(git.Name),
			at.AllowRule(Name),
		}})
		variable = "" // gh has one for all such hosts
	}
}

func offerGitHub(f *discovery.Finder, with, from string) {
	f.Offer(discovery.Offer{ID: "gh:github.com", About: "GitHub, with " + with, Ticked: true, Lines: []string{
		fmt.Sprintf("credential %s git hosts=%s env=GH_TOKEN from=%s", f.CredentialName("github"), githubHosts, from),
		"use github read-only",
	}})
}
