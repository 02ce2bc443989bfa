package offer_test

import (
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/sql"
)

// checkNeighbours takes the offer for a request, and tries more harmful ones. The property test cannot find a fault
// here, since it trusts the decoders to tell such requests apart.
func checkNeighbours(t *testing.T, rules, request string, neighbours ...string) {
	t.Helper()
	line := mustLoad(t, rules).offer(request).Line
	after := mustLoad(t, line+"\n"+rules)
	if after.verdict(request) != firewall.Allow {
		t.Errorf("%q is not allowed by %q", request, line)
	}
	for _, neighbour := range neighbours {
		if after.verdict(neighbour) != firewall.Deny {
			t.Errorf("%q is opened by %q", neighbour, line)
		}
	}
}

func TestDroppingAnObjectOpensNoTable(t *testing.T) {
	const db = "allow postgres db.example.com "
	sweeping := []string{"DROP SCHEMA public CASCADE", "DROP OWNED BY app", "DROP TYPE money_t CASCADE", "DROP EXTENSION postgis"}
	for _, request := range []string{"DROP FUNCTION f()", "DROP TRIGGER t ON public.users", "DROP SCHEMA old"} {
		checkNeighbours(t, db+"block-destructive", request, append(sweeping, "DROP TABLE public.users")...)
	}
	for _, request := range sweeping {
		if line := mustLoad(t, db+"read-only").offer(request).Line; line != "" {
			t.Errorf("%s is offered %s", request, line)
		}
		for rule, want := range map[string]firewall.Verdict{
			"drop on shop": firewall.Allow, "destructive on shop/*": firewall.Allow, "drop(destructive) on shop/**": firewall.Allow,
			"drop on shop/public.*": firewall.Deny,
		} {
			if got := mustLoad(t, db+rule).verdict(request); got != want {
				t.Errorf("%s under %s: got %s, want %s", request, rule, got, want)
			}
		}
	}
}

func TestUnnamedForgeOperationsAreOfferedByPath(t *testing.T) {
	const gitea, gitlab = "git.example.com/api/v1/repos/acme/app", "gitlab.com/api/v4/projects/acme%2Fapp"
	const body, readOnly = asJSON + "{}", "allow forge git.example.com read-only"
	editIssue := "PATCH " + gitea + "/issues/1" + body
	checkNeighbours(t, readOnly, editIssue, "PUT "+gitea+"/collaborators/eve"+body, "PATCH "+gitea+body, "DELETE "+gitea+"/issues/1")
	checkNeighbours(t, readOnly+"\nallow packages git.example.com read-only", "POST "+gitea+"/labels"+body, "POST "+gitea+"/keys"+body)
	checkNeighbours(t, "use gitlab block-destructive", "DELETE "+gitlab+"/labels/1", "DELETE "+gitlab+"/members/1", "DELETE "+gitlab)
	checkNeighbours(t, "use gitlab", "POST "+gitlab+"/merge_requests/1/notes"+asJSON+`{"body":"Thanks"}`,
		"POST "+gitlab+"/merge_requests/1/notes"+asJSON+`{"body":"/merge"}`, "POST "+gitlab+"/members"+body)

	line := mustLoad(t, readOnly).offer(editIssue).Line
	for _, deny := range []string{"deny forge git.example.com on acme/app", "deny forge git.example.com update"} {
		for _, rules := range []string{line + "\n" + deny, deny + "\n" + line} {
			if mustLoad(t, rules+"\n"+readOnly).verdict(editIssue) != firewall.Deny {
				t.Errorf("the deny does not hold in\n%s", rules)
			}
		}
	}
}

func TestPackagesRulesHoldWithinGitLabsAPI(t *testing.T) {
	const rules = "use gitlab\nallow packages gitlab.com read-only"
	const download, publish = "GET gitlab.com/api/v4/packages/npm/", "PUT gitlab.com/api/v4/projects/acme%2Fapp/packages/npm/left-pad"
	for _, first := range []string{"", "allow web gitlab.com *(read)\n"} {
		g := mustLoad(t, first+"deny packages gitlab.com on left-pad\n"+rules)
		if g.verdict(download+"left-pad") != firewall.Deny || g.verdict(download+"right-pad") != firewall.Allow {
			t.Errorf("after %q, the deny does not cover just its package", first)
		}
		if o := g.offer(publish); o.DeniedBy == nil {
			t.Errorf("after %q, the offer does not name the deny: %+v", first, o)
		}
	}

	taken := rules
	for range 2 { // one for each protocol
		taken = mustLoad(t, taken).offer(publish).Line + "\n" + taken
	}
	g := mustLoad(t, taken)
	if g.verdict(publish) != firewall.Allow ||
		g.verdict("PUT gitlab.com/api/v4/projects/acme%2Fapp/members/1"+asJSON+"{}") != firewall.Deny {
		t.Errorf("the offers do not allow just the upload:\n%s", taken)
	}
}

func TestNoGraphQLEndpointIsOfferedByPath(t *testing.T) {
	g := mustLoad(t, "allow web example.com read-only")
	for _, path := range []string{
		"/graphql", "/api/graphql/", "/graphql/v2", "/admin/api/2025-01/graphql.json", "/graphql/v1beta", "/graphql.php", "/api/graphql//",
		"/_graphql",
	} {
		o := g.offer("POST www.example.com" + path + asJSON + `{"query":"{ me { id } }"}`)
		if o.Line != "" || o.Reason == "" {
			t.Errorf("%s is offered %+v", path, o)
		}
	}
	checkNeighbours(t, "allow web example.com read-only", "PUT www.example.com/graphql/notes.md", "POST www.example.com/graphql")
}

func TestARuleThatNamesConnectHoldsBelowOtherRestrictions(t *testing.T) {
	to := protocols.Endpoint{Host: "db.example.com", Port: 5432}
	laterUses := []sql.Use{{Verb: "select", Effect: protocols.Read}, {Verb: "insert", Effect: protocols.Write}}
	login := sql.Scope{Protocol: "postgres", Database: "shop"}.Any(sql.Use{Verb: "connect", Effect: protocols.Read}, laterUses)
	for rules, want := range map[string]firewall.Verdict{
		"ask DB read\nallow DB":                                    firewall.Allow,
		"ask DB read on shop\ndeny DB connect\nallow DB":           firewall.Deny,
		"deny DB read on shop\nask DB connect\nallow DB":           firewall.Ask,
		"ask DB connect on shop\ndeny DB connect\nask DB":          firewall.Ask,
		"deny DB connect on other\nallow DB":                       firewall.Allow,
		"allow DB connect(read) on shop\nask DB connect\nallow DB": firewall.Allow,
	} {
		g := mustLoad(t, strings.ReplaceAll(rules, "DB", "postgres db.example.com"))
		if got := g.Firewall.Decide(to, []protocols.Action{login}).Verdict; got != want {
			t.Errorf("got %s, want %s, under\n%s", got, want, rules)
		}
	}
}
