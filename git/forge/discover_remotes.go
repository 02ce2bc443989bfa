package forge

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"verbot/git"
	"verbot/protocols/discovery"
)

var forgePresets = map[string]string{"github.com": "github", "gitlab.com": "gitlab"}

// discoverRemotes reads the repository's own file, since git would follow its includes.
func discoverRemotes(f *discovery.Finder) {
	settings := config.New()
	if config.NewDecoder(strings.NewReader(f.ProjectFile(f.GitDir, "config")+"\n")).Decode(settings) != nil {
		f.NoteMalformed("the rest of the project's git config", "text")
	}
	for _, remote := range settings.Section("remote").Subsections {
		for _, address := range remote.OptionAll("url") {
			at, ok := discovery.ParseAddress(overHTTPS(address))
			if !ok {
				continue // such as a folder
			}
			id := "remote:" + at.Name()
			about := "The project's git remote at " + at.Name()
			if preset := forgePresets[at.Name()]; preset != "" {
				f.Offer(discovery.Offer{
					ID: id, About: about + ", with no login of its own", Ticked: true, Lines: []string{"use " + preset + " read-only"},
				})
			} else {
				f.OfferFromProject(id, about+", with no login", at.AllowRule(git.Name),
					fmt.Sprintf("# For a login, and for SSH remotes: credential NAME git hosts=%s from=keyring:NAME", at.Name()))
			}
		}
	}
}

// overHTTPS returns the address by which a workspace reaches an SSH remote's host.
func overHTTPS(address string) string {
	if !strings.Contains(address, "://") {
		host, _, isSCP := strings.Cut(address, ":")
		if !isSCP || strings.Contains(host, "/") || strings.HasPrefix(address, host+"::") {
			return ""
		}
		return "https://" + host
	}
	u, err := url.Parse(address)
	if err == nil && strings.Contains(u.Scheme, "ssh") {
		return "https://" + strings.TrimSuffix(u.Host, ":"+u.Port())
	}
	return address
}
