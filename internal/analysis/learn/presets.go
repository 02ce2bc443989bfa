package learn

import (
	"maps"
	"slices"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/packages"
)

// subscriptions are the credentials that only the models preset brings.
var subscriptions = []string{"claude-login", "codex-login", "gemini-login"}

// usePresets returns the presets that fit, and takes the rules that they make needless out of the drafts.
// A package preset fits if, as the user's own tool is set up, it names a registry that was read from.
func (l *ledger) usePresets(drafts []*draft, lang *language) []string {
	loaded, fit := map[string]*firewall.Firewall{}, map[string]bool{}
	load := func(name string) *firewall.Firewall {
		if _, tried := loaded[name]; !tried {
			loaded[name] = nil
			if p := lang.load("use " + name); p != nil {
				loaded[name] = p.Firewall
			}
		}
		return loaded[name]
	}
	for _, d := range drafts {
		for _, name := range l.hosts.presets(d.to) {
			if d.protocol == packages.Name && d.endsInReadsOf(load(name)) {
				fit[name] = true
			}
		}
	}
	if slices.ContainsFunc(subscriptions, func(name string) bool { return l.credentials[name] != nil }) && load("models") != nil {
		fit["models"] = true
	}
	names := slices.Sorted(maps.Keys(fit))
	for _, d := range drafts {
		// Beside another protocol's rules, which come first, a preset's might never be reached.
		if slices.ContainsFunc(names, func(name string) bool { return d.endsInReadsOf(loaded[name]) }) &&
			!slices.ContainsFunc(drafts, func(other *draft) bool { return other != d && other.to == d.to }) {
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
	return last.on == "" && slices.Equal(last.list, []string{readOnly}) && !slices.ContainsFunc(last.decides, func(w *wish) bool {
		return preset.Decide(d.to, []protocols.Action{w.Action}).Verdict != firewall.Allow
	})
}
