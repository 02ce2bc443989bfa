package containerreg

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"verbot/internal/protocols"
	"verbot/internal/testreq"
)

// FuzzDecode holds that no PUT, PATCH or DELETE is a read.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"GET /token?scope=repository:a:push", "PUT /v2/a/manifests/v1?tag=b", "DELETE /v2/a/blobs/uploads/1", "PATCH /v2/a/../b/tags/list",
		"POST /v2/a/blobs/uploads/?from=b&mount=sha256:" + strings.Repeat("a", 64),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, d := testreq.Parse(text), Decoder{}
		if !d.Recognise(r).Mine {
			return
		}
		actions := d.Decode(r)
		reads := !slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect != protocols.Read })
		if len(actions) == 0 || reads && slices.Contains([]string{"PUT", "PATCH", "DELETE"}, r.Method) {
			t.Errorf("got %v", actions)
		}
		if _, body := d.Refuse(r, protocols.Refusal{Status: 403, Message: "not this", Actions: actions}, http.Header{}); !bytes.Contains(body, []byte("not this")) {
			t.Errorf("the refusal is %q", body)
		}
	})
}
