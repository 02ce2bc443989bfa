package firewall_test

import (
	"strings"
	"testing"

	"verbot/firewall"
)

// lookupTable reads rules of the form "VERDICT HOST[:PORTS] [VERB]", with commas between them.
func lookupTable(t *testing.T, text string, fallback firewall.Verdict) *firewall.Table {
	verdicts := map[string]firewall.Verdict{"allow": firewall.Allow, "ask": firewall.Ask, "deny": firewall.Deny}
	var rules []firewall.Rule
	for line := range strings.SplitSeq(text, ",") {
		words := strings.Fields(line)
		host, ports, err := firewall.ParseHost(words[1])
		if err != nil {
			t.Fatal(err)
		}
		rule := firewall.Rule{Verdict: verdicts[words[0]], Protocol: "web", Host: host, Ports: ports}
		if len(words) > 2 {
			rule.Verbs = []firewall.Pattern{{}}
		}
		rules = append(rules, rule)
	}
	return firewall.NewTable(rules, firewall.Rule{Verdict: fallback})
}

func TestAllowsByName(t *testing.T) {
	for _, c := range []struct {
		policy, base string
		want         bool
	}{
		{policy: "allow db.test", want: true},
		{policy: "allow =db.test:27017", want: true},
		{policy: "deny db.test POST, allow db.test", want: true},
		{policy: "deny db.test:1-100, allow db.test", want: true},
		{policy: "allow *, allow db.test", want: true},
		{policy: "allow db.test", base: "deny other.test", want: true},
		{policy: "allow test"},
		{policy: "allow *.test"},
		{policy: "allow *.db.test"},
		{policy: "allow *"},
		{policy: "ask db.test"},
		{policy: "deny db.test POST, allow *"},
		{policy: "deny test, allow db.test"},
		{policy: "ask *, allow db.test"},
		{policy: "deny db.test:443, allow db.test:443, allow *"},
		{policy: "allow db.test", base: "deny test"},
		{policy: "allow db.test", base: "ask db.test"},
		{policy: "allow *", base: "allow db.test"},
	} {
		var base *firewall.Table
		if c.base != "" {
			base = lookupTable(t, c.base, firewall.Allow)
		}
		f := firewall.New(lookupTable(t, c.policy, firewall.Allow), base)
		if f.AllowsByName("db.test") != c.want || f.Observing().AllowsByName("db.test") != c.want {
			t.Errorf("under %q with base rules %q, want %t", c.policy, c.base, c.want)
		}
	}
}
