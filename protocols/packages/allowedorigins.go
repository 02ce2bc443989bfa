package packages

import (
	"net/http"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/git"
	"verbot/protocols"
)

// originCheck returns a Decoder's AllowsOrigin for a policy.
func originCheck(f *firewall.Firewall) func(host, path string) bool {
	named := namedOrigins(f.Rules())
	return func(host, path string) bool { return slices.Contains(named, host) || allowsReading(f, host, path) }
}

var listsFetch = protocols.LazyRegexp(`[ ,]fetch[ ,(]`)

// namedOrigins returns the hosts that the user's packages rules name in a pattern, as in "fetch on go.example.com"
// or "on go.example.com/**". One such rule serves the proxy and the checksum database alike.
func namedOrigins(rules []firewall.Rule) (hosts []string) {
	for _, r := range rules {
		if r.Protocol != Name || r.Verdict != firewall.Allow || r.Preset {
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

// allowsReading reports whether the user's own rules let the guest read a path at a host directly, in which case a mirror can
// leak nothing more to that host. Presets do not count: their hosts serve pages that third parties have written, and such a
// page can redirect a Go proxy to any other host.
func allowsReading(f *firewall.Firewall, host, path string) bool {
	to, err := protocols.ParseEndpoint(host, 443)
	if err != nil {
		return false
	}
	rest := strings.TrimPrefix(strings.TrimPrefix(path, host), "/")
	page := &protocols.Request{To: to, Method: http.MethodGet, Path: "/" + rest}
	clone := &protocols.Request{To: to, Method: http.MethodGet, Path: "/" + rest + "/info/refs", Query: "service=git-upload-pack"}
	views := [][]protocols.Action{protocols.Web(page)}
	if slices.Contains(f.Decoders(to), git.Name) && (git.Decoder{}).Recognise(clone).Recognised {
		views = append(views, append(git.Decoder{}.Decode(clone), protocols.Web(clone)...))
	}
	return slices.ContainsFunc(views, func(actions []protocols.Action) bool {
		d := f.Decide(to, actions)
		return d.Verdict == firewall.Allow && (d.Rule == nil || !d.Rule.Preset)
	})
}
