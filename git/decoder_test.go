package git

import (
	"fmt"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

func packet(lines ...string) (out string) {
	for _, line := range lines {
		out += fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	return out
}

var request = testreq.Parse

var (
	zero, one, two = strings.Repeat("0", 40), strings.Repeat("1", 40), strings.Repeat("A", 40)

	create = zero + " " + one + " refs/heads/new"
	cases  = map[string]string{
		"GET /acme/app.git/info/refs?service=git-upload-pack":                            "fetch acme/app (read)",
		"POST /group/sub/app/git-upload-pack | Content-Encoding: gzip | <0014command=ls": "fetch group/sub/app (read)",
		"GET /acme/app.git/objects/info/packs":                                           "fetch acme/app (read)",
		"GET /acme/app/info/refs?service=git-receive-pack":                               "push acme/app (write)",
		pushing("0000"): "push acme/app (write)",
		pushing(packet("shallow "+one, create+"\x00report-status", one+" "+zero+" refs/heads/old\n", one+" "+two+" refs/tags/v1") +
			"0000"): "create acme/app:refs/heads/new (write), " +
			"delete acme/app:refs/heads/old (destructive), force-push acme/app:refs/tags/v1 (destructive)",
		pushing(packet(one+" "+two+" refs/heads/main") + "0000"):    "force-push acme/app:refs/heads/main (destructive)",
		pushing(packet(zero+" "+two+" refs/replace/"+one) + "0000"): "force-push acme/app:refs/replace/" + one + " (destructive)",
		pushing(packet("push-cert\x00atomic", "certificate version 0.1\n\n"+one+" ", zero+" refs/heads/main\n",
			"-----BEGIN PGP SIGNATURE-----\n", "push-cert-end\n") + "0000"): "delete acme/app:refs/heads/main (destructive)",
		pushing(packet(create+"\x00push-options") + "0000" + packet("ci.skip", "merge_request.auto_merge") +
			"0000"): "create acme/app:refs/heads/new (write), update acme/app (write)",
		pushing(packet(create+"\x00push-options") + "0000" + packet("repo.private=false") +
			"0000"): "create acme/app:refs/heads/new (write), force-push acme/app (destructive)",
		pushing(packet(create+"\x00push-options") + "0000" + packet("merge_request.remove_source_branch") +
			"0000"): "create acme/app:refs/heads/new (write), delete acme/app (destructive)",

		batch + `{"operation":"download"}`:                             "fetch acme/app (read)",
		batch + `{"operation":"upload"}`:                               "push acme/app (write)",
		"PUT /acme/app.git/info/lfs/objects/" + one + "/3":             "push acme/app (write)",
		"POST /acme/app.git/info/lfs/locks/verify | <{}":               "fetch acme/app (read)",
		"POST /acme/app.git/info/lfs/locks | <{}":                      "create acme/app (write)",
		`POST /acme/app.git/info/lfs/locks/7/unlock | <{"Force":true}`: "delete acme/app (destructive)",

		// Near misses.
		batch + `{"operation":"download","Operation":"upload"}`:                        unknown,
		pushing(packet(create)):                                                        unknown,
		pushing("0000" + packet(create) + "0000"):                                      unknown,
		pushing(packet(one+" "+zero+" refs/heads/../heads/main") + "0000"):             unknown,
		pushing(packet(one+" "+zero+" HEAD") + "0000"):                                 unknown,
		"POST /acme/app.git/git-receive-pack | Content-Encoding: br | <0000":           unknown,
		"POST /acme/app.git//git-receive-pack | <0000":                                 unknown,
		"POST /acme/app.git/Git-Receive-Pack/ | <0000":                                 unknown,
		"POST /acme/app.git/git-upload-pack/../git-receive-pack;x | <0000":             unknown,
		"GET /acme/app.git/info/refs?service=git-upload-pack&service=git-receive-pack": unknown,
		"PUT /acme/app.git/refs/heads/main":                                            unknown,
		`POST /acme/app/git-upload-pack | <{"content":"x"}`:                            unknown,
		"POST /api/v1/repos/acme/app/contents/git-upload-pack":                         "? api/v1/repos/acme/app/contents (unknown)",

		"GET /api/vault.git/info/refs?service=git-upload-pack":          "fetch api/vault (read)",
		"POST /api/v1/repos/acme/app/contents/x.git/y/git-receive-pack": "? api/v1/repos/acme/app/contents/x.git/y (unknown)",

		// Not git's.
		"POST /api/v1/repos/acme/app/contents/x.git/y":       "",
		"PUT api.github.com/repos/acme/app/contents/x.git/y": "",
		"GET /acme/app":                       "",
		"POST /acme/app/issues/new":           "",
		"GET /acme/app/blob/main/a.git/HEADS": "",
	}
)

const (
	batch   = "POST /acme/app.git/info/lfs/objects/batch | <"
	unknown = "? acme/app (unknown)"
)

func pushing(body string) string { return "POST /acme/app.git/git-receive-pack | <" + body }

func TestDecode(t *testing.T) { testreq.Check(t, Decoder{}, cases) }

func TestOnlyTheLinesAfterTheTreeNameParents(t *testing.T) {
	h := newCommitGraph(&push{updates: []refUpdate{{old: objectID(one)}}}, maxGraphMemory)
	name := h.addCommit(&packEntry{
		data: []byte("tree " + zero + "\nparent " + two + "\nauthor a\nparent " + one + "\n\nparent " + one + "\n"),
	})
	if h.isFastForward(refUpdate{old: objectID(one), new: name}) ||
		!h.isFastForward(refUpdate{old: objectID(strings.ToLower(two)), new: name}) {
		t.Errorf("its parents are %v", h.commits[name].parents)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(pushing(packet(one+" "+two+" refs/heads/main\x00report-status") +
		"0000PACK\x00\x00\x00\x02\x00\x00\x00\x02\x10x\x9c\x03\x00\x00\x00\x00\x01\x60\x09"))
	testreq.Fuzz(f, Decoder{}, cases, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		if strings.HasSuffix(r.Path, "/"+receivePack) && !strings.Contains(r.Path, "lfs") && actions[0].Effect == protocols.Read {
			t.Errorf("got %v", actions)
		}
	})
}
