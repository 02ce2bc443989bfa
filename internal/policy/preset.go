package policy

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"verbot/aws"
	"verbot/firewall"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/packages/registry"
	"verbot/sql/postgres"
	"verbot/swap"
)

// A preset is a policy file in which {mode} is the mode given, and a line with {host} is repeated for each
// of the user's registries. A line that starts with [public] applies if the user's tool
// reads the registry that it ships with, and one that starts with a [MODE] under that mode. A line with
// {credential} is repeated for each host of the policy's credentials for the preset's protocol.
//
//go:embed presets/*.rules
var presetFiles embed.FS

// An agentPreset also brings the user's settings for its agent along. Its deny rules are quiet.
type agentPreset struct {
	// offersKeyTo is a host at which the agent logs in with its API key, whichever host that key is for.
	offersKeyTo string
	// bringsNoSettings is set for an agent whose settings verbot cannot clean of secrets.
	bringsNoSettings bool
}

var agentPresets = map[string]agentPreset{"claude": {}, "codex": {offersKeyTo: "chatgpt.com"}, "gemini": {bringsNoSettings: true}}

func isAgentPreset(name string) bool {
	_, ok := agentPresets[name]
	return ok
}

// AgentsOfferKeysTo reports whether a placeholder in a header to a host is a habit of some agent's, and no attack.
// An agent has its habits with or without its preset.
func AgentsOfferKeysTo(host string) bool {
	return host != "" && slices.Contains(slices.Collect(maps.Values(agentPresets)), agentPreset{offersKeyTo: host})
}

func presetNames() []string {
	entries, _ := fs.ReadDir(presetFiles, "presets") // it is embedded
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = strings.TrimSuffix(e.Name(), ".rules")
	}
	return names
}

// modeOrReadOnly is for the models preset, whose mode may be empty. Its lines that start with [] apply then.
const modeOrReadOnly = "{mode=read-only}"

// presetModelHosts returns the hosts to which the models preset lets a chat be sent.
var presetModelHosts = sync.OnceValue(func() []firewall.Rule {
	content, _ := presetFiles.ReadFile("presets/models.rules")
	var hosts []firewall.Rule
	for line := range strings.Lines(string(content)) {
		if f := strings.Fields(line); len(f) >= 4 && f[3] == modeOrReadOnly {
			host, ports, _ := firewall.ParseHost(f[2]) // loading the preset is tested
			hosts = append(hosts, firewall.Rule{Host: host, Ports: ports})
		}
	}
	return slices.Clip(hosts)
})

func (p *parser) use(s statement) *Problem {
	if err := s.needs(1, 2, "use PRESET [MODE]"); err != nil {
		return err
	}
	name, mode := strings.ToLower(s.words[1].text), string(firewall.ReadOnly)
	content, err := presetFiles.ReadFile("presets/" + name + ".rules")
	switch {
	case err != nil:
		return problem(s.words[1].at, "%q is not a preset%s", name, expected(name, presetNames()...))
	case len(s.words) == 3:
		if mode = s.words[2].keyword(); !slices.Contains(modes, mode) {
			return problem(s.words[2].at, "%q is not a mode%s", s.words[2].text, expected(s.words[2].text, modes...))
		}
	case name == "models", isAgentPreset(name):
		mode = "" // it asks about what read-only would refuse
	}
	if name == "models" && !p.inBase {
		// Each agent's preset includes it, and the first use has decided all that a later one could.
		if p.once("use models", s.at()) != nil {
			return nil
		}
	}
	if isAgentPreset(name) && !p.inBase {
		isFirstUse := p.once("use "+name, s.at()) == nil
		if isFirstUse && !agentPresets[name].bringsNoSettings {
			p.policy.Agents = append(p.policy.Agents, name)
		}
	}
	return p.splice(s, name, expand(string(content), mode, p.registries(s, name), p.credentialHosts(s, name)))
}

// splice reads a preset's lines, each once, as if they stood at its use statement.
func (p *parser) splice(use statement, preset string, lines []string) *Problem {
	for i, line := range lines {
		words, err := split(line, use.at())
		if err != nil {
			return err
		}
		if len(words) == 0 || slices.Contains(lines[:i], line) {
			continue
		}
		if err := p.count(line, use.at()); err != nil {
			return err
		}
		for j := range words {
			words[j].at = use.at()
		}
		count := len(p.rules)
		if err := p.statement(statement{words: words, preset: preset}); err != nil {
			return err
		}
		if len(p.rules) == count+1 && words[0].keyword() != "use" && !p.inBase {
			p.liftAboveAWS()
		}
	}
	return nil
}

// liftAboveAWS moves the rule that a preset has just added, if it is for one host, above the aws preset's rule for that
// host's whole domain. A forge's bucket or a CodeArtifact repository then works in either order. It passes no other rule for the host.
func (p *parser) liftAboveAWS() {
	last := len(p.rules) - 1
	name, isExact := strings.CutPrefix(p.rules[last].Host.String(), "=")
	if !isExact || p.rules[last].Protocol == aws.Protocol {
		return
	}
	at := lastIndexFunc(p.rules[:last], func(r firewall.Rule) bool { return r.Host.Matches(protocols.Endpoint{Host: name}) })
	if at < 0 || !p.origins[at].preset || !slices.Contains(aws.Domains(), p.rules[at].Host.String()) {
		return
	}
	moveLastTo(p.policy.lines, lastIndexFunc(p.policy.lines, func(l line) bool { return l.text == p.rules[at].String() }))
	moveLastTo(p.rules, at)
	moveLastTo(p.origins, at)
}

func lastIndexFunc[T any](list []T, matches func(T) bool) int {
	for i, item := range slices.Backward(list) {
		if matches(item) {
			return i
		}
	}
	return -1
}

func moveLastTo[T any](list []T, i int) {
	last := list[len(list)-1]
	copy(list[i+1:], list[i:])
	list[i] = last
}

// registries asks where the user's tool gets its packages. With no answer, the preset allows nothing.
func (p *parser) registries(s statement, name string) registry.Settings {
	settings, err := registry.Finder{Host: *p.policy.host, Cache: p.Dirs.State + "/registries"}.Find(name)
	// Few users have every tool, so a missing one is news only to someone who named its preset.
	if err != nil && (s.preset == "" || !errors.Is(err, registry.ErrNoTool)) {
		p.warn(problem(s.at(), "the %s preset allows nothing, since its registry is not known: %v", name, err))
	}
	p.hideRegistryKeys(s, &settings)
	for _, address := range settings.URLs {
		if to, ok := endpointOf(address); ok {
			u, _ := url.Parse(address) // it has just been parsed
			root := strings.Replace(u.EscapedPath(), keyStandIn, "*", 1)
			p.policy.registryRoots[to.Canonical()] = append(p.policy.registryRoots[to.Canonical()], root)
		}
	}
	if !p.inBase {
		p.policy.GuestEnv = append(p.policy.GuestEnv, settings.Env...)
		maps.Copy(p.policy.GuestFiles, settings.Files)
	}
	return settings
}

// credentialHosts returns, as rules write them, the hosts of the credentials that go with a preset.
func (p *parser) credentialHosts(s statement, preset string) (hosts []string) {
	kind, ok := map[string]swap.Kind{k8s.Protocol: swap.Kubernetes, aws.Protocol: swap.AWS, postgres.Protocol: swap.Postgres}[preset]
	if !ok {
		return nil
	}
	for _, c := range p.foreseen {
		for _, h := range c.Hosts {
			domain, wildcard := strings.CutPrefix(h.String(), "*.")
			switch to, _ := protocols.ParseEndpoint(domain, 0); {
			case c.Kind != kind, wildcard && slices.Contains(aws.Domains(), domain):
			case wildcard:
				hosts = append(hosts, h.String())
			default:
				hosts = append(hosts, exactly(to))
			}
		}
	}
	if hosts == nil && kind == swap.Kubernetes {
		p.warn(problem(s.at(), "the k8s preset allows nothing, since the policy has no cluster; add: credential cluster kubeconfig"))
	}
	if hosts == nil && kind == swap.Postgres {
		p.warn(problem(s.at(), "the postgres preset allows nothing, since no credential names a database; add: credential db postgres from=env:DATABASE_URL (a command or a keyring needs url= too)"))
	}
	return hosts
}

// exactly is Exactly for an endpoint that may have no port.
func exactly(to protocols.Endpoint) string { return strings.TrimSuffix(to.Exactly(), ":0") }

// expand fills in a preset's file, as the comment on presetFiles says.
func expand(content, mode string, settings registry.Settings, credentialHosts []string) (lines []string) {
	var registries []string
	for _, address := range settings.URLs {
		if to, ok := endpointOf(address); ok {
			registries = append(registries, exactly(to))
		}
	}
	repeat := func(line, slot string, hosts []string) {
		for _, host := range hosts {
			lines = append(lines, strings.ReplaceAll(line, slot, host))
		}
	}
	content = strings.NewReplacer("{mode}", mode, modeOrReadOnly, cmp.Or(mode, string(firewall.ReadOnly))).Replace(content)
	for line := range strings.SplitSeq(content, "\n") {
		if rest, conditional := strings.CutPrefix(line, "["); conditional {
			var condition string
			condition, line, _ = strings.Cut(rest, "] ")
			if holds := condition == mode || condition == "public" && settings.Public; !holds {
				continue
			}
		}
		switch {
		case strings.Contains(line, "{credential}"):
			repeat(line, "{credential}", credentialHosts)
		case strings.Contains(line, "{host}"):
			repeat(line, "{host}", registries)
		default:
			lines = append(lines, line)
		}
	}
	return lines
}
