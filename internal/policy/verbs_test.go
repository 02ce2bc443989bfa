package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/builtin"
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
			if !actions[0].Discovery {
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
	_, err := loadText("deny mcp h logging/*\ndeny mcp h logging/setLevel")
	if err == nil || !strings.Contains(err.Error(), "can never be reached") {
		t.Errorf("a rule that is shadowed: got %v", err)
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
