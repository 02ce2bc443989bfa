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

	"verbot/internal/firewall"
	"verbot/internal/protocols"
	"verbot/internal/protocols/aws"
	"verbot/internal/protocols/k8s"
	"verbot/internal/protocols/sql/postgres"
	"verbot/internal/registry"
	"verbot/internal/swap"
)

// A preset is a policy file in which {mode} is the mode given, and a line with {host} is repeated for each
// of the user's registries. A line that starts with [public] applies if the user's tool
// reads the registry that it ships with, and one that starts with a [MODE] under that mode. A line with
// {credential} is repeated for each host of the policy's credentials for the preset's protocol.
//
//go:embed presets/*.rules
var presetFiles embed.FS

// agentPresets also bring the user's settings for that agent along. Their deny rules are quiet.
var agentPresets = []string{"claude", "codex"}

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
	case name == "models", slices.Contains(agentPresets, name):
		mode = "" // it asks about what read-only would refuse
	}
	if name == "models" && !p.inBase {
		// Each agent's preset includes it, and the first use has decided all that a later one could.
		if p.once("use models", s.at()) != nil {
			return nil
		}
	}
	if slices.Contains(agentPresets, name) && !p.inBase && !slices.Contains(p.policy.Agents, name) {
		p.policy.Agents = append(p.policy.Agents, name)
	}
	settings, hosts := p.registries(s, name), p.credentialHosts(s, name)
	var seen []string
	for template := range strings.Lines(string(content)) {
		for _, line := range expand(strings.TrimSpace(template), mode, settings, hosts) {
			words, err := split(line, s.at())
			if len(words) > 0 && !slices.Contains(seen, line) {
				if err := p.count(line, s.at()); err != nil {
					return err
				}
				for i := range words {
					words[i].at = s.at()
				}
				err, seen = p.statement(statement{words: words, preset: name}), append(seen, line)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// registries asks where the user's tool gets its packages. With no answer, the preset allows nothing.
func (p *parser) registries(s statement, name string) registry.Settings {
	settings, err := registry.Finder{Host: *p.policy.host, Cache: p.Dirs.State + "/registries"}.Find(name)
	// Few users have every tool, so a missing one is news only to someone who named its preset.
	if err != nil && (s.preset == "" || !errors.Is(err, registry.ErrNoTool)) {
		p.warn(problem(s.at(), "the %s preset allows nothing, since its registry is not known: %v", name, err))
	}
	for _, address := range settings.URLs {
		if to, ok := endpointOf(address); ok {
			u, _ := url.Parse(address) // it has just been parsed
			p.policy.registryRoots[to.Canonical()] = append(p.policy.registryRoots[to.Canonical()], u.EscapedPath())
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

// exactly returns the HOST[:PORT] of a rule about one endpoint.
func exactly(to protocols.Endpoint) string {
	host := strings.TrimSuffix(to.String(), ":0")
	if _, literal := to.Addr(); literal {
		return host
	}
	return "=" + host
}

func expand(template, mode string, settings registry.Settings, credentialHosts []string) (lines []string) {
	if condition, rest, ok := strings.Cut(template, "] "); ok && condition[0] == '[' {
		if condition[1:] != mode && (condition[1:] != "public" || !settings.Public) {
			return nil
		}
		template = rest
	}
	template = strings.ReplaceAll(template, "{mode}", mode)
	template = strings.ReplaceAll(template, modeOrReadOnly, cmp.Or(mode, string(firewall.ReadOnly)))
	if strings.Contains(template, "{credential}") {
		for _, host := range credentialHosts {
			lines = append(lines, strings.ReplaceAll(template, "{credential}", host))
		}
		return lines
	}
	if !strings.Contains(template, "{host}") {
		return []string{template}
	}
	for _, address := range settings.URLs {
		if to, ok := endpointOf(address); ok {
			lines = append(lines, strings.ReplaceAll(template, "{host}", exactly(to)))
		}
	}
	return lines
}
