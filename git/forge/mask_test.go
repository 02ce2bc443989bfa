package forge

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"verbot/internal/testutil/testreq"
)

const (
	secret  = "S3cretS3cretS3cretS3cret"
	gitHub  = "GET api.github.com"
	gitLab  = "GET forge.test/api/v4"
	toGitea = "GET forge.test/api/v1"
	query   = "POST forge.test/api/graphql | Content-Type: application/json | <"
)

// throughMask returns a response's body as the guest gets it.
func throughMask(request, kind, body string, certain bool) (string, error) {
	m, err := Decoder{}.Mask(testreq.Parse(request), certain)
	if m == nil {
		return body, err
	}
	change := m.Apply(http.Header{"Content-Type": {kind}}, func(link, param string) string {
		return strings.Replace(link, param+"="+secret, param+"="+maskedValue, 1)
	})
	if change == nil {
		return body, nil
	}
	got, err := io.ReadAll(change(iotest.OneByteReader(strings.NewReader(body))))
	return string(got), err
}

// In a body, HIDE is a secret that has to be masked, and KEEP the same text where it has to stay.
func TestMasks(t *testing.T) {
	for _, c := range []struct{ request, kind, body string }{
		{gitHub + "/repos/a/b", "", "{ \"temp_clone_token\" :\n\"HIDE\", \"parent\": {\"temp_clone_token\":\"HIDE\"}, \"n\": 1.50e3 }\n"},
		{
			gitHub + "/search/issues",
			"", `{"items":[{"body":"\"temp_clone_token\":\"KEEP\" \u003c","repository":{"temp_clone_token":"HIDE"}}]}`,
		},
		{gitHub + "/repos/a/b", "", `{"temp_clone_token":"","topics":["temp_clone_token","KEEP"],"fork":{"temp_clone_token":null}}`},
		{gitHub + "/repos/a/b?callback=f", "application/javascript", `/**/f({"data":{"temp_clone_token":"HIDE"}})`},
		{gitHub + "/repos/a/b", "application/vnd.github.raw+json", `{"temp_clone_token":"HIDE"}`},
		{gitHub + "//repos/a/b/git/blobs/..%2f..", "", `{"temp_clone_token":"HIDE"}`},
		{gitHub + "/orgs/a/actions/runners/downloads", "", `[{"temp_download_token":"HIDE"}]`},
		{gitHub + "/repos/a/b/contents/", "", `[{"download_url":"https://raw.test/a?token=HIDE"},{"download_url":null}]`},
		{gitHub + "/repos/a/b/contents/x.json", "application/vnd.github.raw+json", `{"temp_clone_token":"KEEP"}`},
		{gitHub + "/repos/a/b/pulls/1", "application/vnd.github.diff", `{"temp_clone_token":"KEEP"}`},
		{gitHub + "/repositories/7/hooks",
			"", `[{"url":"https://api.test/KEEP","config":{"url":"https://HIDE@c.test/s/HIDE?a=1&t=HIDE"}}]`},
		{gitHub + "/orgs/a/hooks/1/config", "", `{"url":"https://c.test/HIDE","secret":"HIDE","content_type":"json"}`},
		{gitHub + "/repos/a/hooks/contents/src/hooks/config", "", `[{"url":"https://api.test/KEEP"}]`},
		{gitHub + "/repos/a/b/import", "", `{"vcs_url":"https://HIDE@svn.test/KEEP"}`},
		{gitHub + "/repos/a/b/secret-scanning/alerts", "", `[{"secret":"HIDE","secret_type":"KEEP"}]`},
		{"GET forge.test/api/v3/user/repos", "", `[{"temp_clone_token":"HIDE"}]`},
		{"POST forge.test/api/v3/user/starred | X-HTTP-Method-Override: GET", "", `[{"temp_clone_token":"HIDE"}]`},
		{"GET api.other.test/v1/things", "", `{"download_url":"https://raw.test/a?token=KEEP"}`},
		{"GET api.other.test/api/v2/things", "", `{"download_url":"/a?token=KEEP"}`},
		{"GET other.test/api/v3/things", "", `{"download_url":"/a?token=KEEP"}`},
		{"GET other.test/api/v1/users/7", "", `{"score":NaN}`},

		{gitLab + "/groups/1", "", `{"runners_token":"HIDE","projects":[{"runners_token":"HIDE","import_url":"https://HIDE@x.test/a"}]}`},
		{gitLab + "/projects/1.txt", "text/plain", `{"runners_token":"HIDE"}`},
		{gitLab + "/projects/a%2Fpackages%2Fb", "", `{"runners_token":"HIDE"}`},
		{gitLab + "/projects/1/triggers", "", `[{"token":"HIDE","description":"KEEP"}]`},
		{gitLab + "/projects/a%2Fb/triggers;x", "", `[{"token":"HIDE"}]`},
		{gitLab + "/projects/a%2Fb/triggers?a;b", "", `[{"token":"HIDE","url":"https://x.test/KEEP"}]`},
		{gitLab + "/projects/1/variables", "", `[{"key":"KEEP","value":"HIDE"}]`},
		{gitLab + "/projects/1/hooks", "", `[{"url":"https://c.test/hook?token=HIDE"}]`},
		{gitLab + "/projects/1/integrations/slack", "", `{"properties":{"webhook":"https://c.test/T/B/HIDE","token":"HIDE"}}`},
		{gitLab + "/projects/1/remote_mirrors", "", `[{"url":"https://HIDE@x.test/a"},{"url":"ssh://git@x.test/a"}]`},
		{"POST forge.test/api/v4/projects/1/deploy_tokens", "", `{"token":"HIDE"}`},
		{gitLab + "/projects/1/repository/files/a.json/raw", "text/plain", `{"runners_token":"KEEP"}`},
		{gitLab + "/projects/1/terraform/state/a", "", `{"value":"KEEP"}`},
		{gitLab + "/projects/1/x", "text/plain", `[INFO] not JSON`},
		{gitLab + "/projects/1", "", `<html>Bad gateway</html>`},

		{toGitea + "/repos/a/b", "", `{"original_url":"https://HIDE@x.test/a"}`},
		{toGitea + "/repos/a/b/push_mirrors", "", `[{"remote_address":"https://HIDE@x.test/a"}]`},
		{toGitea + "/repos/a/b/hooks", "", `[{"authorization_header":"HIDE","config":{"url":"https://c.test/HIDE"}}]`},
		{toGitea + "/namespaces/a/pods", "", `{"token":"KEEP","original_url":"https://KEEP@x.test"}`},

		{query + `{"query":"{r{a:tempCloneToken ...F}} fragment F on R{b:runnersToken name}"}`,
			"", `{"a":"HIDE","b":"HIDE","name":"KEEP"}`},
		{query + `[{"query":"{name}"},{"query":"{c{z:zipballUrl}}"}]`, "", `[{},{"z":"https://dl.test/a?token=HIDE"}]`},
		{query + `{"query":"{p{ciVariables{nodes{key v:value}}}}"}`, "", `{"ciVariables":{"nodes":[{"key":"KEEP","v":"HIDE"}]}}`},
		{query + `{"query":"{p{pipelineTriggers{nodes{token}}}}"}`, "", `{"nodes":[{"token":"HIDE"}]}`},
		{query + `{"query":"mutation{login{token}}"}`, "", `{"token":"KEEP"}`},
		{query + `{"query":"{image{sourceUrl}}"}`, "", `{"sourceUrl":"https://cdn.test/a.png?sig=KEEP"}`},
		{`POST api.github.com/graphql | <{"query":"{m{sourceUrl}}"}`, "", `{"sourceUrl":"https://HIDE@x.test/a"}`},
		{query + `{"id":"stored"}`, "", `{"tempCloneToken":"HIDE"}`},
		{`POST api.github.com/graphql | <{"query":"{e{c:recoveryCodes}}"}`, "", `{"c":["HIDE","HIDE"]}`},
	} {
		if c.kind == "" {
			c.kind = "application/json; charset=utf-8"
		}
		sent := strings.NewReplacer("HIDE", secret, "KEEP", secret).Replace(c.body)
		want := strings.NewReplacer("HIDE", maskedValue, "KEEP", secret).Replace(c.body)
		got, err := throughMask(c.request, c.kind, sent, false)
		if got != want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", c.request, got, err, want)
		}
	}
}

func TestWhatCannotBeMaskedFails(t *testing.T) {
	for request, body := range map[string]string{
		gitHub + "/repos/a/b":     `{"a":NaN,"temp_clone_token":"` + secret + `"}`,
		gitHub + "/repos/a/c":     `{"temp_clone_token":"` + secret,
		query + `{"id":"stored"}`: "{}",
	} {
		got, err := throughMask(request, "application/json", body, true)
		if err == nil || strings.Contains(got, secret) {
			t.Errorf("%s: got %s, %v", request, got, err)
		}
	}
}

func TestAMaskIsNotStoredAsASetting(t *testing.T) {
	const asJSON = " | Content-Type: application/json | <"
	for request, refused := range map[string]bool{
		"PATCH api.github.com/repos/a/b/hooks/1" + asJSON + `{"config":{"url":"https://c.test/vbt_masked"}}`: true,
		"PUT forge.test/api/v4/projects/1/variables/A?value=vbt_masked":                                      true,
		"PUT forge.test/api/v4/projects/1" + asJSON + `{"import_url":"https://vbt_masked@x.test"}`:           true,
		"PATCH api.github.com/repos/a/b/hooks/1" + asJSON + `{"active":false}`:                               false,
		"POST api.github.com/repos/a/b/issues" + asJSON + `{"body":"it says vbt_masked"}`:                    false,
	} {
		if _, err := (Decoder{}).Mask(testreq.Parse(request), true); (err != nil) != refused {
			t.Errorf("%s: got %v", request, err)
		}
	}
}
