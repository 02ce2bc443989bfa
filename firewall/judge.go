package firewall

import (
	"slices"

	"verbot/protocols"
)

// A finding is where an action meets the rules of a table.
type finding struct {
	// deciding is the first rule that surely covers the action, or the number of rules, and verdict is what it gives.
	deciding int
	verdict  Verdict
	// possible are the earlier rules that may cover it, in order.
	possible []int
}

// judge returns the strictest verdict on a request's actions. An action is decided by the first rule that
// surely covers it, else by the fallback; a nil one has no objection. An earlier rule that only may cover it
// can make the verdict stricter, never laxer.
//
// The actions of each protocol are a view of the whole request. Once the rules have decided all of one view,
// the request is decided, and later rules have no say in it by another.
//
// Each decision that needs approval is added to asks, unless that is nil.
func (t *Table) judge(nodes []*node, port uint16, actions []protocols.Action, fallback *Rule, asks *[]Decision) Decision {
	findings := make([]finding, 0, 4)
	for i := range actions {
		findings = append(findings, t.find(nodes, port, &actions[i], fallback))
	}
	if t.hasGrants {
		search := grantSearch{table: t, nodes: nodes, port: port, actions: actions}
		search.apply(findings)
	}
	if t.hasHandshakeRules {
		for i := range actions {
			findings[i] = t.restrictLogin(nodes, port, &actions[i], findings[i])
			findings[i] = t.restrictHandshake(nodes, port, &actions[i], findings[i])
		}
	}
	last := lastDecidingRule(actions, findings)
	d := Decision{Verdict: undecided}
	weigh := func(next Decision) {
		d = stricter(d, next)
		if next.Verdict == Ask && asks != nil {
			*asks = append(*asks, next)
		}
	}
	for i, f := range findings {
		a, rule := &actions[i], fallback
		if f.deciding < len(t.rules) {
			rule = &t.rules[f.deciding]
		}
		for _, possible := range f.possible {
			// A grant of exec in one namespace is no reason to refuse a list of all.
			r := &t.rules[possible]
			harmless := r.Verdict == Allow && a.Effect == protocols.Read && a.Protocol != protocols.WebProtocol && !a.MayTouchAny
			if v := r.judge(a); v != Allow && possible < last && !harmless {
				weigh(Decision{Verdict: v, Rule: r, Action: a})
			}
		}
		if f.deciding <= last && rule != nil {
			weigh(Decision{Verdict: f.verdict, Rule: rule, Action: a})
		}
	}
	d.Verdict = min(d.Verdict, Allow) // if it is still undecided, no rule objects
	return d
}

// lastDecidingRule returns the place of the earliest rule by which some view has been decided whole.
func lastDecidingRule(actions []protocols.Action, findings []finding) int {
	type view struct {
		protocol string
		last     int
	}
	views := make([]view, 0, 4)
	for i := range actions {
		at := slices.IndexFunc(views, func(v view) bool { return v.protocol == actions[i].Protocol })
		if at < 0 {
			at, views = len(views), append(views, view{protocol: actions[i].Protocol})
		}
		views[at].last = max(views[at].last, findings[i].deciding)
	}
	return slices.MinFunc(views, func(a, b view) int { return a.last - b.last }).last
}

func (t *Table) find(nodes []*node, port uint16, a *protocols.Action, fallback *Rule) finding {
	if a.Prepares != nil {
		return t.findMildest(nodes, port, a.Prepares, fallback)
	}
	f := finding{deciding: len(t.rules), verdict: Allow}
	for _, list := range candidates(make([][]int, 0, 16), nodes, a) {
		for _, i := range list {
			if i >= f.deciding {
				break
			}
			if r := &t.rules[i]; r.Ports.Has(port) {
				switch r.covers(a) {
				case surely:
					f.deciding = i
				case maybe:
					f.possible = append(f.possible, i)
				}
			}
		}
	}
	if f.deciding < len(t.rules) {
		f.verdict = t.rules[f.deciding].judge(a)
	} else if fallback != nil {
		f.verdict = fallback.judge(a)
	}
	f.possible = slices.DeleteFunc(f.possible, func(i int) bool { return i > f.deciding })
	slices.Sort(f.possible)
	f.possible = slices.Compact(f.possible) // a rule may be in several of the lists
	return f
}

// findMildest finds the earliest rule that gives the mildest verdict that any option could get.
func (t *Table) findMildest(nodes []*node, port uint16, options []protocols.Action, fallback *Rule) finding {
	best := finding{deciding: len(t.rules)}
	consider := func(at int, v Verdict) {
		if v > best.verdict || v == best.verdict && at < best.deciding {
			best.deciding, best.verdict = at, v
		}
	}
	for i := range options {
		f := t.find(nodes, port, &options[i], fallback)
		consider(f.deciding, f.verdict)
		for _, possible := range f.possible {
			if v := t.rules[possible].judge(&options[i]); v != Deny {
				consider(possible, v)
			}
		}
	}
	return best
}

// candidates appends the lists of rules whose pattern could cover an action.
func candidates(lists [][]int, nodes []*node, a *protocols.Action) [][]int {
	for _, n := range nodes {
		if a.MayTouchAny || a.Discovery || n.isUnindexed() {
			lists = append(lists, n.all)
			continue
		}
		lists = n.listsForResource(lists, a.Resource)
		if a.Parent != "" {
			lists = n.listsForResource(lists, a.Parent)
		}
		for _, alias := range a.Aliases {
			lists = n.listsForResource(lists, alias)
		}
		for _, glob := range a.MayTouch {
			lists = n.listsForStem(lists, stemOf(glob))
		}
		if a.Within != "" {
			lists = n.listsForResource(lists, a.Within)
		}
		lists = prune(lists)
	}
	return lists
}

// prune drops the empty lists, and the repeated ones where there are many: aliases and segments may lead to the same few.
func prune(lists [][]int) [][]int {
	lists = slices.DeleteFunc(lists, func(list []int) bool { return len(list) == 0 })
	if len(lists) <= 16 {
		return lists
	}
	seen := map[*int]bool{}
	return slices.DeleteFunc(lists, func(list []int) bool {
		again := seen[&list[0]]
		seen[&list[0]] = true
		return again
	})
}
