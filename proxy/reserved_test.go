package proxy

import (
	"slices"
	"strings"
	"testing"
)

func TestReservedPortsAreNeverDialled(t *testing.T) {
	const rules = "allow web page.example.test\nallow web far.example.test\nallow web routed.example.test\n" +
		"route routed.example.test page.example.test:80"
	for _, addresses := range []string{
		"127.0.0.1", "127.8.9.10", "::1", "::1%lo", "::ffff:127.0.0.1", "0.0.0.0", "::", "203.0.113.5 127.0.0.1",
	} {
		l := newLab(t, rules, nil)
		l.addresses = map[string]string{"page.example.test": addresses}
		policy := l.load(rules)
		policy.Reserved = func(port uint16) bool { return port == 80 }
		l.proxy.SetPolicy(policy)
		for _, url := range []string{"http://page.example.test", "https://routed.example.test"} {
			r := l.do("GET", url, nil)
			if r.status != 403 || !strings.Contains(r.body, "verbot's own page") {
				t.Errorf("%s at %s: %+v", url, addresses, r)
			}
		}
		seen := snapshot(l, &l.network)
		if slices.ContainsFunc(seen, func(s string) bool { return strings.HasPrefix(s, "dial") }) {
			t.Errorf("%s: %q", addresses, seen)
		}
		if r := l.do("GET", "http://far.example.test", nil); r.status != 200 {
			t.Errorf("the same port of another machine: %+v", r)
		}
	}
}
