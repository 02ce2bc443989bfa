package policy

import (
	"net/http"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/git"
	"verbot/protocols"
	"verbot/protocols/packages"
)

// packagesDecoder returns the decoder of package registries. The first call reads the project's Go modules,
// so a workspace makes it before its guest starts.
func (p *Policy) packagesDecoder() *packages.Decoder {
	d := &packages.Decoder{Roots: p.registryRoots, MinAge: p.packageAge}
	if p.packageCheck != nil {
		d.Check = p.packageCheck.Check
	}
	if p.Firewall == nil {
		return d
	}
	d.GoPaths = packages.GoPathPrefixes(p.projectGoModules())
	for _, entry := range p.GuestEnv {
		if database, ok := strings.CutPrefix(entry, "GOSUMDB="); ok { // NAME[+KEY] [URL]
			end := strings.IndexAny(database+" ", "+ ")
			d.ChecksumDatabases = append(d.ChecksumDatabases, database[:end])
		}
	}
	named := p.namedOrigins()
	d.AllowsOrigin = func(host, path string) bool {
		return slices.Contains(named, host) || p.allowsReading(host, path)
	}
	return d
}

var listsFetch = protocols.LazyRegexp(`[ ,]fetch[ ,(]`)

// namedOrigins returns the hosts that the user's packages rules name in a pattern, as in "fetch on go.example.com"
// or "on go.example.com/**". One such rule serves the proxy and the checksum database alike.
func (p *Policy) namedOrigins() (hosts []string) {
	for _, r := range p.ruleSet.own {
		if r.Protocol != packages.Protocol || r.Verdict != firewall.Allow || r.Preset {
			continue
		}
		// A name alone may be that of an npm package, such as socket.io.
		host, _, hasPath := strings.Cut(r.On.String(), "/")
		if hasPath || listsFetch().MatchString(r.String()) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// allowsReading reports whether the user's own rules let the guest read a path at a host itself, in which case
// a mirror can tell that host nothing more. Presets do not count: their hosts serve pages that strangers
// have written, and such a page can send a Go proxy on to any other host.
func (p *Policy) allowsReading(host, path string) bool {
	to, err := protocols.ParseEndpoint(host, 443)
	if err != nil {
		return false
	}
	rest := strings.TrimPrefix(strings.TrimPrefix(path, host), "/")
	page := &protocols.Request{To: to, Method: http.MethodGet, Path: "/" + rest}
	clone := &protocols.Request{To: to, Method: http.MethodGet, Path: "/" + rest + "/info/refs", Query: "service=git-upload-pack"}
	views := [][]protocols.Action{protocols.Web(page)}
	if slices.Contains(p.Firewall.Decoders(to), git.Protocol) && (git.Decoder{}).Recognise(clone).Mine {
		views = append(views, append(git.Decoder{}.Decode(clone), protocols.Web(clone)...))
	}
	return slices.ContainsFunc(views, func(actions []protocols.Action) bool {
		d := p.Firewall.Decide(to, actions)
		return d.Verdict == firewall.Allow && (d.Rule == nil || !d.Rule.Preset)
	})
}

// allows reports whether the guest could take some actions at a host without being asked.
func (p *Policy) allows(to protocols.Endpoint, actions []protocols.Action) bool {
	return p.Firewall.Decide(to, actions).Verdict == firewall.Allow
}
