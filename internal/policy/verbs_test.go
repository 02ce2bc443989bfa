package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/protocols"
)

func mcpMessage(method string) string {
	return fmt.Sprintf(`POST h/mcp | <{"jsonrpc":"2.0","id":1,"method":%q}`, method)
}

func TestARestrictionStopsAHandshakeOnlyWhereItMeansTo(t *testing.T) {
	for _, c := range []struct {
		protocol, list, request string
		applies                 bool
	}{
		{"postgres", "begin", "begin", true},
		{"postgres", "beg*", "begin", true},
		{"postgres", "BEG*(read)", "begin", true},
		{"postgres", "c*", "commit", false},
		{"postgres", "read", "begin", false},
		{"postgres", "set", "discard all", true},
		{"postgres", "prepare", "prepare p as select 1", true},
		{"postgres", "explain", "explain analyze select * from t", true},
		{"postgres", "e*", "explain select 1", true},
		{"mcp", "tools/list", mcpMessage("tools/list"), true},
		{"mcp", "Tools/List(read)", mcpMessage("tools/list"), true},
		{"mcp", "tools/list", mcpMessage("initialize"), false},
		{"mcp", "logging/*", mcpMessage("logging/setLevel"), true},
		{"mcp", "log*", mcpMessage("logging/setLevel"), false},
		{"mcp", "tools/*", mcpMessage("tools/list"), false},
		{"mcp", "init*", mcpMessage("initialize"), false},
		{"mcp", "*", mcpMessage("initialize"), false},
		{"model", "describe", "GET h/v1/models", true},
		{"model", "*", "GET h/v1/models", false},
		{"forge", "users/get-authenticated", "GET h/api/v3/user", true},
		{"forge", "users/get-authenticated", "GET h/api/v4/user", true},
		{"forge", "rate-limit/*", "GET h/api/v3/rate_limit", true},
		{"forge", "viewer", `POST h/api/graphql | <{"query":"{viewer{login}}"}`, true},
		{"forge", "users/*", "GET h/api/v3/user", false},
		{"forge", "get", "GET h/api/v3/user", false},
		{"k8s", "get", "GET h/version", false},
	} {
		for _, verdict := range []firewall.Verdict{firewall.Deny, firewall.Ask} {
			rules := fmt.Sprintf("%s %s h %s\nallow %[2]s h", verdict, c.protocol, c.list)
			p, err := loadText(rules)
			if err != nil {
				t.Fatal(err)
			}
			want := firewall.Allow
			if c.applies {
				want = verdict
			}
			actions := actionsOf(c.protocol, c.request)
			if !slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Discovery }) {
				t.Fatalf("%v is no handshake", actions)
			}
			if got := verdictOn(p, actions); got != want {
				t.Errorf("%q on %v: got %s, want %s", rules, actions, got, want)
			}
		}
	}
}

func TestAWiderGlobDoesNotShadowARuleAboutTheHandshake(t *testing.T) {
	if _, err := loadText("deny mcp h tools/*\ndeny mcp h tools/list"); err != nil {
		t.Error(err)
	}
	for _, shadowed := range []string{
		"deny mcp h logging/*\ndeny mcp h logging/setLevel",
		"deny mcp h tools/* on /mcp\nask mcp h tools/list on /mcp",
		"deny postgres h destructive\nask postgres h delete(destructive)",
		"deny postgres h d*\nask postgres h delete",
	} {
		if _, err := loadText(shadowed); err == nil || !strings.Contains(err.Error(), "can never be reached") {
			t.Errorf("%q: got %v", shadowed, err)
		}
	}
}

func TestAnAllowOfOtherResourcesIsNoExceptionToARuleAboutTheHandshake(t *testing.T) {
	for _, c := range []struct {
		protocol, rules, request string
		want                     firewall.Verdict
	}{
		{"postgres", "allow postgres h on other/**\ndeny postgres h begin on shop", "begin", firewall.Deny},
		{"postgres", "allow postgres h on other/**\nask postgres h begin", "begin", firewall.Ask},
		{"postgres", "allow postgres h on shop/**\ndeny postgres h begin", "begin", firewall.Allow},
		{"postgres", "allow postgres h on other/**\nallow postgres h on shop\ndeny postgres h begin", "begin", firewall.Allow},
		{"postgres", "allow postgres h on shop/public.t\ndeny postgres h", "begin", firewall.Allow},
		{"mcp", "allow mcp h on /other\ndeny mcp h tools/list on /mcp", mcpMessage("tools/list"), firewall.Deny},
		{"mcp", "allow mcp h on /mcp\ndeny mcp h tools/list", mcpMessage("tools/list"), firewall.Allow},
	} {
		p, err := loadText(c.rules)
		if err != nil {
			t.Fatal(err)
		}
		if got := verdictOn(p, actionsOf(c.protocol, c.request)); got != c.want {
			t.Errorf("%q: got %s, want %s", c.rules, got, c.want)
		}
	}
}

func TestEveryHandshakeVerbCanBeListed(t *testing.T) {
	for _, protocol := range builtin.Protocols {
		if protocol.Verbs.Handshake == nil {
			continue
		}
		for _, verb := range protocol.Verbs.Handshake() {
			if !slices.Contains(protocol.Verbs.List("*"), verb) {
				t.Errorf("%s has no verb %s", protocol.Name, verb)
			}
		}
	}
}
