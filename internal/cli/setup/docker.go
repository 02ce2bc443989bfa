package setup

import (
	"fmt"
	"slices"

	"verbot/containerreg/dockerconfig"
)

// knownRegistries have a preset, and may have a token service on another host.
var knownRegistries = map[string]struct{ preset, tokenService string }{
	"docker.io": {"dockerhub", ""}, "ghcr.io": {"ghcr", ""}, "registry.gitlab.com": {"gitlab", ",gitlab.com"},
}

func (s *survey) registryLogins() {
	var hosts []string
	for _, path := range dockerconfig.Files() {
		if content := s.usersFile(path); content != "" {
			found, ok := dockerconfig.Registries(content)
			hosts = append(hosts, found...)
			if !ok {
				s.broken(s.label(path), "JSON")
			}
		}
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		at, ok := placeOf("https://" + host)
		if !ok || at.trimmed {
			s.note("one of Docker's logins is left out, since it names no host")
			continue
		}
		rule, known := at.allow("oci"), knownRegistries[host]
		if known.preset != "" {
			rule = "use " + known.preset + " read-only"
		}
		o := Offer{ID: "docker:" + host, About: "The container registry " + host + ", with Docker's login", Ticked: true, Lines: []string{
			fmt.Sprintf("credential %s registry hosts=%s%s", s.credential("docker-"+host), at.name(), known.tokenService), rule,
		}}
		if s.guestWrites(dockerconfig.Files()...) {
			o.Caution = guestsFile
		}
		s.offer(o)
	}
}
