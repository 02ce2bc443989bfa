package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
)

// maxNotAllowed is how many of the actions that no rule is written for are listed at one place.
const maxNotAllowed = 20

// A policyText is the text of a policy, in paragraphs whose comments line up.
type policyText struct {
	out   strings.Builder
	lines [][2]string
}

// line adds a statement and its comment, either of which may be empty. Nothing in the comment can end the line.
func (p *policyText) line(statement, comment string) {
	p.lines = append(p.lines, [2]string{statement, text.ASCII(comment)})
}

func (p *policyText) endParagraph() {
	const widest = 100 // a longer statement does not push the other comments to the right
	width := 0
	for _, l := range p.lines {
		if l[1] != "" && len(l[0]) <= widest {
			width = max(width, len(l[0]))
		}
	}
	if p.lines != nil && p.out.Len() > 0 {
		p.out.WriteByte('\n')
	}
	for _, l := range p.lines {
		switch {
		case l[0] == "":
			fmt.Fprintf(&p.out, "# %s\n", l[1])
		case l[1] == "":
			fmt.Fprintln(&p.out, l[0])
		default:
			fmt.Fprintf(&p.out, "%-*s  # %s\n", width, l[0], l[1])
		}
	}
	p.lines = nil
}

// write returns the policy.
func (c *collector) write(syntax *ruleSyntax) string {
	c.dropSessionOpenings()
	var drafts []*draft
	order := protocolOrder()
	byHostAndProtocol := func(a, b *targetNeeds) int {
		return cmp.Or(cmp.Compare(a.to.Host, b.to.Host), cmp.Compare(a.to.Port, b.to.Port),
			slices.Index(order, a.protocol)-slices.Index(order, b.protocol))
	}
	for _, a := range slices.SortedFunc(maps.Values(c.byTarget), byHostAndProtocol) {
		if a.protocol == firewall.TCP {
			drafts = append(drafts, &draft{targetNeeds: a, syntax: syntax})
		} else {
			drafts = append(drafts, newDraft(a, syntax))
		}
	}
	presets := c.usePresets(drafts, syntax)

	var p policyText
	p.line("", "Learnt by verbot from a recording. Read it before you enforce it: it allows whatever was done, wanted or not.")
	if c.lost > 0 {
		p.line("", fmt.Sprintf("Left out, past the limits or for want of a valid host: %d.", c.lost))
	}
	for rest := drafts; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].to == rest[0].to {
			n++
		}
		p.endParagraph()
		p.host(rest[:n])
		rest = rest[n:]
	}
	p.endParagraph()
	for _, name := range presets {
		p.line("use "+name, "")
	}
	p.endParagraph()
	p.refusals(drafts, offersOf(syntax.load(p.out.String())))
	p.endParagraph()
	p.credentials(c.credentials)
	p.endParagraph()
	p.line("default deny", "")
	p.endParagraph()
	return p.out.String()
}

// host writes the rules of one endpoint.
func (p *policyText) host(drafts []*draft) {
	last := drafts[len(drafts)-1]
	if last.to == placeholderCluster {
		p.line("", "An audit log names no host. Put your API server's here, or learn again with --host HOST:PORT.")
	}
	for _, d := range drafts {
		if d.protocol == firewall.TCP {
			p.flows(d, slices.ContainsFunc(drafts[1:], func(other *draft) bool { return len(other.passed) > 0 }))
		}
		for _, r := range d.rules {
			p.line(d.text(r), r.comment())
		}
		if d != last && d.protocol != firewall.TCP && last.protocol == protocols.WebProtocol && len(last.rules) > 0 &&
			!slices.ContainsFunc(d.rules, func(r *rule) bool { return r.on == "" }) {
			p.line(d.text(&rule{verdict: firewall.Deny}), "or the web rules would decide the rest")
		}
		for _, w := range d.notAllowed[:min(len(d.notAllowed), maxNotAllowed)] {
			p.line("", fmt.Sprintf("not allowed, %s: %s at %s: %s",
				times(w.count), describe(w.need), hostPort(d.to), text.Truncate(w.whyNoRule, maxWritten)))
		}
		if more := len(d.notAllowed) - maxNotAllowed; more > 0 {
			p.line("", fmt.Sprintf("and %d more", more))
		}
	}
}

// flows writes the rule for connections that were not read. It would switch off the others, if there are any.
func (p *policyText) flows(d *draft, inspected bool) {
	for _, n := range d.passed {
		if statement := d.text(&rule{verdict: firewall.Allow}); inspected {
			p.line("# "+statement, "unread, "+times(n.count)+"; left out, since it would pass what the next rules read")
		} else {
			p.line(statement, "unknown: passed unread, "+times(n.count))
		}
	}
}

func (p *policyText) credentials(used map[string][]string) {
	for _, name := range slices.Sorted(maps.Keys(used)) {
		if presetThatBrings(name) != "" {
			continue
		} else if p.lines == nil {
			p.line("", "These credentials were used. Copy their lines from the policy of the recording.")
		}
		p.line("", fmt.Sprintf("credential %s ...  (at %s)",
			text.Truncate(name, 64), strings.Join(slices.Sorted(slices.Values(used[name])), ", ")))
	}
}

// text returns a rule as a statement.
func (d *draft) text(r *rule) string {
	words := []string{r.verdict.String(), d.protocol, exactly(d.to)}
	if r.list != nil {
		words = append(words, strings.Join(r.list, ","))
	}
	if r.on != "" {
		words = append(words, "on", d.syntax.pattern(d.protocol, r.on))
	}
	return strings.Join(words, " ")
}

// comment counts what a rule allows beyond reads, and says where it is wider than what was seen.
func (r *rule) comment() string {
	if r.verdict == firewall.Deny {
		return "refused in the recording, and a later rule would allow it"
	}
	counts := map[protocols.Effect]map[string]int{}
	caveats := map[string]bool{}
	for _, w := range r.decides {
		if w.prepares() && (!slices.Contains(r.list, w.listItem) || slices.ContainsFunc(r.decides, isChange)) {
			continue
		}
		if counts[w.Effect] == nil {
			counts[w.Effect] = map[string]int{}
		}
		counts[w.Effect][w.Verb] += w.count
		caveats[w.caveat] = true
		if caveat := hintsOf(w.Protocol).Caveat; caveat != nil {
			caveats[caveat(&w.Action)] = true
		}
		if w.widened {
			caveats["a wildcard stands for what cannot be written safely"] = true
		}
		if w.collapsedTo != "" && w.Effect != protocols.Read {
			caveats["too many names to keep apart"] = true
		}
	}
	var parts []string
	for _, effect := range []protocols.Effect{protocols.Write, protocols.Destructive, protocols.Secret, protocols.Unknown} {
		var verbs []string
		for _, verb := range slices.Sorted(maps.Keys(counts[effect])) {
			verbs = append(verbs, fmt.Sprint(counts[effect][verb], " ", verb))
		}
		if verbs != nil {
			parts = append(parts, effect.String()+": "+strings.Join(verbs, ", "))
		}
	}
	delete(caveats, "")
	return strings.Join(append(parts, slices.Sorted(maps.Keys(caveats))...), "; ")
}

func isChange(w *candidateRule) bool { return !w.prepares() && w.Effect != protocols.Read }

func describe(n *need) string {
	a := n.Action
	a.Resource = text.Truncate(a.Resource, maxWritten)
	return a.String()
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprint(n, " times")
}
