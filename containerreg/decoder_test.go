package containerreg

import (
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

var digest = "sha256:" + strings.Repeat("a", 64)

var cases = map[string]string{
	"GET /v2/":                           "pull /v2/ (read)",
	"GET /token?scope=repository:a:push": "pull /token (read)",
	"GET /realms/x/protocol/docker-v2/auth?service=r":         "pull /realms/x/protocol/docker-v2/auth (read)",
	"GET /proxy_auth?scope=a":                                 "pull /proxy_auth (read)",
	"GET /artifactory/api/docker/r/v2/token?scope=a":          "pull /artifactory/api/docker/r/v2/token (read)",
	"GET /api/v1/repos/a/b/raw/token?service=r":               "",
	"GET /api/v1/repos/a/b/raw/v2/token?service=r":            "",
	"DELETE /v2/a/manifests/-":                                "? /v2/a/manifests/- (unknown)",
	"GET /v2/_catalog":                                        "pull _catalog (read)",
	"HEAD /v2/team/app/manifests/v1":                          "pull team/app:v1 (read)",
	"GET /v2/team/app/manifests/token?service=a":              "pull team/app:token (read)",
	"GET /v2/a/manifests/b/blobs/" + digest:                   "pull a/manifests/b@" + digest + " (read)",
	"GET /v2/team/app/referrers/" + digest:                    "pull team/app@" + digest + " (read)",
	"GET /v2/team/app/tags/list?n=5":                          "pull team/app (read)",
	"POST /v2/team/app/blobs/uploads/?digest=" + digest:       "push team/app (write)",
	"PATCH /v2/team/app/blobs/upload/1-2":                     "push team/app (write)",
	"DELETE /v2/team/app/blobs/uploads/1-2":                   "push team/app (write)",
	"POST /v2/a/blobs/uploads/?mount=" + digest + "&from=b/c": "push a (write), pull b/c@" + digest + " (read)",
	"POST /v2/a/blobs/uploads/?mount=" + digest:               "push a (write), pull @" + digest + " (read)",
	"PUT /v2/a/manifests/" + digest + "?tag=v1&tag=latest":    "push a@" + digest + " (write), push a:v1 (write), push a:latest (write)",
	"DELETE /v2/a/manifests/v1":                               "delete a:v1 (destructive)",
	"DELETE /v2/a/blobs/" + digest:                            "delete a@" + digest + " (destructive)",
	"GET /v2/a/../b/manifests/v1":                             "? /v2/a/../b/manifests/v1 (unknown)",
	"PUT /V2/a/manifests/v1":                                  "? /V2/a/manifests/v1 (unknown)",
	"PUT /v2/a/manifests/v1?_method=DELETE":                   "? /v2/a/manifests/v1 (unknown)",
	"DELETE /v2/a/tags/list":                                  "? /v2/a/tags/list (unknown)",
	"GET /explore":                                            "",
	"POST /api/tokens":                                        "",
}

func TestDecode(t *testing.T) { testreq.Check(t, Decoder{}, cases) }

func FuzzDecode(f *testing.F) {
	testreq.Fuzz(f, Decoder{}, cases, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		if testreq.OnlyReads(actions) && !r.IsGetOrHead() && r.Method != "POST" {
			t.Errorf("got %v", actions)
		}
	})
}
