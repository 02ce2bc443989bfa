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
	decides []*wish
}

// A wish is a need, and the rule that would meet it.
type wish struct {
	*need
	shape
	grant string
	// hostWide says that the rule has no pattern, and widened that its pattern has wildcards for want of a way to write the name.
	hostWide, widened bool
	// obstacle says why no rule is written for it.
	obstacle string
}

func (w *wish) on() string {
	if w.hostWide {
		return ""
	}
	return w.String()
}

// A draft is the rules of one place.
type draft struct {
	*account
	lang  *language
	rules []*rule
	// met are the wishes that the rules allow, and unmet the others.
	met, unmet []*wish
}

// compose drafts the rules of an account. Reads are allowed by the scope, unless one was refused there.
func compose(a *account, lang *language) *draft {
	d := &draft{account: a, lang: lang}
	d.fill(false)
	isRead := func(n *need) bool { return n.Effect == protocols.Read }
	if !hintsOf(a.protocol).ReadsAreHostWide && slices.ContainsFunc(d.reopened(), isRead) {
		d = &draft{account: a, lang: lang}
		d.fill(true)
	}
	for _, n := range d.reopened() {
		d.shut(n)
	}
	return d
}

// fill writes the rules for all that passed. With tight, reads are allowed by name, and not by their scope.
func (d *draft) fill(tight bool) {
	var wishes, preparing []*wish
	for _, n := range sorted(d.passed) {
		if w := d.wish(n, tight); n.prepares() {
			preparing = append(preparing, w)
		} else {
			wishes = append(wishes, w)
		}
	}
	widen(wishes)
	d.meet(wishes)
	// These need a rule of their own only where nothing came of them. Reads go last, since any rule passes a handshake.
	slices.SortStableFunc(preparing, func(a, b *wish) int { return cmp.Compare(a.rank(), b.rank()) })
	f := d.firewall()
	for _, w := range preparing {
		switch {
		case d.decide(f, w.need).Verdict == firewall.Allow && w.folded == "":
			d.met = append(d.met, w)
		case w.Effect != protocols.Read &&
			slices.ContainsFunc(sorted(d.refused), func(n *need) bool { return outline(n).scope == w.scope }):
			w.obstacle, d.unmet = "it only prepared what was refused", append(d.unmet, w)
		default:
			d.meet([]*wish{w})
			f = d.firewall()
		}
	}
	d.attribute()
}

// rank orders the wishes that only prepare others: writes first, then reads, and last the handshakes.
func (w *wish) rank() int {
	switch {
	case w.Effect != protocols.Read:
		return 0
	case !w.Discovery:
		return 1
	case !w.hostWide:
		return 2
	}
	return 3
}

// wish works out the narrowest rule for one need.
func (d *draft) wish(n *need, tight bool) *wish {
	w := &wish{need: n, shape: outline(n), grant: d.lang.grant(&n.Action)}
	reads := w.grant == readOnly
	hints := hintsOf(n.Protocol)
	tight = tight && n.folded == ""
	var ok bool
	switch {
	case w.grant == "":
		w.obstacle = cmp.Or(n.caveat, n.Note, "its verb cannot be written safely")
		return w
	case hints.Unsafe != nil && hints.Unsafe(&n.Action) != "":
		w.obstacle = hints.Unsafe(&n.Action)
		return w
	case n.MayTouchAny:
		// Some protocols have actions with no resource to name. Elsewhere, an odd path must not open a whole host.
		w.hostWide = hints.HasHostWideActions || reads && w.scope == "" && !tight
		if !w.hostWide {
			w.obstacle = "it could touch anything at this host"
		}
		return w
	case reads && w.scope == "" && !tight:
		w.hostWide = true
		return w
	case reads && w.scope != "" && (!tight || n.prepares()):
		literal := strings.TrimSuffix(w.scope, "/**")
		w.stem, w.tail = w.scope, nil
		ok = isLiteral(literal) && strings.HasPrefix(n.Resource, literal)
	case n.folded != "":
		w.tail, ok = strings.Split(n.folded[len(w.stem):], "/"), true
	default:
		w.shape, w.widened, ok = w.safe()
		ok = ok && (!w.widened || n.Effect != protocols.Secret)
		if w.nameIsUnknown {
			w.stem, w.tail = n.Resource+"/", []string{"**"}
		}
	}
	if !ok || d.lang.pattern(d.protocol, w.on()) == "" {
		w.hostWide = n.Discovery
		if !w.hostWide {
			w.obstacle = "its name cannot be written safely"
		}
	}
	return w
}

// widen generalises among the wishes that have one grant and one stem. A secret keeps its name. So does what may be
// destroyed, where a wildcard would stand for its whole collection.
func widen(wishes []*wish) {
	kin := map[[2]string][]*shape{}
	exact := map[*wish][]string{}
	for _, w := range wishes {
		if w.Effect == protocols.Destructive || w.Effect == protocols.Unknown {
			exact[w] = slices.Clone(w.tail)
		}
		key := [2]string{w.grant, w.stem}
		if w.obstacle == "" && !w.hostWide && w.Effect != protocols.Secret {
			kin[key] = append(kin[key], &w.shape)
		}
	}
	for _, shapes := range kin {
		generalise(shapes)
	}
	for w, tail := range exact {
		if w.sweeps() {
			w.tail = tail
		}
	}
}

// meet adds the rules for some wishes, and sees to it that no rule stands in the way of a later one.
func (d *draft) meet(wishes []*wish) {
	byPattern := map[string]*rule{}
	for _, r := range d.rules {
		byPattern[r.on] = r
	}
	for _, w := range wishes {
		if w.obstacle == "" && !w.hostWide && d.lang.pattern(d.protocol, w.on()) == "" {
			w.obstacle = "its name cannot be written safely"
		}
		if w.obstacle != "" {
			d.unmet = append(d.unmet, w)
			continue
		}
		if byPattern[w.on()] == nil {
			byPattern[w.on()] = &rule{verdict: firewall.Allow, on: w.on(), scope: w.scope}
		}
		byPattern[w.on()].add(w.grant)
		d.met = append(d.met, w)
	}
	// An allow is final for its pattern, so one within a scope that may be read has to say so again.
	for _, r := range byPattern {
		around := byPattern[r.scope]
		if around != nil && slices.Contains(around.list, readOnly) {
			r.add(readOnly)
		}
	}
	d.rules = slices.SortedFunc(maps.Values(byPattern), narrowFirst)
	d.clearTheWay()
}

// clearTheWay adds a wish's grant to each earlier rule that would refuse it, until none does or none can be added.
func (d *draft) clearTheWay() {
	pending := d.met
	for grown := true; grown && len(pending) > 0; {
		grown = false
		f := d.firewall()
		var refused []*wish
		for _, w := range pending {
			decision := d.decide(f, w.need)
			if decision.Verdict == firewall.Allow {
				continue
			}
			refused = append(refused, w)
			if r := d.ruleOf(decision); r != nil && r.add(w.grant) {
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

// attribute tells each rule what it decides, and drops those that decide nothing.
func (d *draft) attribute() {
	f := d.firewall()
	d.met = slices.DeleteFunc(d.met, func(w *wish) bool {
		decision := d.decide(f, w.need)
		r := d.ruleOf(decision)
		if decision.Verdict != firewall.Allow || r == nil {
			w.obstacle, d.unmet = "no rule can allow it", append(d.unmet, w)
			return true
		}
		if w.folded != "" { // it stands for more than the one action, which an earlier rule may have
			r = d.rules[slices.IndexFunc(d.rules, func(r *rule) bool { return r.on == w.on() })]
		}
		r.decides = append(r.decides, w)
		return false
	})
	d.rules = slices.DeleteFunc(d.rules, func(r *rule) bool { return r.decides == nil })
}

// reopened returns what a rule refused in the recording, and the draft allows.
func (d *draft) reopened() []*need {
	f := d.firewall()
	return slices.DeleteFunc(sorted(d.refused), func(n *need) bool {
		return !n.culprit || n.prepares() || d.passed[n.key()] != nil || d.decide(f, n).Verdict != firewall.Allow
	})
}

// shut puts a deny for a need before the other rules, unless that would refuse something that passed.
func (d *draft) shut(n *need) {
	verb := d.lang.verb(d.protocol, n.Verb)
	if verb == "" || !isLiteral(n.Resource) || d.lang.pattern(d.protocol, n.Resource) == "" ||
		d.decide(d.firewall(), n).Verdict != firewall.Allow {
		return
	}
	at := slices.IndexFunc(d.rules, func(r *rule) bool { return r.verdict == firewall.Allow })
	d.rules = slices.Insert(d.rules, at, &rule{verdict: firewall.Deny, list: []string{verb}, on: n.Resource})
	f := d.firewall()
	if slices.ContainsFunc(d.met, func(w *wish) bool { return d.decide(f, w.need).Verdict != firewall.Allow }) {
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
