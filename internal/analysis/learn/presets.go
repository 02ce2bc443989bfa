package learn

import (
	"maps"
	"slices"

	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/protocols"
)

// presetThatBrings returns the preset that alone brings a credential, or "".
func presetThatBrings(credential string) string {
	for _, p := range builtin.Protocols {
		for preset, credentials := range p.Learning.PresetCredentials {
			if slices.Contains(credentials, credential) {
				return preset
			}
		}
	}
	return ""
}

// usePresets returns the presets that fit, and takes the rules that they make needless out of the drafts.
// One that a sign points to fits if, as the user's own tools are set up, it allows what was read there.
func (c *collector) usePresets(drafts []*draft, syntax *ruleSyntax) []string {
	loaded := map[string]*firewall.Firewall{}
	fit := map[string]bool{}
	load := func(name string) *firewall.Firewall {
		if _, tried := loaded[name]; !tried {
			loaded[name] = nil
			if p := syntax.load("use " + name); p != nil {
				loaded[name] = p.Firewall
			}
		}
		return loaded[name]
	}
	for _, d := range drafts {
		for _, name := range c.hosts.presets(d.to, d.protocol) {
			if d.endsInReadsOf(load(name)) {
				fit[name] = true
			}
		}
	}
	for credential := range c.credentials {
		if name := presetThatBrings(credential); name != "" && load(name) != nil {
			fit[name] = true
		}
	}
	names := slices.Sorted(maps.Keys(fit))
	for _, d := range drafts {
		// Beside another protocol's rules, which come first, a preset's might never be reached.
		sharesHost := func(other *draft) bool { return other != d && other.to == d.to }
		coversLastRule := func(name string) bool { return d.endsInReadsOf(loaded[name]) }
		if slices.ContainsFunc(names, coversLastRule) && !slices.ContainsFunc(drafts, sharesHost) {
			d.rules = d.rules[:len(d.rules)-1]
		}
	}
	return names
}

// endsInReadsOf reports whether the draft's last rule only allows reads that a preset allows too.
func (d *draft) endsInReadsOf(preset *firewall.Firewall) bool {
	if preset == nil || len(d.rules) == 0 {
		return false
	}
	last := d.rules[len(d.rules)-1]
	return last.on == "" && slices.Equal(last.list, []string{readOnly}) && !slices.ContainsFunc(last.decides, func(w *candidateRule) bool {
		return preset.Decide(d.to, []protocols.Action{w.Action}).Verdict != firewall.Allow
	})
}
