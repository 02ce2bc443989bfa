package learn

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/internal/protocols"
	"verbot/internal/protocols/aws"
	"verbot/internal/protocols/containerreg"
	"verbot/internal/protocols/forge"
	"verbot/internal/protocols/git"
	"verbot/internal/protocols/k8s"
	"verbot/internal/protocols/mcp"
	"verbot/internal/protocols/model"
	"verbot/internal/protocols/packages"
	"verbot/internal/replay"
)

// audited is the scheme of an item from an audit log.
const audited = "audit"

const maxHosts = 10_000

// A survey has the signs that each endpoint has shown of what it speaks.
type survey map[protocols.Endpoint]map[*sign]bool

// A sign is a mark of a protocol. Each of its expressions that is set has to match.
type sign struct {
	protocol string
	// preset is the one for that kind of registry.
	preset string
	// weak marks what a plain web API may have too. It takes two such signs.
	weak bool
	// header is matched against each "Name: value", and target against the path with its query.
	host, target, header *regexp.Regexp
}

var signs = sync.OnceValue(func() []*sign {
	re := regexp.MustCompile
	const (
		end       = `(/|\?|$)`
		coreKinds = `(pods|configmaps|secrets|serviceaccounts|persistentvolumeclaims|replicationcontrollers)`
	)
	return []*sign{
		{protocol: k8s.Protocol, target: re(`/apis/(apps|batch|autoscaling|policy|[a-z.]+\.k8s\.io)/v\d\w*` + end)},
		{protocol: k8s.Protocol, target: re(`/api/v1/namespaces/[^/]+/` + coreKinds + end)},
		{protocol: k8s.Protocol, target: re(`/(apis?|version)` + end), header: re(`^User-Agent: (kubectl|[Hh]elm)/|^Kubectl-Command: `)},
		{protocol: k8s.Protocol, weak: true, target: re(`^/api/v1/(namespaces|nodes|pods|configmaps|persistentvolumes)` + end)},
		{protocol: k8s.Protocol, weak: true, target: re(`^/apis(\?|$)`)},

		{protocol: aws.Protocol, header: re(`^X-Amz-Target: |^Authorization: AWS4-`)},
		{protocol: aws.Protocol, target: re(`[?&](X-Amz-Credential=|x-id=[A-Z][a-z]+[A-Z])`)},

		{protocol: git.Protocol, target: re(`/info/refs\?service=git-(upload|receive)-pack$|./git-(upload|receive)-pack$`)},

		{protocol: forge.Protocol, host: re(`^(api|uploads)\.github\.com$`)},
		{protocol: forge.Protocol, host: re(`^(gitlab\.com|codeberg\.org)$`), target: re(`^/api/(v\d|graphql)` + end)},
		{protocol: forge.Protocol, target: re(`^/api/v[13]/repos/[^/]+/[^/]+/(pulls|issues|branches|git|contents|commits|releases)` + end)},
		{protocol: forge.Protocol, target: re(`^/api/v4/projects/[^/]+/(merge_requests|repository|pipelines)` + end)},

		{protocol: containerreg.Protocol, target: re(`^/v2/.+/((blobs|manifests)/sha256(:|%3A)[0-9a-f]{64}|blobs/uploads/)`)},
		{protocol: containerreg.Protocol, target: re(`(token|auth)\?(.*&)?scope=repository(:|%3A)`)},
		{protocol: containerreg.Protocol, host: re(`^(ghcr\.io|quay\.io|(auth|index|registry-1)\.docker\.io)$`), target: re(`^/(v2|token)` + end)},
		{protocol: containerreg.Protocol, weak: true, target: re(`^/v2/$`)},
		{protocol: containerreg.Protocol, weak: true, target: re(`^/v2/.+/(manifests/[^/]+$|tags/list` + end + `)`)},

		{protocol: packages.Protocol, preset: "npm", host: re(`^registry\.(npmjs\.org|yarnpkg\.com)$`)},
		{protocol: packages.Protocol, preset: "npm", target: re(`/-/([^/]+-\d[^/]*\.tgz$|npm/v1/)`)},
		{protocol: packages.Protocol, preset: "npm", header: re(`^Npm-Command: |^Accept: application/vnd\.npm\.`)},
		{protocol: packages.Protocol, preset: "pypi", host: re(`^((upload\.)?pypi\.org|files\.pythonhosted\.org)$`)},
		{protocol: packages.Protocol, preset: "pypi", header: re(`^Accept: application/vnd\.pypi\.`)},
		{protocol: packages.Protocol, preset: "pypi", weak: true, target: re(`/simple/[^/]+/$`)},
		{protocol: packages.Protocol, preset: "pypi", weak: true, target: re(`\.whl(\.metadata)?$`)},
		{protocol: packages.Protocol, preset: "go", host: re(`^(proxy|sum)\.golang\.org$`)},
		{protocol: packages.Protocol, preset: "go", target: re(`/(@|%40)v/(list|v[^/]+\.(info|mod|zip))$`)},
		{protocol: packages.Protocol, preset: "crates", host: re(`^((index|static)\.)?crates\.io$`)},
		{protocol: packages.Protocol, preset: "crates", target: re(`/crates/[^/]+/\d[^/]*/download$|-\d[^/]*\.crate$`)},
		{protocol: packages.Protocol, preset: "maven", host: re(`^(repo\.maven\.apache|repo1\.maven|plugins\.gradle)\.org$`)},
		{protocol: packages.Protocol, preset: "maven", target: re(`/maven-metadata\.xml$|/\d[^/]*/[^/]+\.pom$`)},
		{protocol: packages.Protocol, preset: "apt", target: re(`/dists/.+/(InRelease|Release)$|/pool/.+\.deb$`)},

		{protocol: mcp.Protocol, header: re(`^Mcp-(Session-Id|Protocol-Version|Method): `)},

		{protocol: model.Protocol, host: re(`^(api\.(anthropic|openai)\.com|(generativelanguage|cloudcode-pa)\.googleapis\.com)$`)},
		{protocol: model.Protocol, target: re(`/chat/completions$|^/backend-api/codex/|/models/[^/]+:(streamG|g)enerateContent` + end)},
		{protocol: model.Protocol, header: re(`^Anthropic-Version: `)},
	}
})

// proofs are the signs that need no expression: a decoder has read the request, or AWS's knows the host.
var proofs = func() map[string]*sign {
	all := map[string]*sign{}
	for _, protocol := range protocolOrder {
		all[protocol] = &sign{protocol: protocol}
	}
	return all
}()

func (s survey) add(item *replay.Item) {
	r := item.Record
	to, ok := endpointOf(item)
	if !ok || s[to] == nil && len(s) == maxHosts {
		return
	} else if s[to] == nil {
		s[to] = map[*sign]bool{}
	}
	shown := s[to]
	for _, a := range r.Actions {
		if a.Protocol != protocols.WebProtocol && proofs[a.Protocol] != nil {
			shown[proofs[a.Protocol]] = true
		}
	}
	req := item.Request()
	switch {
	case req == nil:
		return
	case r.Scheme == audited:
		shown[proofs[k8s.Protocol]] = true
		return
	case isAWS(req):
		shown[proofs[aws.Protocol]] = true
	}
	// A guest can send any path to any host, so a sign counts only if the server made sense of it.
	answered := fateOf(r) != passed || r.Status < http.StatusBadRequest || r.Status == http.StatusUnauthorized
	target := strings.TrimSuffix(req.Path+"?"+req.Query, "?")
	for _, sign := range signs() {
		if !shown[sign] && (answered || sign.host != nil) && sign.matches(req, target) {
			shown[sign] = true
		}
	}
}

// isAWS reports whether a request goes to one of AWS's own APIs, and not to something that a customer runs there.
func isAWS(r *protocols.Request) bool {
	return slices.ContainsFunc(aws.Domains(), func(domain string) bool { return strings.HasSuffix(r.To.Host, "."+domain) }) &&
		!strings.Contains(r.To.Host, ".execute-api.") && !strings.Contains(r.To.Host, ".lambda-url.") && !aws.Decoder{}.Recognise(r).Yields
}

func (s *sign) matches(r *protocols.Request, target string) bool {
	if s.host != nil && !s.host.MatchString(r.To.Host) || s.target != nil && !s.target.MatchString(target) {
		return false
	} else if s.header == nil {
		return true
	}
	for name, values := range r.Header {
		if slices.ContainsFunc(values, func(v string) bool { return s.header.MatchString(name + ": " + v) }) {
			return true
		}
	}
	return false
}

// speaks returns the protocols of an endpoint, in the order of their rules.
func (s survey) speaks(to protocols.Endpoint) []string {
	const sure = 2 // the weight of a strong sign, or of two weak ones
	weight := map[string]int{}
	for sign := range s[to] {
		if sign.weak {
			weight[sign.protocol]++
		} else {
			weight[sign.protocol] += sure
		}
	}
	// These claim every request, so that a guess at another protocol could only loosen them.
	for _, whole := range []string{k8s.Protocol, aws.Protocol} {
		if weight[whole] >= sure {
			return slices.DeleteFunc(slices.Clone(protocolOrder), func(p string) bool { return p != whole && !s[to][proofs[p]] })
		}
	}
	return slices.DeleteFunc(slices.Clone(protocolOrder), func(p string) bool { return weight[p] < sure })
}

// presets returns those for the kinds of registry that an endpoint has been used as.
func (s survey) presets(to protocols.Endpoint) (names []string) {
	for _, sign := range signs() {
		if s[to][sign] && sign.preset != "" {
			names = append(names, sign.preset)
		}
	}
	return slices.Compact(names)
}

// endpointOf returns where an item went, if a rule can name that place.
func endpointOf(item *replay.Item) (protocols.Endpoint, bool) {
	to := item.To()
	host, err := protocols.ParseHost(to.Host)
	return protocols.Endpoint{Host: host, Port: to.Port}.Canonical(), err == nil && to.Port != 0
}
