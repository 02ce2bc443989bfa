package workspace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
)

const (
	maxCounted  = 1000 // hosts, and kinds of refusal
	maxRefusals = 10   // that are shown
)

// A trafficSummary sums up the traffic of a workspace while one command runs.
type trafficSummary struct {
	requests, refused, observed int
	hosts                       map[string]bool
	refusals                    map[refusalKind]*refusalCount
}

// A refusalKind groups the refusals that the same rule would allow.
type refusalKind struct{ at, rule, suggestion, deniedBy string }

type refusalCount struct {
	refusalKind
	first           string
	count, position int
}

func (t *trafficSummary) add(r *trace.Record) {
	if r.Kind != trace.Request && r.Kind != trace.Firewall || r.Quiet {
		return
	}
	t.requests++
	if t.hosts == nil {
		t.hosts = map[string]bool{}
		t.refusals = map[refusalKind]*refusalCount{}
	}
	if len(t.hosts) < maxCounted {
		t.hosts[r.Host] = true
	}
	switch {
	case r.Observed:
		t.observed++
	case r.Passed() || r.Verdict == "":
		return
	default:
		t.refused++
	}
	kind := refusalKind{protocols.Endpoint{Host: r.Host, Port: r.Port}.String(), r.Rule, r.Suggestion, r.DeniedBy}
	if t.refusals[kind] == nil && len(t.refusals) < maxCounted {
		first := "a connection"
		i := slices.IndexFunc(r.Actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
		if len(r.Actions) > 0 {
			first = r.Actions[max(i, 0)].String()
		}
		t.refusals[kind] = &refusalCount{refusalKind: kind, first: text.Truncate(first, 120), position: len(t.refusals)}
	}
	if c := t.refusals[kind]; c != nil {
		c.count++
	}
}

func pluralize(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// String is empty if there has been no traffic.
func (t *trafficSummary) String() string {
	if t.requests == 0 {
		return ""
	}
	lines := []string{
		fmt.Sprintf("verbot: %s to %s, %d refused", pluralize(t.requests, "request"), pluralize(len(t.hosts), "host"), t.refused),
	}
	if t.observed > 0 {
		lines[0] += fmt.Sprintf("; --observe has FORWARDED %d that the rules do not allow", t.observed)
	}
	all := slices.SortedFunc(maps.Values(t.refusals), func(a, b *refusalCount) int {
		return cmp.Or(b.count-a.count, a.position-b.position)
	})
	for _, c := range all[:min(len(all), maxRefusals)] {
		lines = append(lines, fmt.Sprintf("  %d x %s at %s, by %s", c.count, c.first, c.at, c.rule))
		switch {
		case c.suggestion != "":
			lines = append(lines, "      to allow it, put first: "+c.suggestion)
		case c.deniedBy != "":
			lines = append(lines, "      your deny at "+c.deniedBy+" covers it, so no rule is offered")
		}
	}
	if len(all) > maxRefusals {
		lines = append(lines, fmt.Sprintf("  and %d more kinds; see verbot trace show", len(all)-maxRefusals))
	}
	for i := range lines {
		lines[i] = text.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}
