// Package signs guesses which protocol a request speaks, where no rule has named one. The guest chooses the signs,
// so they serve only to propose rules, and never to judge.
package signs

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"verbot/aws"
	"verbot/containerreg"
	"verbot/git"
	"verbot/git/forge"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
	"verbot/protocols/packages"
)

// maxSearched is how much of a body is searched.
const maxSearched = 4 << 10

// A Sign is a mark of a protocol. Each of its expressions that is set has to match.
type Sign struct {
	Protocol string
	// Preset is the one for that kind of registry.
	Preset string
	// Weak marks what a plain web API may have too. It takes two such signs.
	Weak bool
	// header is matched against each "Name: value", and target against the path with its query.
	host, target, header, body *regexp.Regexp
}

// All returns every sign.
var All = sync.OnceValue(func() []*Sign {
	re := regexp.MustCompile
	const (
		end       = `(/|\?|$)`
		coreKinds = `(pods|configmaps|secrets|serviceaccounts|persistentvolumeclaims|replicationcontrollers)`
	)
	return []*Sign{
		{Protocol: k8s.Name, target: re(`/apis/(apps|batch|autoscaling|policy|[a-z.]+\.k8s\.io)/v\d\w*` + end)},
		{Protocol: k8s.Name, target: re(`/api/v1/namespaces/[^/]+/` + coreKinds + end)},
		{Protocol: k8s.Name, target: re(`/(apis?|version)` + end), header: re(`^User-Agent: (kubectl|[Hh]elm)/|^Kubectl-Command: `)},
		{Protocol: k8s.Name, Weak: true, target: re(`^/api/v1/(namespaces|nodes|pods|configmaps|persistentvolumes)` + end)},
		{Protocol: k8s.Name, Weak: true, target: re(`^/apis(\?|$)`)},

		{Protocol: aws.Name, header: re(`^X-Amz-Target: |^Authorization: AWS4-`)},
		{Protocol: aws.Name, target: re(`[?&](X-Amz-Credential=|x-id=[A-Z][a-z]+[A-Z])`)},

		{Protocol: git.Name, target: re(`/info/refs\?service=git-(upload|receive)-pack$|./git-(upload|receive)-pack$`)},
		{Protocol: git.Name, target: re(`./info/lfs/(objects|locks|verify)` + end)},

		{Protocol: forge.Name, host: re(`^(api|uploads)\.github\.com$`)},
		{Protocol: forge.Name, host: re(`^(gitlab\.com|codeberg\.org)$`), target: re(`^/api/(v\d|graphql)` + end)},
		{Protocol: forge.Name, target: re(`^/api/v[13]/repos/[^/]+/[^/]+/(pulls|issues|branches|git|contents|commits|releases)` + end)},
		{Protocol: forge.Name, target: re(`^/api/v4/projects/[^/]+/(merge_requests|repository|pipelines)` + end)},

		{Protocol: containerreg.Name, target: re(`^/v2/.+/((blobs|manifests)/sha256(:|%3A)[0-9a-f]{64}|blobs/uploads/)`)},
		{Protocol: containerreg.Name, target: re(`(token|auth)\?(.*&)?scope=repository(:|%3A)`)},
		{
			Protocol: containerreg.Name, host: re(`^(ghcr\.io|quay\.io|(auth|index|registry-1)\.docker\.io)$`),
			target: re(`^/(v2|token)` + end),
		},
		{Protocol: containerreg.Name, Weak: true, target: re(`^/v2/$`)},
		{Protocol: containerreg.Name, Weak: true, target: re(`^/v2/.+/(manifests/[^/]+$|tags/list` + end + `)`)},

		{Protocol: packages.Name, Preset: "npm", host: re(`^registry\.(npmjs\.org|yarnpkg\.com)$`)},
		{Protocol: packages.Name, Preset: "npm", target: re(`/-/([^/]+-\d[^/]*\.tgz$|npm/v1/)`)},
		{Protocol: packages.Name, Preset: "npm", header: re(`^Npm-Command: |^Accept: application/vnd\.npm\.`)},
		{Protocol: packages.Name, Preset: "pypi", host: re(`^((upload\.)?pypi\.org|files\.pythonhosted\.org)$`)},
		{Protocol: packages.Name, Preset: "pypi", header: re(`^Accept: application/vnd\.pypi\.`)},
		{Protocol: packages.Name, Preset: "pypi", Weak: true, target: re(`/simple/[^/]+/$`)},
		{Protocol: packages.Name, Preset: "pypi", Weak: true, target: re(`\.whl(\.metadata)?$`)},
		{Protocol: packages.Name, Preset: "go", host: re(`^(proxy|sum)\.golang\.org$`)},
		{Protocol: packages.Name, Preset: "go", target: re(`/(@|%40)v/(list|v[^/]+\.(info|mod|zip))$`)},
		{Protocol: packages.Name, Preset: "crates", host: re(`^((index|static)\.)?crates\.io$`)},
		{Protocol: packages.Name, Preset: "crates", target: re(`/crates/[^/]+/\d[^/]*/download$|-\d[^/]*\.crate$`)},
		{Protocol: packages.Name, Preset: "maven", host: re(`^(repo\.maven\.apache|repo1\.maven|plugins\.gradle)\.org$`)},
		{Protocol: packages.Name, Preset: "maven", target: re(`/maven-metadata\.xml$|/\d[^/]*/[^/]+\.pom$`)},
		{Protocol: packages.Name, Preset: "apt", target: re(`/dists/.+/(InRelease|Release)$|/pool/.+\.deb$`)},

		{Protocol: mcp.Name, header: re(`^Mcp-(Session-Id|Protocol-Version|Method): `)},
		{Protocol: mcp.Name, body: re(`"method"\s*:\s*"(tools/(call|list)"|initialize"(?s:.*)"protocolVersion")`)},

		{Protocol: model.Name, host: re(`^(api\.(anthropic|openai)\.com|(generativelanguage|cloudcode-pa)\.googleapis\.com)$`)},
		{Protocol: model.Name, target: re(`/chat/completions$|^/backend-api/codex/|/models/[^/]+:(streamG|g)enerateContent` + end)},
		{Protocol: model.Name, header: re(`^Anthropic-Version: `)},
	}
})

// Protocols returns those of which one request shows a sure sign.
func Protocols(r *protocols.Request) (names []string) {
	if IsAWS(r) {
		names = append(names, aws.Name)
	}
	for _, sign := range All() {
		if !sign.Weak && !slices.Contains(names, sign.Protocol) && sign.Matches(r) {
			names = append(names, sign.Protocol)
		}
	}
	return names
}

// IsAWS reports whether a request goes to one of AWS's own APIs, and not to something that a customer runs there.
func IsAWS(r *protocols.Request) bool {
	return slices.ContainsFunc(aws.Domains(), func(domain string) bool { return strings.HasSuffix(r.To.Host, "."+domain) }) &&
		!strings.Contains(r.To.Host, ".execute-api.") && !strings.Contains(r.To.Host, ".lambda-url.") && !aws.Decoder{}.Recognise(r).Yields
}

// NamesHost reports whether the sign is about a well-known host, which a guest cannot feign.
func (s *Sign) NamesHost() bool { return s.host != nil }

// Matches reports whether a request shows the sign.
func (s *Sign) Matches(r *protocols.Request) bool {
	switch {
	case s.host != nil && !s.host.MatchString(r.To.Host):
		return false
	case s.target != nil && !s.target.MatchString(strings.TrimSuffix(r.Path+"?"+r.Query, "?")):
		return false
	case s.body != nil && !s.body.Match(r.Body[:min(len(r.Body), maxSearched)]):
		return false
	case s.header == nil:
		return true
	}
	for name, values := range r.Header {
		if slices.ContainsFunc(values, func(v string) bool { return s.header.MatchString(name + ": " + v) }) {
			return true
		}
	}
	return false
}
