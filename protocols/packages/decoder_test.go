package packages

import (
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

const (
	jfrog = " /artifactory/api/"
	rest  = " /service/rest/v1/"
)

var cases = map[string]string{
	// npm.
	"GET /@acme%2fwidget?write=true":                         "download @acme/widget (read)",
	"GET /api":                                               "download api (read)",
	"GET /api/-/api-1.0.0.tgz":                               "download api (read)",
	"GET /@opentelemetry/api/-/api-1.0.0.tgz":                "download @opentelemetry/api (read)",
	"GET /api/packages/lab/npm/@a%2Fb/-/1.0.0/b-1.0.0.tgz":   "download @a/b (read)",
	"GET" + jfrog + "npm/remote/left-pad":                    "download left-pad (read)",
	"GET /-/v1/search?text=x":                                "search -/v1/search (read)",
	"POST /npm/-/npm/v1/security/advisories/bulk":            "audit npm/-/npm/v1/security/advisories/bulk (read)",
	"PUT /repository/hosted/@acme%2fwidget":                  "publish @acme/widget (write)",
	"PUT /-/package/@acme%2fwidget/dist-tags/next":           "annotate @acme/widget (write)",
	"DELETE /-/package/widget/dist-tags/next":                "annotate widget (destructive)",
	`PUT /widget/-rev/1 | <{"_id":"w","maintainers":[]}`:     "annotate widget (write)",
	`PUT /widget/-rev/1 | <{"maintainers":[],"versions":{}}`: "delete widget (destructive)",
	"DELETE /widget/-/widget-1.0.0.tgz/-rev/1":               "delete widget (destructive)",
	"PUT /-/user/org.couchdb.user:bob": "login -/user/org.couchdb.user:bob (secret), " +
		"login -/user/org.couchdb.user:bob (write)",
	"DELETE /-/user/token/npm_secret":       "delete -/user/token (destructive)",
	"GET /downloads/point/last-week/widget": "search downloads/point/last-week/widget (secret)",

	// PyPI, Go, crates, Maven and apt.
	"GET /simple/Flask_Login/":                                   "download flask-login (read)",
	"GET /packages/a/b/flask_login-1.0-py3-none-any.whl":         "download flask-login (read)",
	"POST /legacy/":                                              "publish legacy (write)",
	"POST /_/oidc/mint-token":                                    "login _/oidc/mint-token (secret), login _/oidc/mint-token (write)",
	"GET /k8s.io/api/@v/v0.1.0.zip":                              "download k8s.io/api (read)",
	"GET /github.com/!azure/api/storage/@v/list":                 "download github.com/Azure/api/storage (read)",
	"GET /api/v1/crates/serde/1.0.0/download":                    "download serde (read)",
	"PUT /api/v1/crates/new | <\x0c\x00\x00\x00{\"name\":\"c\"}": "publish c (write)",
	"DELETE /api/v1/crates/serde/1.0.0/yank":                     "delete serde (destructive)",
	"GET /maven2/org/x/api/security/1/security-1.jar":            "download maven2/org/x/api/security/1/security-1.jar (read)",
	"MKCOL /org/x/":                                              "publish org/x (write)",
	"POST /api/v1/publisher/status?id=1":                         "search api/v1/publisher/status (read)",
	"GET /debian/pool/main/g/g%2b%2b_1%3a2~b1_amd64.deb":         "download debian/pool/main/g/g++_1:2~b1_amd64.deb (read)",

	// Artifactory.
	"GET" + jfrog + "storage/npm/x":                         "search npm/x (read)",
	"GET /api/storage/npm/x?properties":                     "search npm/x (secret)",
	"GET" + jfrog + "storage/npm/x?Stats":                   "search npm/x (secret)",
	"GET /artifactory/npm/x?propertiesXml":                  "search npm/x (secret)",
	"GET /artifactory/npm/x;k=v":                            "search npm/x (secret)",
	"GET" + jfrog + "search/prop?k=v":                       "search prop (secret)",
	"POST" + jfrog + `search/aql | <items.find({"name":1})`: "search search/aql (read)",
	"POST" + jfrog + `search/aql | <items.find({"@k":1})`:   "search search/aql (secret)",
	"PUT /api/storage/npm/x?properties=k=v;l=w":             "annotate npm/x (write)",
	"DELETE /api/storage/npm/x?properties=k":                "annotate npm/x (destructive)",
	"PATCH" + jfrog + "metadata/npm/x":                      "annotate npm/x (write)",
	"PUT /artifactory/libs;k=v/a.jar":                       "publish libs/a.jar (write), annotate libs/a.jar (write)",
	"PUT" + jfrog + "build":                                 "annotate build (write)",
	"POST" + jfrog + "build/retention/x":                    "annotate build/retention/x (destructive)",
	"POST" + jfrog + "move/a/b?to=/c":                       "delete a/b (destructive)",
	"GET" + jfrog + "sync/remote/x":                         "publish remote/x (write)",
	"GET" + jfrog + "sync/remote/x?delete=1":                "delete remote/x (destructive)",
	"GET /mirror//API;x/security/apikey":                    "login security/apikey (secret)",
	"GET" + jfrog + "npm/auth":                              "login npm/auth (secret)",
	"GET" + jfrog + "npm/remote/auth/acme":                  "login auth/acme (secret)",
	"GET" + jfrog + "system/configuration":                  "? system/configuration (unknown)",
	"GET" + jfrog + "npm/remote/../../security/apiKey":      "? security/apiKey (unknown)",

	// Nexus, and a forge's own API.
	"GET" + rest + "search?q=x":        "search search (read)",
	"POST" + rest + "tags/associate/t": "annotate tags/associate/t (write)",
	"POST" + rest + "staging/delete":   "delete staging/delete (destructive)",
	"POST" + rest + "script/s/run":     "? script/s/run (unknown)",
	"POST" + rest + "security/users/u/r/user-token": "login security/users/u/r/user-token (secret), " +
		"login security/users/u/r/user-token (write)",
	"GET /api/v1/repos/a/b/actions/runners/registration-token": "? api/v1/repos/a/b/actions/runners/registration-token (unknown)",

	// Keys that a GET returns, servers below a path, and paths that only look like an API.
	"GET /v2/token?service=container_registry":                                    "login v2/token (secret)",
	"HEAD //V2/token/":                                                            "login V2/token (secret)",
	"GET /gitlab/jwt/auth.json":                                                   "login gitlab/jwt/auth.json (secret)",
	"GET /token?scope=a":                                                          "login token (secret)",
	"GET /token":                                                                  "download token (read)",
	"GET /api/packages/lab/conan/v2/users/authenticate":                           "login v2/users/authenticate (secret)",
	"GET /api/v4/packages/conan/v1/users/authenticate":                            "login v1/users/authenticate (secret)",
	"GET /artifactory/api/gems/r/api/v1/api_key.yaml":                             "login api/v1/api_key.yaml (secret)",
	"GET /artifactory/api/npm/r/auth/-/auth-1.0.0.tgz":                            "download auth (read)",
	"POST /gitea/api/v1/repos/a/b/contents/-/npm/v1/security/audits/quick":        "? api/v1/repos/a/b/contents/-/npm/v1/security/audits/quick (unknown)",
	"POST /npm/-/npm/v1/security/audits/x.txt":                                    "? npm/-/npm/v1/security/audits/x.txt (unknown)",
	"POST /api/packages/a/generic/-/npm/v1/security/audits":                       "? -/npm/v1/security/audits (unknown)",
	"POST /repository/r/x/api/v1/publisher/status":                                "? x/api/v1/publisher/status (unknown)",
	"GET /a/git.ea/api/v1/admin/runners/registration-token":                       "? api/v1/admin/runners/registration-token (unknown)",
	"GET /gitea/api/packages/lab/npm/a/-/1.0.0/a-1.0.0.tgz":                       "download a (read)",
	"GET /tools/artifactory/api/sync/r/f?delete=1":                                "delete r/f (destructive)",
	"GET /tools/artifactory/api/sync/r/1/r-1.jar":                                 "publish r/1/r-1.jar (write)",
	"GET /tools/artifactory/api/security/apiKey":                                  "login security/apiKey (secret)",
	"GET /a/b/service/rest/v1/tags":                                               "search tags (secret)",
	"GET /gitlab/api/v4/projects/g%2Fp/packages/maven/a/b":                        "download a/b (read)",
	"GET /api/v4/projects/g%2Fpackages%2Fnpm/variables":                           "? api/v4/projects/g/packages/npm/variables (unknown)",
	"GET /repo/./InRelease":                                                       "download repo/InRelease (read)",
	"PUT /repo/./InRelease":                                                       "? repo/InRelease (unknown)",
	"GET /tools/artifactory/api/metadata/r/1/r-1.jar":                             "search r/1/r-1.jar (secret)",
	"GET /api/1.0.0":                                                              "download api/1.0.0 (read)",
	`POST /api/search/aql | <items.find().include("name", "*")`:                   "search search/aql (secret)",
	`POST /api/search/aql | <items.find({"name":{"$match":"*"}}).include("name")`: "search search/aql (read)",
}

func TestDecode(t *testing.T) { testreq.Check(t, new(Decoder), cases) }

func TestReleases(t *testing.T) {
	d := &Decoder{Roots: map[protocols.Endpoint][]string{{}: {"/mirror/m/"}}}
	for path, want := range map[string]reputation.Release{
		"/npm/@a/b/-/b-1.0.0-rc.1.tgz":                 {Kind: "npm", Name: "@a/b", Version: "1.0.0-rc.1"},
		"/artifactory/api/npm/r/@a/b/-/@a/b-1.0.0.tgz": {Kind: "npm", Name: "@a/b", Version: "1.0.0"},
		"/packages/1/Zope.Event-5.0.tar.gz":            {Kind: "pypi", Name: "zope-event", Version: "5.0"},
		"/x/a_b-1.0-1-py3-none-any.whl.metadata":       {Kind: "pypi", Name: "a-b", Version: "1.0"},
		"/go/example.com/!a/@v/v1.0.0.zip":             {Kind: "golang", Name: "example.com/A", Version: "v1.0.0"},
		"/crates/md-5/md-5-0.1.0.crate":                {Kind: "cargo", Name: "md-5", Version: "0.1.0"},
		"/mirror/m/org/x/lib/1.2/lib-1.2-sources.jar":  {Kind: "maven", Name: "org.x:lib", Version: "1.2"},
		"/debian/pool/a-1.0.tar.gz":                    {},
	} {
		if got := d.parseRequest(testreq.Parse("GET " + path)).release(); got != want {
			t.Errorf("%s is %v", path, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	testreq.Fuzz(f, new(Decoder), cases, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		if actions[len(actions)-1].Effect == protocols.Read && !strings.Contains("GET HEAD OPTIONS POST", r.Method) {
			t.Errorf("got %v", actions)
		}
	})
}
