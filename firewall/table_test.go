package firewall

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"verbot/protocols"
)

func TestTheIndexHidesNoRuleThatCoversAnAction(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	path := func(parts ...string) string {
		picked := make([]string, 1+rng.IntN(4))
		for i := range picked {
			picked[i] = parts[rng.IntN(len(parts))]
		}
		return strings.Join(picked, "/")
	}
	glob := func() string { return path("a", "b", "B", "", "*", "**", "a*", "**b") }
	resource := func() string { return path("a", "A", "b", "ab", "") }
	for range 200 {
		rules := make([]Rule, 20)
		for i := range rules {
			rules[i] = Rule{Protocol: Any, On: NewPattern(glob())}
		}
		nodes := NewTable(rules, Rule{}).nodesFor(protocols.Endpoint{Host: "h"})
		for _, a := range []protocols.Action{{}, {ResourceHints: protocols.ResourceHints{Parent: resource()}}, {
			ResourceHints: protocols.ResourceHints{Aliases: []string{resource()}},
		}, {
			ResourceHints: protocols.ResourceHints{Within: glob()},
		}, {
			ResourceHints: protocols.ResourceHints{MayTouch: []string{glob()}},
		}} {
			a.Protocol, a.Resource = protocols.WebProtocol, resource()
			found := slices.Concat(candidates(nil, nodes, &a)...)
			for i, r := range rules {
				if r.covers(&a) != never && !slices.Contains(found, i) {
					t.Fatalf("%q covers %#v, and is no candidate", r.On, a)
				}
			}
		}
	}
}

func TestRulesThatDifferAfterAWildcardAreIndexed(t *testing.T) {
	for _, form := range []string{"/*/%d", "/repos/*/%d/issues/**", "/**/v1/%d"} {
		var rules []string
		for i := range 1000 {
			rules = append(rules, "deny web h on "+fmt.Sprintf(form, i))
		}
		last := fmt.Sprintf(form, 999)
		policy := table(t, strings.Join(rules, ";")+";ask web h on "+last)
		to, actions := request(t, "GET h"+strings.ReplaceAll(last, "*", "x"))
		found := slices.Concat(candidates(nil, policy.nodesFor(to), &actions[0])...)
		found = slices.Compact(slices.Sorted(slices.Values(found)))
		if len(found) > 4 {
			t.Errorf("%s: a decision looks at %d rules", form, len(found))
		}
		if by, ok := policy.shadowedBy(1000); !ok || by != 999 {
			t.Errorf("%s: the last rule is shadowed by %d, %t", form, by, ok)
		}
	}
}
