package packages

import (
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

func TestAMirrorIsSentOnlyToTrustedHosts(t *testing.T) {
	d := &Decoder{
		Roots: map[protocols.Endpoint][]string{
			{Host: "dotted.test", Port: 443}: {"/go.mirror-1", "/repository"},
			{Host: "cache.test", Port: 443}:  {"/deb.example.test/debian"},
		},
		GoPaths:           GoPathPrefixes([]string{"go.corp.test/lib", "golang.org/x/mod"}),
		ChecksumDatabases: []string{"sum.corp.test"},
		AllowsOrigin:      func(host, _ string) bool { return host == "ruled.test" },
	}
	for target, want := range map[string]string{
		"/evil.test/DATA/@v/list":                                       "evil.test",
		"/evil.test/DATA/@latest":                                       "evil.test",
		"/evil.test/@v/DATA.info":                                       "evil.test",
		"/evil.test/DATA/@v/v1.0.0.mod":                                 "evil.test",
		"/evil.test/!d!a!t!a/@v/v1.0.0.zip":                             "evil.test",
		"/evil%2etest%2fDATA%2f%40v%2flist":                             "evil.test",
		"//evil.test/DATA/@V/list":                                      "evil.test",
		"/cached-only/evil.test/DATA/@v/list":                           "evil.test",
		"/artifactory/api/go/go.remote/evil.test/DATA/@v/list":          "evil.test",
		"/artifactory/api/download/remote/evil.test/DATA/@v/list":       "evil.test",
		"/repository/go/evil.test/DATA/@v/list":                         "evil.test",
		"dotted.test/go.mirror-1/evil.test/DATA/@v/list":                "evil.test",
		"/evil.test/github.com/a/b/@v/list":                             "evil.test",
		"/evil.test/api/go/r/github.com/a/b/@v/list":                    "evil.test",
		"/evil.test/api/packages/o/go/github.com/a/b/@v/list":           "evil.test",
		"/evil.test/sumdb/sum.golang.org/lookup/github.com/a/@v/list":   "evil.test",
		"/github.com.evil.test/a/@v/list":                               "github.com.evil.test",
		"/DATA.github.com/a/@v/list":                                    "DATA.github.com",
		"/!github.com/a/@v/list":                                        "!github.com",
		"/github.com@evil.test/a/@v/list":                               "github.com@evil.test",
		"/github.co%256d/a/@v/list":                                     "github.com",
		"/stranger.github.io/DATA/@v/list":                              "stranger.github.io",
		"/raw.githubusercontent.com/a/b/c/@v/list":                      "raw.githubusercontent.com",
		"/golang.org/play/p/a/@v/list":                                  "golang.org",
		"/golang.org/xx/@v/list":                                        "golang.org",
		"/sub.go.corp.test/a/@v/list":                                   "sub.go.corp.test",
		"/lookup/evil.test/DATA@v1.0.0":                                 "evil.test",
		"/lookup/evil.test%40v1.0.0":                                    "evil.test",
		"/sumdb/sum.golang.org/lookup/evil.test/DATA@v1.0.0":            "evil.test",
		"/sumdb/evil.test/lookup/github.com/a/b@v1.0.0":                 "evil.test",
		"/sumdb/DATA.evil.test/supported":                               "DATA.evil.test",
		"/lookup/evil.test/DATA/api/packages/o/go/x@v1.0.0":             "evil.test",
		"/sumdb/sum.golang.org/lookup/evil.test/DATA/api/go/r/x@v1.0.0": "evil.test",
		"/sumdb/evil.test/api/go/r/DATA":                                "evil.test",
		"/evil.test/DATA/api/go/r/github.com/a/@V/list":                 "evil.test",
		"dotted.test/repository/evil.test/DATA/@v/list":                 "evil.test",
		"/sumdb/evil.test/tile/8/0/1":                                   "evil.test",
		"cache.test/evil.test/DATA":                                     "evil.test",
		"cache.test/HTTPS///evil.test/DATA":                             "evil.test",
		"cache.test/evil.test/api/packages/o/debian/DATA":               "evil.test",

		"/github.com/!azure/sdk/@v/list":                           "",
		"/github.com/@v/list":                                      "",
		"/golang.org/@v/list":                                      "",
		"/golang.org/x/@latest":                                    "",
		"/golang.org/toolchain/@v/v0.0.1-go1.26.0.linux-amd64.zip": "",
		"/4d63.com/gochecknoglobals/@v/v0.2.2.mod":                 "",
		"/charm.land/lipgloss/v2/@v/list":                          "",
		"/gomodules.xyz/jsonpatch/v2/@v/v2.4.0.zip":                "",
		"/buf.build/gen/go/bufbuild/protovalidate/@v/list":         "",
		"/go.corp.test/other/@v/list":                              "",
		"/ruled.test/a/@v/list":                                    "",
		"dotted.test/go.mirror-1/github.com/a/b/@v/list":           "",
		"/lookup/github.com/a/api/go/r/b@v1.0.0":                   "",
		"/lookup/github.com/a/b@v1.0.0":                            "",
		"/sumdb/sum.golang.org/supported":                          "",
		"/sumdb/sum.corp.test/tile/8/0/x001/234.p/5":               "",
		"/sumdb/sum.golang.org/lookup/go.corp.test/lib@v1.0.0":     "",
		"/tile/8/0/001.p/5":                                        "",
		"/lookup/-/lookup-1.0.0.tgz":                               "",
		"/socket.io":                                               "",
		"/@v/a.js":                                                 "",
		"cache.test/deb.example.test/debian/dists/stable/Release":  "",
		"/deb.example.test/debian/dists/stable/Release":            "",
	} {
		for _, method := range []string{"GET ", "HEAD "} {
			var hosts []string
			for _, a := range d.Decode(testreq.Parse(method + target)) {
				if a.Verb == "fetch" && a.Effect == protocols.Unknown {
					hosts = append(hosts, a.Resource)
				}
			}
			if got := strings.Join(hosts, " "); got != want {
				t.Errorf("%s%s fetches from %q, want %q", method, target, got, want)
			}
		}
	}
}

func TestALookUpIsAFetchWhateverItsMethod(t *testing.T) {
	for request, want := range map[string]bool{
		"POST /lookup/evil.test/DATA@v1.0.0":                        true,
		"PUT /sumdb/sum.golang.org/lookup/evil.test/DATA@v1.0.0":    true,
		"PUT /artifactory/api/go/local/corp.test/lib/@v/v1.0.0.zip": false,
	} {
		if got := new(Decoder).Decode(testreq.Parse(request)); (got[0].Verb == "fetch") != want {
			t.Errorf("%s: got %v", request, got)
		}
	}
}
