package policy

import (
	"cmp"
	"embed"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// presetFiles has the presets that belong to no protocol.
//
// A preset is a policy file in which {mode} is the mode given, and a line with {host} is repeated for each host that its
// protocol finds. A line that starts with [MODE] applies under that mode, and one that starts with [public] as spec.PresetHosts says.
//
//go:embed presets/*.rules
var presetFiles embed.FS

// An agentPreset also copies the user's settings for its agent to the guest. Its deny rules are quiet.
type agentPreset struct {
	// offersKeyTo is a host at which the agent logs in with its API key, whichever host that key is for.
	offersKeyTo string
	// skipSettings is set for an agent whose settings verbot cannot clean of secrets.
	skipSettings bool
}

var agentPresets = map[string]agentPreset{"claude": {}, "codex": {offersKeyTo: "chatgpt.com"}, "gemini": {skipSettings: true}}

func isAgentPreset(name string) bool {
	_, ok := agentPresets[name]
	return ok
}

// AgentsOfferKeysTo reports whether some agent routinely sends its API key to a host, so that a placeholder in a header there
// is no attack. That holds with or without the agent's preset.
func AgentsOfferKeysTo(host string) bool {
	return host != "" && slices.Contains(slices.Collect(maps.Values(agentPresets)), agentPreset{offersKeyTo: host})
}

// presetOwners returns the protocols that have presets, and one with no name for the others.
func presetOwners(list spec.List) spec.List {
	return slices.DeleteFunc(slices.Concat(list, spec.List{{Presets: presetFiles}}), func(p *spec.Protocol) bool {
		return p.Presets == nil
	})
}

func presetNames(list spec.List) (names []string) {
	for _, owner := range presetOwners(list) {
		entries, _ := fs.ReadDir(owner.Presets, "presets") // it is embedded
		for _, e := range entries {
			names = append(names, strings.TrimSuffix(e.Name(), ".rules"))
		}
	}
	slices.Sort(names)
	return names
}

func readPreset(list spec.List, name string) (content string, owner *spec.Protocol, found bool) {
	for _, owner := range presetOwners(list) {
		if data, err := fs.ReadFile(owner.Presets, "presets/"+name+".rules"); err == nil {
			return string(data), owner, true
		}
	}
	return "", nil, false
}

// modeOrReadOnly is for the models preset, whose mode may be empty. Its lines that start with [] apply then.
const modeOrReadOnly = "{mode=read-only}"

// presetModelHosts returns the hosts to which the models preset lets a chat be sent.
func presetModelHosts(list spec.List) []firewall.Rule {
	content, _, _ := readPreset(list, "models")
	var hosts []firewall.Rule
	for line := range strings.Lines(content) {
		if f := strings.Fields(line); len(f) >= 4 && f[3] == modeOrReadOnly {
			host, ports, _ := firewall.ParseHost(f[2]) // loading the preset is tested
			hosts = append(hosts, firewall.Rule{Host: host, Ports: ports})
		}
	}
	return hosts
}

func (p *parser) parseUse(s statement) *Problem {
	if err := s.checkArgCount(1, 2, "use PRESET [MODE]"); err != nil {
		return err
	}
	name := strings.ToLower(s.words[1].text)
	mode := string(firewall.ReadOnly)
	content, owner, found := readPreset(p.Protocols, name)
	switch {
	case !found:
		return problemAt(s.words[1].at, "%q is not a preset%s", name, text.Expected(name, presetNames(p.Protocols)...))
	case len(s.words) == 3:
		mode = s.words[2].keyword()
		if !slices.Contains(modes, mode) {
			return problemAt(s.words[2].at, "%q is not a mode%s", s.words[2].text, text.Expected(s.words[2].text, modes...))
		}
	case name == "models", isAgentPreset(name):
		mode = "" // it asks about what read-only would refuse
	}
	if name == "models" && !p.files.inBase {
		// Each agent's preset includes it, and the first use has decided all that a later one could.
		if p.once("use models", s.at()) != nil {
			return nil
		}
	}
	if isAgentPreset(name) && !p.files.inBase {
		isFirstUse := p.once("use "+name, s.at()) == nil
		if isFirstUse && !agentPresets[name].skipSettings {
			p.policy.Agents = append(p.policy.Agents, name)
		}
	}
	var hosts spec.PresetHosts
	if owner.PresetHosts != nil {
		view := &protocolStatement{parser: p, statement: s}
		hosts = owner.PresetHosts(p.policy.Config, view, name)
		view.emitDescriptions()
	}
	return p.insertPreset(s, name, expandPreset(content, mode, hosts))
}

// insertPreset reads a preset's lines, each once, as if they stood at its use statement.
func (p *parser) insertPreset(use statement, preset string, lines []string) *Problem {
	for i, line := range lines {
		words, err := splitWords(line, use.at())
		if err != nil {
			return err
		}
		if len(words) == 0 || slices.Contains(lines[:i], line) {
			continue
		}
		if err := p.files.countLine(line, use.at()); err != nil {
			return err
		}
		for j := range words {
			words[j].at = use.at()
		}
		count := len(p.rules.rules)
		if err := p.parseStatement(statement{words: words, preset: preset}); err != nil {
			return err
		}
		if len(p.rules.rules) == count+1 && words[0].keyword() != "use" && !p.files.inBase {
			p.liftAboveDomainRule()
		}
	}
	return nil
}

// liftAboveDomainRule moves the rule that a preset has just added, if it is for one host, above another preset's rule for that
// host's whole domain. A forge's bucket in a cloud then works whichever preset comes first. The rule never moves past any other
// rule for the host.
func (p *parser) liftAboveDomainRule() {
	rules := p.rules.rules
	last := len(rules) - 1
	name, isExact := strings.CutPrefix(rules[last].Host.String(), "=")
	if !isExact {
		return
	}
	at := lastIndexFunc(rules[:last], func(r firewall.Rule) bool { return r.Host.Matches(protocols.Endpoint{Host: name}) })
	if at < 0 || !rules[at].Preset || rules[at].Protocol == rules[last].Protocol || strings.ContainsAny(rules[at].Host.String(), "=*") {
		return
	}
	moveLastTo(p.policy.lines, lastIndexFunc(p.policy.lines, func(l printedLine) bool { return l.text == rules[at].String() }))
	moveLastTo(rules, at)
	moveLastTo(p.rules.origins, at)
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

// expandPreset fills in a preset's file, as the comment on presetFiles says.
func expandPreset(content, mode string, found spec.PresetHosts) (lines []string) {
	content = strings.NewReplacer("{mode}", mode, modeOrReadOnly, cmp.Or(mode, string(firewall.ReadOnly))).Replace(content)
	for line := range strings.SplitSeq(content, "\n") {
		if rest, conditional := strings.CutPrefix(line, "["); conditional {
			var condition string
			condition, line, _ = strings.Cut(rest, "] ")
			holds := condition == mode || condition == "public" && found.Public
			if !holds {
				continue
			}
		}
		if !strings.Contains(line, "{host}") {
			lines = append(lines, line)
			continue
		}
		for _, host := range found.Hosts {
			lines = append(lines, strings.ReplaceAll(line, "{host}", host))
		}
	}
	return lines
}

// A Preset is a set of rules that a use statement can name.
type Preset struct {
	Name        string `json:"name"`
	Description string `json:"about"`
}

// Presets lists all presets, each with the comment that its file starts with.
func Presets(list spec.List) (presets []Preset) {
	for _, name := range presetNames(list) {
		content, _, _ := readPreset(list, name)
		first, _, _ := strings.Cut(content, "\n")
		presets = append(presets, Preset{name, strings.TrimPrefix(first, "# ")})
	}
	return presets
}

// Modes lists the modes that may follow a preset's name.
func Modes() []string { return slices.Clone(modes) }
