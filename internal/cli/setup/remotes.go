package setup

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

var forgePresets = map[string]string{"github.com": "github", "gitlab.com": "gitlab"}

// remotes reads the repository's own file, since git would follow its includes.
func (s *survey) remotes() {
	settings := config.New()
	if config.NewDecoder(strings.NewReader(s.projectsFile(s.project.CommonDir, "config")+"\n")).Decode(settings) != nil {
		s.broken("the rest of the project's git config", "text")
	}
	for _, remote := range settings.Section("remote").Subsections {
		for _, address := range remote.OptionAll("url") {
			at, ok := placeOf(overHTTPS(address))
			if !ok {
				continue // such as a folder
			}
			id, about := "remote:"+at.name(), "The project's git remote at "+at.name()
			if preset := forgePresets[at.name()]; preset != "" {
				s.offer(Offer{
					ID: id, About: about + ", with no login of its own", Ticked: true, Lines: []string{"use " + preset + " read-only"},
				})
			} else {
				s.offerFromProject(id, about+", with no login", at.allow("git"),
					fmt.Sprintf("# For a login, and for SSH remotes: credential NAME git hosts=%s from=keyring:NAME", at.name()))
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
