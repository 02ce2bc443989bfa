package policy

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/sql/postgres"
)

func loadText(content string) (*Policy, error) {
	return Loader{Protocols: builtin.Protocols, Text: content, Dirs: home.Dirs{Config: "/absent", State: "/absent"}}.Load()
}

// mistakes has rules that could never match, less their verdict, each with the pattern that was meant, if one was.
var mistakes = map[string]string{
	"web h on admin":    "/admin",
	"any h on admin/**": "/admin/**",
	"web h on *":        "/**",
	"web h on https://h.example.com/admin/**":  "/admin/**",
	"web h on h.example.com/admin":             "/admin",
	"web h.example.com on /h.example.com/a/**": "/a/**",
	"web h on /search?q=secret":                "/search",
	`web h on "/search?q=secret"`:              "/search",
	"web h on /api/../admin":                   "/admin",
	"web h on /users/:id/keys":                 "/users/*/keys",
	"web h on /(admin|root)/**":                "",
	"web h on /v[0-9]/admin":                   "",
	"web h on /users/$USER/**":                 "",

	"k8s h on secrets":                           "*/secrets/**",
	"k8s h on secret":                            "*/secrets/**",
	"k8s h on *":                                 "**",
	"k8s h on prod/":                             "prod/**",
	"k8s h on pods/web":                          "*/pods/web",
	"k8s h on pod/web":                           "*/pods/web",
	"k8s h on pods/exec":                         "*/pods/*/exec",
	"k8s h on secrets/*":                         "*/secrets/*",
	"k8s h on secrets/**":                        "*/secrets/**",
	"k8s h on secrets/db-credentials":            "*/secrets/db-credentials",
	"k8s h on deployments.apps/redis":            "*/deployments.apps/redis",
	"k8s h on nodes/**":                          "*/nodes/**",
	"k8s h on ns/prod":                           "prod/**",
	"k8s h on namespaces/prod":                   "prod/**",
	"k8s h on prod/web":                          "prod/webs",
	"k8s h on prod/pod/web":                      "prod/pods/web",
	`k8s h on "prod/pod/web"`:                    "prod/pods/web",
	"k8s h on prod/deploy/*":                     "prod/deployments.apps/*",
	"k8s h on prod/Deployment/web":               "prod/deployments.apps/web",
	"k8s h on prod/ingress/*":                    "prod/ingresses.networking.k8s.io/*",
	"k8s h on prod/sts/db":                       "prod/statefulsets.apps/db",
	"k8s h on */pvcs/**":                         "*/persistentvolumeclaims/**",
	"k8s h on **/secret/**":                      "*/secrets/**",
	"k8s h on prod/secrts/**":                    "prod/secrets/**",
	"k8s h on prod/certificate.cert-manager.io":  "prod/certificates.cert-manager.io",
	"k8s h on prod/deployments.v1.apps/*":        "prod/deployments.apps/*",
	"k8s h on prod/deployments.apps/v1/web":      "prod/deployments.apps/web",
	"k8s h on prod/pods.core/*":                  "prod/pods/*",
	"k8s h on prod/roles.rbac/*":                 "prod/roles.rbac.authorization.k8s.io/*",
	"k8s h on prod/apps/v1/deployments/*":        "prod/deployments.apps/*",
	"k8s h on prod/batch/jobs/*":                 "prod/jobs.batch/*",
	"k8s h on default/nodes/*":                   "_/nodes/*",
	"k8s h on _/secrets/db":                      "*/secrets/db",
	"k8s h on default/namespaces/prod":           "prod/namespaces/prod",
	"k8s h on prod/pods/*/logs":                  "prod/pods/*/log",
	"k8s h on prod/pods/*/port-forward":          "prod/pods/*/portforward",
	"k8s h on prod/secrets/db/password":          "prod/secrets/db",
	"k8s h on /prod/**":                          "prod/**",
	"k8s h on /api/v1/namespaces/prod/secrets/*": "prod/secrets/*",
	"k8s h on /api/v1/namespaces/prod/**":        "prod/**",
	"k8s h exec on prod/deployments.apps/web":    "prod/pods/**",
	"k8s h create(write) on prod/pods/*/exec":    "",
	"k8s h create on prod/pods/*/exec":           "",
	"k8s h impersonate on prod/secrets/*":        "_/users/*",

	"aws h on mybucket/**":                                  "*/mybucket/**",
	"aws h on /mybucket":                                    "*/mybucket/**",
	"aws h on s3://mybucket/logs/*":                         "*/mybucket/logs/**",
	"aws h on */s3://mybucket":                              "*/mybucket/**",
	"aws h on https://mybucket.s3.amazonaws.com/logs/":      "*/mybucket/logs/**",
	"aws h on arn:aws:s3:::mybucket/*":                      "*/mybucket/**",
	"aws h on arn:aws:dynamodb:eu-west-1:1234:table/orders": "eu-west-1/orders",
	"aws h on */arn:aws:iam::1234:role/admin":               "*/admin",
	"aws h on */mybucket/":                                  "*/mybucket/**",
	"aws h on *//prod/password":                             "*/prod/password",
	"aws amazonaws.com on logs-2024/**":                     "*/logs-2024/**",
	"aws amazonaws.com on us-east1/**":                      "",
	"aws h s3:DeleteObject on */mybucket":                   "*/mybucket/**",
	"aws h s3:ListBuckets on */mybucket":                    "*",
	"git h on main":                                         "**:refs/heads/main",
	"git h on origin/main":                                  "**:refs/heads/main",
	"git h on */main":                                       "**:refs/heads/main",
	"git h on release/*":                                    "**:refs/heads/release/*",
	"git h on v*":                                           "**:refs/tags/v*",
	"git h on :refs/heads/main":                             "**:refs/heads/main",
	"git h on *:main":                                       "**:refs/heads/main",
	"git h on acme/app:main":                                "acme/app:refs/heads/main",
	"git h on acme/app:tags/v1":                             "acme/app:refs/tags/v1",
	"git h on acme/app:refs/main":                           "acme/app:refs/heads/main",
	"git h on acme/app:*/main":                              "acme/app:refs/heads/main",
	"git h on acme/app:refs/head/main":                      "acme/app:refs/heads/main",
	"git h on acme/app:refs/remotes/origin/main":            "acme/app:refs/heads/main",
	"git h on acme/app:refs/tags":                           "acme/app:refs/tags/**",
	"git h on acme/app:refs/heads/":                         "acme/app:refs/heads/**",
	"git h on acme/app@main":                                "acme/app:refs/heads/main",
	"git h on acme/app/main":                                "acme/app:refs/heads/main",
	"git h on acme/app/refs/heads/fix":                      "acme/app:refs/heads/fix",
	"git h on **/refs/heads/prod":                           "**:refs/heads/prod",
	"git h on **/refs/heads/main":                           "**:refs/heads/main",
	"git h on **/refs/tags/*":                               "**:refs/tags/*",
	"git h on **/heads/main":                                "**:refs/heads/main",
	"git h on acme/app.git":                                 "acme/app",
	"git h on acme/app.git/**":                              "acme/app",
	"git h on acme/":                                        "acme/**",
	"git h on 'acme/app'":                                   "",
	"git h on force-push":                                   "",
	"git h on github.com/acme/app":                          "acme/app",
	"git h on git@github.com:acme/app.git":                  "acme/app",
	"git h on https://github.com/acme/app.git":              "acme/app",
	"git github.com on acme/app/src/**":                     "acme/app",
	"git h update on **:refs/tags/**":                       "",
	"forge h on /repos/acme/app/pulls/**":                   "acme/app",
	"forge h on repos/acme/app":                             "acme/app",
	"forge h on acme/app/issues":                            "acme/app",
	"forge h merge on main":                                 "**:refs/heads/main",
	"forge h issues/create on acme/app:refs/heads/main":     "acme/app",
	"oci h on ghcr.io/acme/app":                             "acme/app",
	"oci h on localhost:5000/app:v1":                        "app:v1",
	"oci h on oci://ghcr.io/acme/app":                       "acme/app",
	"oci h on /v2/acme/app/manifests/v1":                    "acme/app:v1",
	"oci h on latest":                                       "**:latest",
	"oci h on :latest":                                      "**:latest",
	"oci h on acme/app@v1":                                  "acme/app:v1",
	"oci h on acme/app@sha256:0123abcd":                     "acme/app@sha256:0123abcd*",
	"oci h on acme/app:v1@sha256:0123abcd":                  "acme/app:v1",
	"oci h on acme/app:1.0+build":                           "",
	"oci ghcr.io on app":                                    "**/app",
	"packages h on left-pad@1.0":                            "left-pad",
	"packages h on @acme/widget@^2":                         "@acme/widget",
	"packages h on left-pad@*":                              "left-pad",
	"packages h on requests==2.31.0":                        "requests",
	"packages h on requests>=2":                             "requests",
	"packages h on pkg:npm/left-pad@1.0":                    "left-pad",
	"packages h on example.com/mod@v1.2.3":                  "example.com/mod",
	"packages h on example.com/mod/...":                     "example.com/mod/**",
	"packages h on org.example:core":                        "org/example/core/**",
	"packages h on /left-pad":                               "left-pad",
	"packages h audit on left-pad":                          "**",
	"mcp h on delete_repo":                                  "",
	"mcp h on tools/call":                                   "",
	"mcp h on /tools/call":                                  "",
	"mcp h on /mcp/delete_repo":                             "",
	"mcp h on **/delete_*":                                  "",
	"mcp h on https://h.example.com/mcp":                    "/mcp",
	"mcp db.verbot.internal on /query":                      "",
	"model h on mcp.example.com":                            "https://mcp.example.com/**",
	"model h on mcp.example.com/sse":                        "https://mcp.example.com/sse",
	"model h on https://mcp.example.com:443/**":             "https://mcp.example.com/**",
	"model h on /v1/messages":                               "",
	"model h on web-search":                                 "",
	"model h infer on /v1/messages":                         "**",
	"model h web-fetch on https://example.com/**":           "**",
	"model h upload on large-*":                             "**",
	"postgres h on shop/users":                              "shop/public.users",
	"postgres h on shop/public/users":                       "shop/public.users",
	"postgres h on shop.public.users":                       "shop/public.users",
	"postgres h on users.email":                             "*/users.email",
	`postgres h on "shop/public.\"Users\""`:                 "shop/public.Users",
	"postgres h on shop/public.users.email":                 "shop/public.users",
	`postgres h on "shop/public.users.email"`:               "shop/public.users",
	"postgres h on shop/public.users(email)":                "shop/public.users",
	"postgres h on **.users.email":                          "**.users",
	"postgres h on shop/public.":                            "shop/public.*",
	"postgres h on postgres://db.example.com/shop":          "shop",
	"postgres h on drop":                                    "",
	"postgres h connect on shop/public.users":               "shop",

	"k8s h on all/secrets/**":             "*/secrets/**",
	"k8s h on v1/secrets":                 "*/secrets",
	"k8s h on prod/apps.deployments/*":    "prod/deployments.apps/*",
	"aws h on s3:*":                       "",
	"aws h on eu-west-1:logs/**":          "",
	"aws h on */123456789012/orders":      "*/orders",
	"aws h on */logs.s3.amazonaws.com/**": "*/logs/**",
	"git h on @acme/app":                  "acme/app",
	"forge h on repos/**":                 "**",
	"forge h on api/v3/**":                "**",
	"oci h on acme/app/latest":            "acme/app:latest",
	"oci ghcr.io on app*":                 "**/app*",
	"packages h on left-pad/1.0.0":        "left-pad",
	"packages h on left-pad-1.0.0":        "left-pad",
	"model h on infer":                    "",
	"model h on v1/files":                 "/v1/files",
	"postgres h on shop/public.user%":     "shop/public.user*",
	"postgres h on shop/public.users;":    "shop/public.users",
	"postgres h on shop/**/users":         "shop/*.users",
}

func TestARestrictionThatCanNeverMatchIsAnError(t *testing.T) {
	for rule, meant := range mistakes {
		for _, verdict := range []string{"deny", "ask"} {
			_, err := loadText(verdict + " " + rule)
			if err == nil {
				t.Errorf("%s %s loads", verdict, rule)
				continue
			}
			message := err.Error() + ";"
			suggests := strings.Contains(message, "write "+meant+";") || strings.Contains(message, "write "+meant+" or ")
			if !strings.HasPrefix(message, "policy:1:") || meant != "" && !suggests {
				t.Errorf("%s %s:\n got %v\nwant its place, and %s", verdict, rule, err, meant)
			}
		}
		if head, _, _ := strings.Cut(rule, " on "); meant != "" {
			p, err := loadText("deny " + head + " on " + meant)
			if err != nil || p.Warnings != nil {
				t.Errorf("%s: the suggestion %s does not load cleanly: %v", rule, meant, err)
			}
		}
	}
}

func TestAnAllowThatCanNeverMatchIsAWarning(t *testing.T) {
	for _, rule := range []string{
		"allow k8s h on secrets/*", "allow k8s h on dev/deployments/*", "allow k8s h on dev/Pods/*", "allow k8s h exec on dev/configmaps/*",
		"allow git h on main", "allow oci h on ghcr.io/acme/app", "allow packages h on left-pad@1.0",
		"allow postgres h on shop/public.users.email",
		"deny aws h s3:DeleteBucket,s3:DeleteObject on */mybucket", "deny web h secret",
	} {
		if p, err := loadText(rule); err != nil {
			t.Errorf("%s: %v", rule, err)
		} else if len(p.Warnings) != 1 {
			t.Errorf("%s: got the warnings %v", rule, p.Warnings)
		}
	}
}

func TestQuotesOverruleAGuess(t *testing.T) {
	for _, rule := range []string{`git h on "main"`, `k8s h on "services/**"`, `oci h on "docker.io/library/nginx"`, `web h on "/a[0]"`} {
		p, err := loadText("deny " + rule)
		if err != nil || len(p.Firewall.Rules()) != 1 {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestAnyPatternLoadsOrIsRefusedAtItsPlace(t *testing.T) {
	rng := rand.New(rand.NewPCG(16, 2))
	pieces := strings.Fields("/ / / / * ** : . @ _ - % Ⱥ v1 v2 api apis apps pods ns refs heads main s3: arn: https: " +
		".git sha256 repos h.com")
	verbs := map[string]string{
		"k8s": "exec", "aws": "s3:GetObject", "git": "update", "forge": "issues/create", "model": "connector", "postgres": "connect",
	}
	for range 300 {
		glob := ""
		for range rng.IntN(8) {
			glob += pieces[rng.IntN(len(pieces))]
		}
		for protocol := range samples {
			rule := fmt.Sprintf("deny %s h %s on %s", protocol, verbs[protocol], quoteIfNeeded(glob))
			_, err := loadText(rule)
			if err != nil && !strings.HasPrefix(err.Error(), "policy:1:") {
				t.Errorf("%s: %v", rule, err)
			}
		}
	}
}

const signedForS3 = " | Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/eu-west-1/s3/aws4_request, SignedHeaders=host, Signature=00"

func signedCall(service, target, body string) string {
	return "POST h/ | Content-Type: application/x-amz-json-1.0 | X-Amz-Target: " + target +
		strings.Replace(signedForS3, "/s3/", "/"+service+"/", 1) + " | <" + body
}

func pushOf(repository, ref string) string {
	command := strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " " + ref + "\x00report-status"
	return fmt.Sprintf("POST h/%s.git/git-receive-pack | <%04x%s0000", repository, len(command)+4, command)
}

func fetchOf(repository string) string {
	return "GET h/" + repository + ".git/info/refs?service=git-upload-pack"
}

// actionsOf decodes a request, or for postgres a statement in the database shop.
func actionsOf(protocol, request string) []protocols.Action {
	switch protocol {
	case protocols.WebProtocol:
		return protocols.Web(testreq.Parse(request))
	case postgres.Name:
		return postgres.Explain("shop", request, func([]protocols.Action) bool { return true })
	}
	return builtin.Protocols.Named(protocol).HTTP(new(spec.Config)).Decode(testreq.Parse(request))
}

func verdictOn(p *Policy, actions []protocols.Action) firewall.Verdict {
	return p.Firewall.Decide(protocols.Endpoint{Host: "h", Port: 443}, actions).Verdict
}

func TestARestrictionCoversWhatItPlainlyMeans(t *testing.T) {
	for _, c := range []struct{ rule, covered, other string }{
		{"web h on /api//admin", "GET h/api/admin", "GET h/api/users"},
		{`web h on "/my%20files/**"`, "GET h/my%20files/a", "GET h/files/a"},
		{"k8s h on prod/Deployments", "DELETE h/apis/apps/v1/namespaces/prod/deployments/web", "GET h/api/v1/namespaces/prod/pods"},
		{"aws h on logs-2024/**", "DELETE h/logs-2024/a" + signedForS3, "DELETE h/logs/a" + signedForS3},
		{"aws h on prod-*", "DELETE h/prod-db/a/b" + signedForS3, "DELETE h/dev-db/a" + signedForS3},
		{"aws h on eu-west-1", "DELETE h/b/a" + signedForS3, "GET h/b/a"},
		{
			"aws h on */table/orders", signedCall("dynamodb", "DynamoDB_20120810.DeleteTable", `{"TableName":"orders"}`),
			signedCall("dynamodb", "DynamoDB_20120810.DeleteTable", `{"TableName":"scratch"}`),
		},
		{"git h on acme", pushOf("acme/app", "refs/heads/x"), pushOf("other/app", "refs/heads/x")},
		{"git h on app", pushOf("acme/app", "refs/heads/x"), pushOf("acme/site", "refs/heads/x")},
		{"git h on app:refs/heads/main", pushOf("acme/app", "refs/heads/main"), pushOf("acme/app", "refs/heads/x")},
		{"git h on acme/app/*", pushOf("acme/app", "refs/heads/x"), pushOf("acme/site", "refs/heads/x")},
		{"git h on acme/app:refs/*", pushOf("acme/app", "refs/heads/x"), pushOf("acme/site", "refs/heads/x")},
		{"git h on **/app", fetchOf("acme/app"), fetchOf("acme/site")},
		{"git h on **/app", fetchOf("app"), fetchOf("app/site")},
		{"git h on **/secret-*", fetchOf("acme/tools/secret-keys"), fetchOf("acme/site")},
		{"git h on acme/**/app", fetchOf("acme/tools/app"), fetchOf("acme/site")},
		{"git h on acme/**:refs/heads/main", fetchOf("acme/site"), fetchOf("other/site")},
		{"forge h on acme", "DELETE h/api/v3/repos/acme/app", "DELETE h/api/v3/repos/other/app"},
		{"oci * on nginx", "GET h/v2/library/nginx/manifests/1", "GET h/v2/library/redis/manifests/1"},
		{"oci h on *:latest", "PUT h/v2/acme/app/manifests/latest", "PUT h/v2/acme/app/manifests/v1"},
		{"packages h on Zope.Interface", "GET h/simple/zope-interface/", "GET h/simple/zope/"},
		{"packages h on acme/*", "GET h/@acme%2fwidget", "GET h/@other%2fwidget"},
		{"packages h on org.example.core", "GET h/maven2/org/example/core/1/core-1.jar", "GET h/maven2/org/example/util/1/util-1.jar"},
		{"model h on opus", `POST h/v1/messages | <{"model":"claude-opus-4"}`, `POST h/v1/messages | <{"model":"claude-haiku-4"}`},
		{
			"model h connector on https://mcp.example.com",
			`POST h/v1/messages | <{"model":"m","mcp_servers":[{"url":"https://mcp.example.com/sse"}]}`,
			`POST h/v1/messages | <{"model":"m","mcp_servers":[{"url":"https://docs.example.com/sse"}]}`,
		},
		{"postgres h on shop/public.a%2Eb", `select * from public."a.b"`, "select * from a.b"},
		{"k8s h on **/secret", "GET h/api/v1/namespaces/prod/secrets/db", "GET h/api/v1/namespaces/prod/pods/web"},
		{"oci h on **/app", "GET h/v2/app/manifests/1", "GET h/v2/site/manifests/1"},
		{"packages h on **/left-pad", "GET h/left-pad/-/left-pad-1.0.0.tgz", "GET h/right-pad"},
		{"packages h on acme/**", "GET h/@acme%2fwidget", "GET h/@other%2fwidget"},
		{"packages h on github.com/acme", "GET h/github.com/acme/mod/@v/v1.0.0.zip", "GET h/github.com/other/mod/@v/v1.0.0.zip"},
		{"model h on opus*", `POST h/v1/messages | <{"model":"claude-opus-4"}`, `POST h/v1/messages | <{"model":"claude-haiku-4"}`},
		{"model h on claude-opus", `POST h/v1/messages | <{"model":"claude-opus-4"}`, `POST h/v1/messages | <{"model":"claude-haiku-4"}`},
		{"postgres h on shop/user*", "select * from public.users", "select * from public.orders"},
	} {
		p, err := loadText("deny " + c.rule + "\ndefault allow")
		if err != nil {
			t.Errorf("%s: %v", c.rule, err)
			continue
		}
		protocol, _, _ := strings.Cut(c.rule, " ")
		if actions := actionsOf(protocol, c.covered); verdictOn(p, actions) != firewall.Deny {
			t.Errorf("deny %s lets %v pass", c.rule, actions)
		}
		if actions := actionsOf(protocol, c.other); verdictOn(p, actions) != firewall.Allow {
			t.Errorf("deny %s stops %v", c.rule, actions)
		}
	}
	if _, err := loadText("deny git h on acme\ndeny git h on acme/**"); err != nil {
		t.Errorf("a rule that spells out what an earlier one implies is refused: %v", err)
	}
}

// samples has requests of each protocol, in which NAME stands for an ordinary name.
var samples = map[string][]string{
	"web": {"GET h/", "GET h/NAME", "POST h/api/v1/NAME/NAME.json", "DELETE h/NAME/NAME/", "GET h/.well-known/NAME", "GET h/v1/NAME:run",
		"GET h/$metadata"},
	"k8s": {
		"GET h/api/v1/namespaces/NAME/pods", "GET h/api/v1/secrets", "GET h/api/v1/nodes/NAME", "DELETE h/api/v1/namespaces/NAME",
		"GET h/metrics",
		"GET h/api/v1/namespaces/NAME/pods/NAME/log", "POST h/api/v1/namespaces/NAME/pods/NAME/exec", "GET h/api/v1/nodes/NAME/proxy/stats",
		"PUT h/apis/apps/v1/namespaces/NAME/deployments/NAME/scale | <{}", "DELETE h/apis/batch/v1/namespaces/ingress/jobs",
		"GET h/apis/cert-manager.io/v1/namespaces/NAME/certificates/NAME",
		"GET h/apis/serving.knative.dev/v1/namespaces/NAME/services/NAME",
		"GET h/apis/metrics.k8s.io/v1beta1/namespaces/NAME/pods", "GET h/apis/rbac.authorization.k8s.io/v1/clusterroles/system:NAME",
		"GET h/apis/longhorn.io/v1/namespaces/NAME/nodes/NAME", "GET h/apis/route.openshift.io/v1/namespaces/NAME/routes",
		"GET h/version | Impersonate-User: NAME", "GET h/apis/apps/v1 | Impersonate-User: system:serviceaccount:NAME:NAME",
	},
	"aws": {
		"GET h/" + signedForS3, "GET h/NAME?list-type=2" + signedForS3, "PUT h/NAME/NAME/NAME.txt" + signedForS3,
		"DELETE h/NAME/NAME" + signedForS3,
		signedCall("dynamodb", "DynamoDB_20120810.DeleteTable", `{"TableName":"NAME"}`),
		signedCall("ssm", "AmazonSSM.GetParameter", `{"Name":"/NAME/NAME"}`),
	},
	"git": {
		"GET h/NAME/NAME.git/info/refs?service=git-upload-pack", "GET h/NAME.git/info/refs?service=git-upload-pack",
		pushOf("acme/app", "refs/heads/main"),
		pushOf("acme/tools/app", "refs/heads/feature/x"), pushOf("acme/acme.github.io", "refs/tags/v1.0"),
		pushOf("app", "refs/notes/commits"),
	},
	"forge": {
		"GET h/api/v3/repos/NAME/NAME/issues", "GET h/api/v3/orgs/NAME", "GET h/api/v3/user",
		"DELETE h/api/v3/repos/NAME/NAME/git/refs/heads/NAME",
		"GET h/api/v4/projects/NAME%2FNAME%2FNAME", "DELETE h/api/v1/repos/NAME/NAME/branches/NAME",
	},
	"oci": {
		"GET h/v2/NAME/manifests/latest", "PUT h/v2/NAME/NAME/manifests/1.2.3-NAME", "GET h/v2/_catalog",
		"GET h/v2/NAME/NAME/NAME/tags/list",
		"DELETE h/v2/NAME/manifests/sha256:" + strings.Repeat("ab", 32),
	},
	"packages": {
		"GET h/NAME", "GET h/@NAME%2fNAME",
		"GET h/NAME/-/NAME-1.0.0.tgz", "GET h/simple/NAME/", "GET h/example.com/NAME/NAME/@v/v1.0.0.zip",
		"GET h/org/NAME/core/1.0/core-1.0.jar", "DELETE h/api/v1/crates/NAME/1.0.0/yank", "POST h/-/npm/v1/security/advisories/bulk",
	},
	"mcp": {`POST h/mcp | <{"jsonrpc":"2.0","id":1,"method":"resources/list"}`,
		`POST h/NAME/v1/sse | <{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`},
	"model": {
		`POST h/v1/messages | <{"model":"NAME-4.5"}`, `POST h/v1/chat/completions | <{"model":"NAME/NAME:7b"}`, "POST h/v1/files",
		"POST h/oauth/token",
		`POST h/v1/messages | <{"model":"m","mcp_servers":[{"url":"https://NAME.example.com:8443/NAME"}]}`,
	},
	"postgres": {`select * from "NAME"`, `delete from "NAME"."NAME"`, `drop table public."NAME"`, `truncate public."NAME"`},
}

// generalise returns a glob that matches a resource: some segments, or their ends, give way to wildcards.
func generalise(rng *rand.Rand, resource string) string {
	segments := strings.Split(resource, "/")
	for i, segment := range segments {
		switch roll := rng.IntN(10); {
		case segment == "":
		case roll == 0 && i > 0:
			return strings.Join(segments[:i], "/") + "/**"
		case strings.Contains(segment, ":"): // which parts a resource as a slash does
		case roll == 1 && len(segments) > 1:
			segments[i] = "*"
		case roll == 2:
			segments[i] = segment[:1+rng.IntN(len(segment))] + "*"
		}
	}
	return strings.Join(segments, "/")
}

func TestNoPatternOfARealActionIsRefused(t *testing.T) {
	rng := rand.New(rand.NewPCG(16, 1))
	names := strings.Fields("prod dev acme web redis orders kube-system team-a logs-2024 x db1 app")
	for _, protocol := range strings.Fields("web k8s aws git forge oci packages mcp model postgres") {
		for _, sample := range samples[protocol] {
			for range 10 {
				request := sample
				for strings.Contains(request, "NAME") {
					request = strings.Replace(request, "NAME", names[rng.IntN(len(names))], 1)
				}
				actions := actionsOf(protocol, request)
				a := actions[len(actions)-1]
				if a.MayTouchAny {
					t.Fatalf("%q is not decoded: %s", request, a.Note)
				}
				glob := generalise(rng, a.Resource)
				if strings.Trim(glob, "/*") == "" && a.Resource[0] == '/' && protocol != "web" {
					continue // where most resources are names, this is taken for an attempt at "everything"
				}
				rule := fmt.Sprintf("%s h %s on %s", protocol, []string{"", a.Verb}[rng.IntN(2)], glob)
				checkValid(t, rule, a)
			}
		}
	}
}

func checkValid(t *testing.T, rule string, a protocols.Action) {
	t.Helper()
	for verdict, fallback := range map[firewall.Verdict]string{firewall.Deny: "allow", firewall.Allow: "deny"} {
		p, err := loadText(fmt.Sprintf("%s %s\ndefault %s", verdict, rule, fallback))
		switch {
		case err != nil:
			t.Errorf("%s %s: %v", verdict, rule, err)
		case p.Warnings != nil:
			t.Errorf("%s %s: %v", verdict, rule, p.Warnings)
		case !a.MustBeListed && !a.UnusualEffect && verdictOn(p, []protocols.Action{a}) != verdict:
			t.Errorf("%s %s does not decide %v", verdict, rule, a)
		}
	}
}

func TestAProtocolNeedsNoPatternCheck(t *testing.T) {
	kv := &spec.Protocol{
		Name: "kv", Verbs: spec.VerbsOf(protocols.Verbs{"fetch": protocols.Read}), Resources: protocols.ResourceSyntax{Form: "KEY"},
		HTTP: func(*spec.Config) protocols.HTTPDecoder { return protocols.NotHTTP("kv") },
	}
	for pattern, valid := range map[string]bool{"a/**": true, "/a": false} {
		loader := Loader{
			Protocols: spec.List{kv}, Text: "deny kv example.test on " + pattern, Dirs: home.Dirs{Config: "/absent", State: "/absent"},
		}
		if _, err := loader.Load(); (err == nil) != valid {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}
