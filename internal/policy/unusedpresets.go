package policy

import (
	"maps"
	"slices"

	"verbot/firewall"
)

// warnOfUnusedPresets warns of a use statement that has added no rule, or whose mode earlier lines overrule.
func (p *reviewer) warnOfUnusedPresets(uses []statement, table *firewall.Table) {
	if uses == nil || len(p.errors) > 0 {
		return
	}
	type moded struct {
		at   position
		mode firewall.Mode
	}
	shadowed := maps.Collect(table.Shadowed())
	hasRules := map[position]bool{}
	holds := map[moded]bool{}
	for i, r := range p.rules {
		key := moded{p.origins[i].at, r.Mode}
		by, isShadowed := shadowed[i]
		hasRules[key.at] = true
		holds[key] = holds[key] || !isShadowed || p.rules[by].Mode == r.Mode
	}
	// Only the first "use models" is read, and an agent's preset contains one.
	firstModels := slices.IndexFunc(uses, usesModels)
	for _, s := range uses {
		name := s.words[1].keyword()
		mode := modeOf(s)
		modeHolds, takesMode := holds[moded{s.at(), mode}]
		if usesModels(s) {
			modeHolds = mode == modeOf(uses[firstModels])
			takesMode = true
		}
		switch {
		case slices.ContainsFunc(p.warnings, func(w *Problem) bool { return w.at == s.at() }):
		case mode != "" && takesMode && !modeHolds:
			p.warn(problemAt(s.at(), "the mode has no effect, since earlier lines already decide what %s covers; move this line above them",
				name))
		case !hasRules[s.at()] && !usesModels(s):
			p.warn(problemAt(s.at(), "use %s has no effect, since the preset has found no host to allow", name))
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
