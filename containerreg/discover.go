package containerreg

import (
	"fmt"
	"slices"

	"verbot/containerreg/dockerconfig"
	"verbot/protocols/discovery"
)

// knownRegistries have a preset, and may have a token service on another host.
var knownRegistries = map[string]struct{ preset, tokenService string }{
	"docker.io": {"dockerhub", ""}, "ghcr.io": {"ghcr", ""}, "registry.gitlab.com": {"gitlab", ",gitlab.com"},
}

func discoverLogins(f *discovery.Finder) {
	var hosts []string
	for _, path := range dockerconfig.Files() {
		if content := f.UserFile(path); content != "" {
			found, ok := dockerconfig.Registries(content)
			hosts = append(hosts, found...)
			if !ok {
				f.NoteMalformed(f.DisplayPath(path), "JSON")
			}
		}
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		at, ok := discovery.ParseAddress("https://" + host)
		if !ok || at.Trimmed {
			f.Note("one of Docker's logins is left out, since it names no host")
			continue
		}
		rule := at.AllowRule(Name)
		known := knownRegistries[host]
		if known.preset != "" {
			rule = "use " + known.preset + " read-only"
		}
		o := discovery.Offer{ID: "docker:" + host, About: "The container registry " + host + ", with Docker's login", Ticked: true,
			Lines: []string{
				fmt.Sprintf("credential %s registry hosts=%s%s", f.CredentialName("docker-"+host), at.Name(), known.tokenService), rule,
			}}
		if f.GuestCanWrite(dockerconfig.Files()...) {
			o.Caution = discovery.GuestWritable
		}
		f.Offer(o)
	}
}
