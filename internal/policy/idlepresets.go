package policy

import (
	"maps"
	"slices"

	"verbot/firewall"
)

// warnOfIdlePresets warns of a use statement that has added no rule, or whose mode earlier lines overrule.
func (p *reviewer) warnOfIdlePresets(uses []statement, table *firewall.Table) {
	if uses == nil || len(p.errors) > 0 {
		return
	}
	type moded struct {
		at   position
		mode firewall.Mode
	}
	shadowed, hasRules, holds := maps.Collect(table.Shadowed()), map[position]bool{}, map[moded]bool{}
	for i, r := range p.rules {
		key := moded{p.origins[i].at, r.Mode}
		by, isShadowed := shadowed[i]
		hasRules[key.at], holds[key] = true, holds[key] || !isShadowed || p.rules[by].Mode == r.Mode
	}
	// Only the first use of models is read, and an agent's preset has one in it.
	firstModels := slices.IndexFunc(uses, usesModels)
	for _, s := range uses {
		name, mode := s.words[1].keyword(), modeOf(s)
		modeHolds, takesMode := holds[moded{s.at(), mode}]
		if usesModels(s) {
			modeHolds, takesMode = mode == modeOf(uses[firstModels]), true
		}
		switch {
		case slices.ContainsFunc(p.warnings, func(w *Problem) bool { return w.at == s.at() }):
		case mode != "" && takesMode && !modeHolds:
			p.warn(problem(s.at(), "the mode has no effect, since earlier lines already decide what %s covers; move this line above them",
				name))
		case !hasRules[s.at()] && !usesModels(s):
			p.warn(problem(s.at(), "use %s has no effect, since the preset has found no host to allow", name))
		}
	}
}

func usesModels(use statement) bool {
	return use.words[1].is("models") || isAgentPreset(use.words[1].keyword())
}

func modeOf(use statement) firewall.Mode {
	if len(use.words) < 3 {
		return ""
	}
	return firewall.Mode(use.words[2].keyword())
}
