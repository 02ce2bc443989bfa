package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"verbot/internal/firewall"
	"verbot/internal/protocols"
	"verbot/internal/text"
)

// lines returns what was refused and by which rule, then why and what to do about it, where that helps.
func (r *refusal) lines(req *protocols.Request, actions []protocols.Action) []string {
	shown := *cmp.Or(r.Action, &actions[0])
	shown.Resource = text.Clip(shown.Resource, 512)
	lines := []string{fmt.Sprintf("verbot: refused %s %v", shown, r)}
	switch a := r.Action; {
	case a == nil:
	case a.Note != "":
		lines = append(lines, "verbot: "+text.Clip(a.Note, 512))
	case a.Anywhere:
		lines = append(lines, "verbot: servers differ in how they read this path, so it passes no rule that has a pattern; send it in its plain form")
	}
	if rule := suggestion(r.Decision, req.To, actions); rule != "" {
		lines = append(lines, "verbot: if this is needed, ask the user to put this line before the other rules of the policy: "+rule)
	}
	for i := range lines {
		lines[i] = text.Printable(lines[i])
	}
	return lines
}

// suggestion returns a narrow rule that would allow the action, and what else the request does to the same resource.
func suggestion(r firewall.Decision, to protocols.Endpoint, actions []protocols.Action) string {
	a := r.Action
	byCheck := r.Rule == nil || r.Reason != "" && r.Verdict == firewall.Deny // which no such rule would lift
	if byCheck || a != nil && a.Anywhere {
		return ""
	}
	host := to.Exactly()
	if a == nil {
		return "allow tcp " + host
	}
	list, related := []string{string(firewall.ReadOnly)}, []protocols.Action{*a}
	if a.Protocol != protocols.WebProtocol {
		list[0] = string(cmp.Or(r.Rule.Mode, firewall.ReadOnly)) // the new rule is final, and must take nothing away
		related = slices.DeleteFunc(slices.Clone(actions), func(b protocols.Action) bool { return b.Resource != a.Resource })
	}
	for _, b := range related {
		if item := grant(b); item != "" && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	rule := fmt.Sprintf("allow %s %s %s", a.Protocol, host, strings.Join(list, ","))
	hostIsClosed := r.Rule.Verdict == firewall.Deny && r.Rule.Protocol == firewall.Any
	switch {
	// Whoever needs one read of a host will need others.
	case a.Effect == protocols.Read && r.Rule.On.Matches("") && (a.Protocol == protocols.WebProtocol || hostIsClosed):
		return rule
	// The guest chose the resource, and a wildcard or a quote in it would make the rule say something else.
	case len(a.Resource) > 200 || strings.ContainsAny(a.Resource, "*\"\\?%#,{ ") || text.ASCII(a.Resource) != a.Resource:
		return ""
	case a.Within == a.Resource+"/*": // a collection, whose items will be asked for next
		return rule + " on " + a.Resource + "/**"
	}
	return rule + " on " + a.Resource
}

// grant returns the narrowest item of a list that allows an action beside a mode, or "" if it needs none.
func grant(a protocols.Action) string {
	switch {
	case a.Effect == protocols.Read:
		return ""
	case a.Unusual, a.Verb == "", a.Protocol == protocols.WebProtocol && !slices.Contains(protocols.WebVerbs(), a.Verb):
		return a.Effect.String()
	}
	return cmp.Or(a.Family, a.Verb)
}
