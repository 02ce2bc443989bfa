package replay

import (
	"cmp"
	"slices"

	"verbot/firewall"
	"verbot/internal/host/text"
)

const maxExamples = 3

// A Report sums up a replay, in memory that does not grow with the recording. The zero Report is ready for use.
type Report struct {
	// Total counts the items. Each is also counted by its verdict, and in Changed if that is not what it was.
	Total, Allowed, Asked, Denied, Undecided, Changed int

	groups map[groupKey]*Group
	used   map[ruleKey]bool
}

// A Group is the items that have one verdict by one rule, and had one verdict.
type Group struct {
	// Was is empty where the recording has no verdict.
	Was     string `json:"was,omitempty"`
	Verdict string `json:"verdict"`
	// Rule is where the rule stands, and Text is how it reads. An undecided group has Why in their place.
	Rule  string `json:"rule,omitempty"`
	Text  string `json:"text,omitempty"`
	Why   string `json:"why,omitempty"`
	Count int    `json:"count"`
	// Examples are the first few that differ, as printable text.
	Examples []string `json:"examples"`
}

type groupKey struct{ was, verdict, rule, text, why string }

// A ruleKey tells a rule from the others of a preset, which share its source.
type ruleKey struct{ source, text string }

// Add counts an item.
func (r *Report) Add(i *Item, o Outcome) {
	r.Total++
	if r.groups == nil {
		r.groups = map[groupKey]*Group{}
		r.used = map[ruleKey]bool{}
	}
	switch o.Verdict {
	case "allow":
		r.Allowed++
	case "ask":
		r.Asked++
	case "deny":
		r.Denied++
	default:
		r.Undecided++
	}
	key := groupKey{was: o.Was, verdict: o.Verdict, rule: o.Rule, why: o.Why}
	if rule := o.Decision.Rule; rule != nil {
		key.text = rule.Text
	}
	for _, rule := range o.used {
		r.used[ruleKey{rule.Source, rule.Text}] = true
	}
	switch {
	case o.Changed:
		r.Changed++
	case o.Verdict == Undecided:
		key.was = ""
	case o.Was != "" || o.RefusedBy != "" || o.Verdict == "allow":
		return
	}
	g := r.groups[key]
	if g == nil {
		g = &Group{Was: key.was, Verdict: key.verdict, Rule: key.rule, Text: key.text, Why: key.why}
		r.groups[key] = g
	}
	g.Count++
	if len(g.Examples) < maxExamples {
		if example := describe(i, o); !slices.Contains(g.Examples, example) {
			g.Examples = append(g.Examples, example)
		}
	}
}

func describe(i *Item, o Outcome) string {
	s := i.To().String()
	switch {
	case o.Decision.Action != nil:
		s += " " + o.Decision.Action.String()
	case i.Record.Method != "":
		s += " " + i.Record.Method + " " + i.Record.Path
	case len(o.Actions) > 0:
		s += " " + o.Actions[0].String()
	}
	return text.Printable(text.Truncate(s, 200))
}

// Groups returns what has changed, what is not allowed where the recording has no verdict, and last what
// is undecided; the largest first.
func (r *Report) Groups() []Group {
	groups := make([]Group, 0, len(r.groups))
	for _, g := range r.groups {
		groups = append(groups, *g)
	}
	last := func(g Group) int {
		if g.Verdict == Undecided {
			return 1
		}
		return 0
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(last(a)-last(b), b.Count-a.Count, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Text, b.Text),
			cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Was, b.Was), cmp.Compare(a.Why, b.Why))
	})
	return groups
}

// Unused returns those of the rules that have decided nothing.
func (r *Report) Unused(rules []firewall.Rule) []firewall.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule firewall.Rule) bool { return r.used[ruleKey{rule.Source, rule.Text}] })
}
