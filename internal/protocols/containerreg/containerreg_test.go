package containerreg

import (
	"regexp"
	"strings"
	"testing"

	"verbot/internal/testreq"
)

func TestDecode(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"GET /v2/":                           "pull /v2/ (read)",
		"GET /token?scope=repository:a:push": "pull /token (read)",
		"GET /realms/x/protocol/docker-v2/auth?service=r": "pull /realms/x/protocol/docker-v2/auth (read)",
		"GET /proxy_auth?scope=a":                         "pull /proxy_auth (read)",
		"GET /artifactory/api/docker/r/v2/token?scope=a":  "pull /artifactory/api/docker/r/v2/token (read)",
		"GET /api/v1/repos/a/b/raw/token?service=r":       "",
		"GET /api/v1/repos/a/b/raw/v2/token?service=r":    "",
		"DELETE /v2/a/manifests/-":                        "? /v2/a/manifests/- (unknown)",
		"GET /v2/_catalog":                                "pull _catalog (read)",
		"HEAD /v2/team/app/manifests/v1":                  "pull team/app:v1 (read)",
		"GET /v2/team/app/manifests/token?service=a":      "pull team/app:token (read)",
		"GET /v2/a/manifests/b/blobs/D":                   "pull a/manifests/b@D (read)",
		"GET /v2/team/app/referrers/D":                    "pull team/app@D (read)",
		"GET /v2/team/app/tags/list?n=5":                  "pull team/app (read)",
		"POST /v2/team/app/blobs/uploads/?digest=D":       "push team/app (write)",
		"PATCH /v2/team/app/blobs/upload/1-2":             "push team/app (write)",
		"DELETE /v2/team/app/blobs/uploads/1-2":           "push team/app (write)",
		"POST /v2/a/blobs/uploads/?mount=D&from=b/c":      "push a (write), pull b/c@D (read)",
		"POST /v2/a/blobs/uploads/?mount=D":               "push a (write), pull @D (read)",
		"PUT /v2/a/manifests/D?tag=v1&tag=latest":         "push a@D (write), push a:v1 (write), push a:latest (write)",
		"DELETE /v2/a/manifests/v1":                       "delete a:v1 (destructive)",
		"DELETE /v2/a/blobs/D":                            "delete a@D (destructive)",
		"GET /v2/a/../b/manifests/v1":                     "? /v2/a/../b/manifests/v1 (unknown)",
		"PUT /V2/a/manifests/v1":                          "? /V2/a/manifests/v1 (unknown)",
		"PUT /v2/a/manifests/v1?_method=DELETE":           "? /v2/a/manifests/v1 (unknown)",
		"DELETE /v2/a/tags/list":                          "? /v2/a/tags/list (unknown)",
		"GET /explore":                                    "",
		"POST /api/tokens":                                "",
	} {
		r := testreq.Parse(regexp.MustCompile(`\bD\b`).ReplaceAllString(text, digest))
		if got := strings.ReplaceAll(testreq.Decoded(Decoder{}, r), digest, "D"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}
