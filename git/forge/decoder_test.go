package forge

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testdeps"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

const (
	hub     = " api.github.com/repos/acme/app"
	lab     = " gitlab.com/api/v4/projects/acme%2Fapp"
	tea     = " git.example.test/api/v1/repos/acme/app"
	asJSON  = " | Content-Type: application/json | <"
	asForm  = " | Content-Type: application/x-www-form-urlencoded | <"
	graphQL = "POST api.github.com/graphql"
	unread  = "? _ (unknown)"

	anyCommit = "repos/create-or-update-file-contents acme/app (destructive)"
)

func document(text, more string) string {
	return graphQL + asJSON + fmt.Sprintf(`{"query":%q%s}`, text, more)
}

var cases = map[string]string{
	"GET" + hub + "/contents/a/b?ref=x":                    "repos/get-content acme/app (read)",
	"GET api.github.com/repositories/42/issues?page=2":     "issues/list-for-repo _ (read)",
	"DELETE ghe.example.test/api/v3/repos/acme/app":        "repos/delete acme/app (destructive)",
	"POST" + hub + "/pulls":                                "pulls/create acme/app (write)",
	"PUT" + hub + "/pulls/1/merge":                         "merge acme/app (write)",
	"PUT" + hub + "/pulls%2F1%2Fmerge":                     "update acme/app (unknown), merge acme/app (write)",
	"POST" + hub + `/merges | <{"base":"main","head":"x"}`: "merge acme/app:refs/heads/main (write)",
	"PUT" + hub + `/contents/a | <{"branch":"dev"}`: "repos/create-or-update-file-contents " +
		"acme/app:refs/heads/dev (write)",
	"PUT" + hub + `/contents/a?branch=dev | <{}`: "repos/create-or-update-file-contents acme/app:refs/heads/dev " +
		"(write), repos/create-or-update-file-contents acme/app (write)",
	"PATCH" + hub + `/git/refs/heads/a/b | <{"force":false}`:               "git/update-ref acme/app:refs/heads/a/b (write)",
	"PATCH" + hub + `/git/refs/heads%2Fmain | <{"force":true}`:             "git/update-ref acme/app:refs/heads/main (destructive)",
	"PATCH" + hub + `/git/refs/heads/main?force=1 | <{}`:                   "git/update-ref acme/app:refs/heads/main (destructive)",
	"PATCH" + hub + `/git/refs/heads/main | <{"force":false,"force":true}`: "git/update-ref acme/app:refs/heads/main (destructive)",
	"POST" + hub + `/git/refs/heads/main | <{"force":true}`:                "create acme/app (unknown)",
	"PUT" + hub + "/branches/release/1/protection": "repos/update-branch-protection acme/app:refs/heads/release/1 " +
		"(destructive)",
	"PATCH" + hub + ` | <{"description":"x"}`: "repos/update acme/app (write)",
	"PATCH" + hub + ` | <{"private":false}`:   "repos/update acme/app (destructive)",
	"POST" + hub + "/actions/runners/registration-token": "actions/create-registration-token-for-repo acme/app " +
		"(secret), actions/create-registration-token-for-repo acme/app (write)",
	"GET" + hub + "/secret-scanning/alerts":                  "secret-scanning/list-alerts-for-repo acme/app (secret)",
	"POST" + hub + "/pulls | X-Http-Method-Override: DELETE": unread,
	"GET" + hub + "/..%3Bx/other":                            unread,
	"GET" + hub + "/../other":                                unread,

	"POST" + lab + "/repository/commits" + asJSON +
		`{"branch":"main","force":true}`: "repos/create-or-update-file-contents acme/app:refs/heads/main (destructive)",
	"PUT" + lab + "/repository/files/a%2Fb?branch=dev": "repos/create-or-update-file-contents " +
		"acme/app:refs/heads/dev (write)",
	"PUT" + lab + "/merge_requests/1/merge.json":                             "merge acme/app (write)",
	"POST" + lab + "/merge_requests/1/notes" + asForm + "body=ok%0A%2Fmerge": "create acme/app (write), merge acme/app (write)",
	"DELETE" + lab + "/protected_branches/main": "repos/delete-branch-protection acme/app " +
		"(destructive)",
	"GET" + lab + "/variables.json":                      "get acme/app (secret)",
	"GET" + lab + "/repository/files/variables/raw":      "get acme/app (read)",
	"GET" + lab + "/issues?sudo=root":                    unread,
	"POST" + lab + "/issues" + asForm + "_method=DELETE": unread,

	"POST" + tea + "/contents/a" + asJSON +
		`{"branch":"main","new_branch":"dev"}`: "repos/create-or-update-file-contents acme/app:refs/heads/dev (write)",
	"POST" + tea + "/contents" + asJSON + `{"new_branch":"dev","NEW_BRANCH":""}`: "repos/create-or-update-file-contents " +
		"acme/app:refs/heads/dev (write), repos/create-or-update-file-contents acme/app (write)",
	"PUT" + tea + "/contents/a" + asForm + `{"branch":"dev","x":"&message=m&"}`: anyCommit,
	"DELETE" + tea + "/branches/a/b":                                            "git/delete-ref acme/app:refs/heads/a/b (destructive)",
	"POST git.example.test/api/v1/users/bob/tokens":                             "create bob (secret), create bob (write)",
	"GET git.example.test/acme/app/pulls":                                       "",
	"GET github.com/user":                                                       "",

	// Only what the server surely reads names a branch.
	"POST" + tea + "/contents/a" + asForm + "branch=dev":                                                       anyCommit,
	"POST" + tea + "/diffpatch" + asForm + "new_branch=dev":                                                    anyCommit,
	"POST" + tea + `/contents/a | <{"branch":"dev"}`:                                                           anyCommit,
	"POST" + tea + `/contents/a | Content-Type: application/json; x=form-urlencoded | <{"branch":"dev"}`:       anyCommit,
	"POST" + tea + `/contents/a | Content-Type: application/json; charset=form-urlencoded | <{"branch":"dev"}`: anyCommit,
	"POST" + tea + `/contents/a | Content-Type: application/json; ` +
		`charset=UTF-8 | <{"branch":"dev"}`: "repos/create-or-update-file-contents acme/app:refs/heads/dev (write)",
	"POST" + tea + "/contents/a?branch=dev" + asJSON +
		"{}": "repos/create-or-update-file-contents acme/app:refs/heads/dev (write), repos/create-or-update-file-contents acme/app (write)",
	"POST" + tea + "/contents/a?branch_name=main" + asForm:     anyCommit,
	"POST" + lab + `/repository/changelog | <{"branch":"dev"}`: "create acme/app (write)",

	// Settings.
	"PATCH" + tea + asJSON + `{"default_delete_branch_after_merge":true}`:       "repos/update acme/app (destructive)",
	"PATCH" + tea + asJSON + `{"default_delete_branch_after_merge":false}`:      "repos/update acme/app (write)",
	"PATCH" + tea + asJSON + `{"name":"0"}`:                                     "repos/update acme/app (destructive)",
	"PATCH" + hub + asJSON + `{"delete_branch_on_merge":true}`:                  "repos/update acme/app (destructive)",
	"PUT" + lab + "?remove_source_branch_after_merge=true":                      "repos/update acme/app (destructive)",
	"POST" + lab + "/merge_requests?remove_source_branch=true":                  "pulls/create acme/app (destructive)",
	"PUT" + lab + "/merge_requests/1?remove_source_branch=true":                 "pulls/update acme/app (destructive)",
	"PATCH git.example.test/api/v1/orgs/o" + asJSON + `{"visibility":"public"}`: "orgs/update o (destructive)",
	"PATCH git.example.test/api/v1/orgs/o" + asJSON + `{"description":"x"}`:     "orgs/update o (write)",
	"PUT gitlab.com/api/v4/groups/a" + asJSON + `{"path":"z"}`:                  "orgs/update a (destructive)",
	"POST" + lab + "/remote_mirrors":                                            "create acme/app (destructive)",
	"POST" + hub + "/branches/main/protection/enforce_admins": "repos/set-admin-branch-protection " +
		"acme/app:refs/heads/main (destructive)",
	"DELETE" + hub + "/branches/main/protection/restrictions": "repos/delete-access-restrictions " +
		"acme/app:refs/heads/main (destructive)",
	"POST" + hub + "/rulesets": "repos/create-repo-ruleset acme/app (destructive)",

	// The same effect by each road.
	"POST" + tea + "/pulls/1/update":             "pulls/update-branch acme/app (write)",
	"POST" + tea + "/pulls/1/update?style=merge": "pulls/update-branch acme/app (write)",
	"POST" + tea +
		"/pulls/1/update?style=rebase": "pulls/update-branch acme/app (destructive)",
	"POST git.example.test/api/v1/markdown": "markdown/render _ (read)",
	"PATCH" + hub + "/git/refs/tags/v1 | <{}": "git/update-ref acme/app:refs/tags/v1 " +
		"(destructive)",
	"POST" + hub +
		`/git/refs | <{"ref":"refs/tags/v1"}`: "git/create-ref acme/app:refs/tags/v1 (write)",
	"POST" + hub + `/git/refs | <{"ref":"refs/replace/1"}`: "git/create-ref " +
		"acme/app:refs/replace/1 (destructive)",
	"POST" + hub + "/git/refs | Content-Encoding: gzip | <x": "git/create-ref acme/app (destructive)",
	"POST" + lab +
		"/merge_requests/1/notes?body=/ship": "create acme/app (write), merge acme/app (write)",
	document(`mutation { createRef(input: {name: "refs/replace/1"}) }`,
		""): "createRef _:refs/replace/1 (destructive)",
	document(`mutation { updateRef(input: {refId: "x"}) }`, ""):                                   "updateRef _ (destructive)",
	document(`{ project { pipelineTriggers { nodes { token } } } }`, ""):                          "project _ (secret)",
	document(`{ project { pipelineSchedules { nodes { variables { nodes { value } } } } } }`, ""): "project _ (secret)",

	document(`query A { me { id } } mutation B { dropRepo(id: 1) }`, `,"operationName":"B"`): "dropRepo _ (write), dropRepo _ (unknown)",
	document(`query A { me { id } } mutation B { dropRepo(id: 1) }`, `,"operationName":"A"`): "me _ (read)",
	document(`query A { me { id } } mutation A { deleteRef }`, `,"operationName":"A"`):       "me _ (read), deleteRef _ (destructive)",
	document(`# mutation
		query($o: String = "acme") { r: repository(owner: $o, name: "app") { x(t: """mutation""") } }`, ""): "repository acme/app (read)",
	document(`{ repository(owner: "acme", name: "app") { owner { repositories { id } } } }`,
		""): "repository _ (read)",
	document(`{ repository(owner: "acme", name: "app") { ...F } } fragment F on R { tempCloneToken ...F }`,
		""): "repository acme/app (secret)",
	document(`mutation { ... { ...F } } fragment F on Mutation { createIssue: deleteIssue }`,
		""): "deleteIssue _ (destructive)",
	document(`mutation($i: I) { updateRefs(input: $i) }`,
		`,"variables":{"i":{"refUpdates":[{"force":true}]}}`): "updateRefs _ (destructive)",
	document(`mutation($f: B = true) { updateRefs(input: {refUpdates: {force: $f}}) }`,
		`,"variables":"{}"`): "updateRefs _ (destructive)",
	document(`mutation { updateRefs(input: {refUpdates: {name: "refs/heads/a", afterOid: "00"}}) }`,
		""): "updateRefs _:refs/heads/a (destructive)",
	document(`mutation { createCommitOnBranch(input: {branch: {repositoryNameWithOwner: "acme/app", branchName: "dev"}}) }`,
		""): "createCommitOnBranch acme/app:refs/heads/dev (write)",
	document(`mutation { mergePullRequest(input: {}) }`,
		""): "merge _ (write)",
	graphQL + asJSON + `[{"query":"{viewer{id}}"},` +
		`{"query":"mutation{createPullRequest}"}]`: "viewer _ (read), createPullRequest _ (write)",
	"GET gitlab.com/api/graphql?query=mutation%7BdeleteRef%7D":             "deleteRef _ (destructive)",
	document("{a}", `,"Query":"mutation{deleteRef}"`):                      unread,
	document("{a}", `,"query":"mutation{deleteRef}"`):                      unread,
	document("{a}", `,"_json":[{"query":"mutation{deleteRef}"}]`):          unread,
	document("{a} #\rmutation B{deleteRef}", ""):                           unread,
	document(strings.Repeat("{a", 30_000)+strings.Repeat("}", 30_000), ""): unread,
	graphQL + asForm + `{"query":"{a}","x":"&query=mutation{deleteRef}&"}`: unread,
	graphQL + "?query=mutation{deleteRef}" + asJSON + `{"query":"{a}"}`:    unread,
}

func TestDecode(t *testing.T) { testreq.Check(t, Decoder{}, cases) }

func TestEveryOperationOfGitHubs(t *testing.T) {
	for _, row := range testdeps.Rows(t, "github-rest.tsv") {
		target := regexp.MustCompile(`\{[\w-]+\}`).ReplaceAllString(row["path"], "x1")
		actions := Decoder{}.Decode(testreq.Parse(row["method"] + " api.github.com" + target))
		a := actions[0]
		// GitHub describes some routes twice, by the names of their parameters.
		twin, _ := github.findRoute(row["method"], splitPath(target))
		if a.Verb != row["operationId"] && a.Family != row["operationId"] &&
			!slices.ContainsFunc(loadCatalog().routes[github], func(r *route) bool {
				return r.verb == row["operationId"] && slices.Equal(r.pattern, twin.pattern)
			}) {
			t.Errorf("%s is named %v", row["operationId"], actions)
		}
		reads := row["method"] == "GET" && !strings.Contains(target, "/secret-scanning/alerts") || strings.HasPrefix(target, "/markdown")
		if (a.Effect == protocols.Read) != reads && !strings.HasSuffix(target, "/locations") || a.Effect == protocols.Unknown ||
			row["method"] == "DELETE" && a.Effect != protocols.Destructive {
			t.Errorf("%s %s is %v", row["method"], target, actions)
		}
	}
	mutations, err := os.ReadFile(testdeps.Corpus(t, "github-mutations.txt"))
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(mutations)) {
		actions := Decoder{}.Decode(testreq.Parse(document("mutation { "+name+"(input: {}) { id } }", "")))
		if slices.ContainsFunc(actions, func(a protocols.Action) bool {
			return a.Effect == protocols.Read || a.Effect == protocols.Unknown ||
				strings.HasPrefix(name, "delete") && a.Effect != protocols.Destructive
		}) {
			t.Errorf("%s is %v", name, actions)
		}
	}
}

func TestNotesNameOnlyWhatGitHubHas(t *testing.T) {
	verbs, named := verbNames("*"), slices.Concat(mergeMutations, refMutations, protectionMutations, destructiveMutations)
	ofGitHub, _, _ := strings.Cut(annotationTable[strings.Index(annotationTable, "\ngithub\n")+len("\ngithub\n"):], "\n\n")
	for line := range strings.Lines(ofGitHub) {
		named = append(named, strings.Fields(line)[0])
	}
	for _, r := range slices.Concat(loadCatalog().routes[gitlab], loadCatalog().routes[gitea]) {
		named = append(named, r.verb)
	}
	for _, glob := range named {
		if glob != "" && !slices.ContainsFunc(verbs, func(verb string) bool { is, _ := path.Match(glob, verb); return is }) {
			t.Errorf("%s matches nothing", glob)
		}
	}
}

func FuzzDecode(f *testing.F) {
	testreq.Fuzz(f, Decoder{}, cases, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		if actions[len(actions)-1].Effect == protocols.Read && !r.IsGetOrHead() && r.Method != "POST" {
			t.Errorf("got %v", actions)
		}
	})
}
