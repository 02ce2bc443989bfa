package learn

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"verbot/firewall"
	"verbot/protocols"
)

// A rule is a line of a draft.
type rule struct {
	verdict firewall.Verdict
	list    []string
	// on is its glob, or "" for the whole host, and scope is that of the resources that it is for.
	on, scope string
	// decides are the needs that it is the rule for.
	decides []*candidateRule
}

// A candidateRule is a need, and the rule that would allow it.
type candidateRule struct {
	*need
	resourceParts
	listItem string
	// hostWide says that the rule has no pattern, and widened that its pattern has wildcards for want of a way to write the name.
	hostWide, widened bool
	// whyNoRule says why no rule is written for it.
	whyNoRule string
}

func (c *candidateRule) on() string {
	if c.hostWide {
		return ""
	}
	return c.String()
}

// A draft is the rules of one target.
type draft struct {
	*targetNeeds
	syntax *ruleSyntax
	rules  []*rule
	// allowed are the candidates whose needs the rules allow, and notAllowed the others.
	allowed, notAllowed []*candidateRule
}

// newDraft drafts the rules of a target. Reads are allowed by the scope, unless one was refused there.
func newDraft(a *targetNeeds, syntax *ruleSyntax) *draft {
	d := &draft{targetNeeds: a, syntax: syntax}
	d.fill(false)
	isRead := func(n *need) bool { return n.Effect == protocols.Read }
	if !hintsOf(a.protocol).ReadsAreHostWide && slices.ContainsFunc(d.refusedButAllowed(), isRead) {
		d = &draft{targetNeeds: a, syntax: syntax}
		d.fill(true)
	}
	for _, n := range d.refusedButAllowed() {
		d.addDeny(n)
	}
	return d
}

// fill writes the rules for all that passed. With readsByName, reads are allowed by name, and not by their scope.
func (d *draft) fill(readsByName bool) {
	var candidates, preparing []*candidateRule
	for _, n := range sorted(d.passed) {
		c := d.candidateFor(n, readsByName)
		if n.prepares() {
			preparing = append(preparing, c)
		} else {
			candidates = append(candidates, c)
		}
	}
	generaliseCandidates(candidates)
	d.addRules(candidates)
	// These need a rule of their own only where nothing came of them. Reads go last, since any rule passes a handshake.
	slices.SortStableFunc(preparing, func(a, b *candidateRule) int { return cmp.Compare(a.rank(), b.rank()) })
	f := d.firewall()
	for _, c := range preparing {
		switch {
		case d.decide(f, c.need).Verdict == firewall.Allow && c.collapsedTo == "":
			d.allowed = append(d.allowed, c)
		case c.Effect != protocols.Read && d.refusedIn(c.scope):
			c.whyNoRule = "it only prepared what was refused"
			d.notAllowed = append(d.notAllowed, c)
		default:
			d.addRules([]*candidateRule{c})
			f = d.firewall()
		}
	}
	d.assignCandidates()
}

// refusedIn reports whether the recording refused something in a scope.
func (d *draft) refusedIn(scope string) bool {
	return slices.ContainsFunc(sorted(d.refused), func(n *need) bool { return splitResource(n).scope == scope })
}

// rank orders the candidates that only prepare others: writes first, then reads, and last the handshakes.
func (c *candidateRule) rank() int {
	switch {
	case c.Effect != protocols.Read:
		return 0
	case !c.Discovery:
		return 1
	case !c.hostWide:
		return 2
	}
	return 3
}

// candidateFor works out the narrowest rule for one need.
func (d *draft) candidateFor(n *need, readsByName bool) *candidateRule {
	c := &candidateRule{need: n, resourceParts: splitResource(n), listItem: d.syntax.listItem(&n.Action)}
	reads := c.listItem == readOnly
	hints := hintsOf(n.Protocol)
	readsByName = readsByName && n.collapsedTo == ""
	var ok bool
	switch {
	case c.listItem == "":
		c.whyNoRule = cmp.Or(n.caveat, n.Note, "its verb cannot be written safely")
		return c
	case hints.Unsafe != nil && hints.Unsafe(&n.Action) != "":
		c.whyNoRule = hints.Unsafe(&n.Action)
		return c
	case n.MayTouchAny:
		// Some protocols have actions with no resource to name. Elsewhere, an odd path must not open a whole host.
		c.hostWide = hints.HasHostWideActions || reads && c.scope == "" && !readsByName
		if !c.hostWide {
			c.whyNoRule = "it could touch anything at this host"
		}
		return c
	case reads && c.scope == "" && !readsByName:
		c.hostWide = true
		return c
	case reads && c.scope != "" && (!readsByName || n.prepares()):
		literal := strings.TrimSuffix(c.scope, "/**")
		c.stem, c.tail = c.scope, nil
		ok = isLiteral(literal) && strings.HasPrefix(n.Resource, literal)
	case n.collapsedTo != "":
		c.tail = strings.Split(n.collapsedTo[len(c.stem):], "/")
		ok = true
	default:
		c.resourceParts, c.widened, ok = c.escaped()
		ok = ok && (!c.widened || n.Effect != protocols.Secret)
		if c.nameIsUnknown {
			c.stem = n.Resource + "/"
			c.tail = []string{"**"}
		}
	}
	if !ok || d.syntax.pattern(d.protocol, c.on()) == "" {
		c.hostWide = n.Discovery
		if !c.hostWide {
			c.whyNoRule = "its name cannot be written safely"
		}
	}
	return c
}

// generaliseCandidates generalises among the candidates that have one list item and one stem. A secret keeps its name. So does what may be
// destroyed, where a wildcard would stand for its whole collection.
func generaliseCandidates(candidates []*candidateRule) {
	groups := map[[2]string][]*resourceParts{}
	exact := map[*candidateRule][]string{}
	for _, c := range candidates {
		if c.Effect == protocols.Destructive || c.Effect == protocols.Unknown {
			exact[c] = slices.Clone(c.tail)
		}
		key := [2]string{c.listItem, c.stem}
		if c.whyNoRule == "" && !c.hostWide && c.Effect != protocols.Secret {
			groups[key] = append(groups[key], &c.resourceParts)
		}
	}
	for _, shapes := range groups {
		generalise(shapes)
	}
	for c, tail := range exact {
		if c.coversCollection() {
			c.tail = tail
		}
	}
}

// addRules adds the rules for some candidates, and sees to it that no rule stands in the way of a later one.
func (d *draft) addRules(candidates []*candidateRule) {
	byPattern := map[string]*rule{}
	for _, r := range d.rules {
		byPattern[r.on] = r
	}
	for _, c := range candidates {
		if c.whyNoRule == "" && !c.hostWide && d.syntax.pattern(d.protocol, c.on()) == "" {
			c.whyNoRule = "its name cannot be written safely"
		}
		if c.whyNoRule != "" {
			d.notAllowed = append(d.notAllowed, c)
			continue
		}
		if byPattern[c.on()] == nil {
			byPattern[c.on()] = &rule{verdict: firewall.Allow, on: c.on(), scope: c.scope}
		}
		byPattern[c.on()].add(c.listItem)
		d.allowed = append(d.allowed, c)
	}
	// An allow is final for its pattern, so one within a scope that may be read has to say so again.
	for _, r := range byPattern {
		around := byPattern[r.scope]
		if around != nil && slices.Contains(around.list, readOnly) {
			r.add(readOnly)
		}
	}
	d.rules = slices.SortedFunc(maps.Values(byPattern), narrowFirst)
	d.extendEarlierRules()
}

// extendEarlierRules adds a candidate's list item to each earlier rule that would refuse it, until none does or none can be added.
func (d *draft) extendEarlierRules() {
	pending := d.allowed
	for grown := true; grown && len(pending) > 0; {
		grown = false
		f := d.firewall()
		var refused []*candidateRule
		for _, c := range pending {
			decision := d.decide(f, c.need)
			if decision.Verdict == firewall.Allow {
				continue
			}
			refused = append(refused, c)
			if r := d.ruleOf(decision); r != nil && r.add(c.listItem) {
				grown = true
			}
		}
		pending = refused
	}
}

// add reports whether the item is new.
func (r *rule) add(item string) bool {
	if slices.Contains(r.list, item) {
		return false
	}
	r.list = append(r.list, item)
	slices.SortFunc(r.list, func(a, b string) int {
		// The mode goes first.
		return cmp.Or(cmp.Compare(strings.TrimPrefix(a, readOnly), strings.TrimPrefix(b, readOnly)), cmp.Compare(a, b))
	})
	return true
}

// narrowFirst orders rules so that none comes after one that holds it.
func narrowFirst(a, b *rule) int {
	breadth := func(r *rule) int {
		switch r.on {
		case "":
			return 4
		case r.scope:
			return 3
		}
		return min(strings.Count(r.on, "*"), 1) + min(strings.Count(r.on, "**"), 1)
	}
	literals := func(r *rule) int {
		if breadth(r) == 0 {
			return 0
		}
		return len(r.on) - strings.Count(r.on, "*")
	}
	if a.on == "" || b.on == "" {
		return breadth(a) - breadth(b)
	}
	last := func(scope string) string { return strings.Replace(scope, "**", "\xff", 1) } // so that a region follows its buckets
	return cmp.Or(cmp.Compare(last(a.scope), last(b.scope)), breadth(a)-breadth(b), literals(b)-literals(a), cmp.Compare(a.on, b.on))
}

// assignCandidates tells each rule what it decides, and drops those that decide nothing.
func (d *draft) assignCandidates() {
	f := d.firewall()
	d.allowed = slices.DeleteFunc(d.allowed, func(c *candidateRule) bool {
		decision := d.decide(f, c.need)
		r := d.ruleOf(decision)
		if decision.Verdict != firewall.Allow || r == nil {
			c.whyNoRule = "no rule can allow it"
			d.notAllowed = append(d.notAllowed, c)
			return true
		}
		if c.collapsedTo != "" { // it stands for more than the one action, which an earlier rule may have
			r = d.rules[slices.IndexFunc(d.rules, func(r *rule) bool { return r.on == c.on() })]
		}
		r.decides = append(r.decides, c)
		return false
	})
	d.rules = slices.DeleteFunc(d.rules, func(r *rule) bool { return r.decides == nil })
}

// refusedButAllowed returns what a rule refused in the recording, and the draft allows.
func (d *draft) refusedButAllowed() []*need {
	f := d.firewall()
	return slices.DeleteFunc(sorted(d.refused), func(n *need) bool {
		return !n.refusedAlone || n.prepares() || d.passed[n.key()] != nil || d.decide(f, n).Verdict != firewall.Allow
	})
}

// addDeny puts a deny for a need before the other rules, unless that would refuse something that passed.
func (d *draft) addDeny(n *need) {
	verb := d.syntax.verb(d.protocol, n.Verb)
	if verb == "" || !isLiteral(n.Resource) || d.syntax.pattern(d.protocol, n.Resource) == "" ||
		d.decide(d.firewall(), n).Verdict != firewall.Allow {
		return
	}
	at := slices.IndexFunc(d.rules, func(r *rule) bool { return r.verdict == firewall.Allow })
	d.rules = slices.Insert(d.rules, at, &rule{verdict: firewall.Deny, list: []string{verb}, on: n.Resource})
	f := d.firewall()
	if slices.ContainsFunc(d.allowed, func(c *candidateRule) bool { return d.decide(f, c.need).Verdict != firewall.Allow }) {
		d.rules = slices.Delete(d.rules, at, at+1)
	}
}

// firewall returns one that judges by the draft alone. The source of each rule is its index.
func (d *draft) firewall() *firewall.Firewall {
	rules := make([]firewall.Rule, len(d.rules))
	for i, r := range d.rules {
		rules[i] = firewall.Rule{Verdict: r.verdict, Protocol: d.protocol, On: firewall.NewPattern(r.on), Source: strconv.Itoa(i)}
		for _, item := range r.list {
			var effect protocols.Effect
			verb, name, isPair := strings.Cut(strings.TrimSuffix(item, ")"), "(")
			switch {
			case item == readOnly:
				rules[i].Mode = firewall.ReadOnly
			case isPair && effect.UnmarshalText([]byte(name)) == nil:
				rules[i].Pairs = append(rules[i].Pairs, firewall.Pair{Verb: firewall.NewPattern(verb), Effect: effect})
			default:
				bare := strings.TrimPrefix(item, hintsOf(d.protocol).VerbPrefix)
				rules[i].Verbs = append(rules[i].Verbs, firewall.NewPattern(item), firewall.NewPattern(bare))
			}
		}
	}
	return firewall.New(firewall.NewTable(rules, firewall.Rule{}), nil)
}

func (d *draft) decide(f *firewall.Firewall, n *need) firewall.Decision {
	return f.Decide(d.to, []protocols.Action{n.Action})
}

// ruleOf returns nil where the default has decided.
func (d *draft) ruleOf(decision firewall.Decision) *rule {
	if decision.Rule == nil {
		return nil
	}
	i, err := strconv.Atoi(decision.Rule.Source)
	if err != nil {
		return nil
	}
	return d.rules[i]
}
