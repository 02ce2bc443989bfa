package proxy

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// datedRegistry has versions that are a month, a week and an hour old, in npm's form and in each of PyPI's.
func datedRegistry(w http.ResponseWriter, r *http.Request) {
	ago := func(hours time.Duration) string { return time.Now().Add(-hours * time.Hour).UTC().Format(time.RFC3339) }
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Etag", `"all"`)
	files := fmt.Sprintf(`[{"filename":"%%[1]s-1.0.tar.gz","url":"/packages/%%[1]s-1.0.tar.gz",`+
		`"%%[2]s":%q},{"filename":"%%[1]s-2.0-py3-none-any.whl","%%[2]s":%q}]`, ago(720), ago(1))
	switch {
	case r.URL.Path == "/npm/@acme/widget" && r.Header.Get("Accept") == "application/json":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		fmt.Fprintf(packed,
			`{"name":"@acme/widget","dist-tags":{"latest":"2.0.0","next":"2.0.0"},"versions":{"1.0.0":{},"1.1.0-rc":{},"2.0.0":{}},`+
				`"time":{"1.0.0":%q,"1.1.0-rc":%q,"2.0.0":%q}}`, ago(720), ago(168), ago(1))
	case r.URL.Path == "/npm/undated":
		io.WriteString(w, `{"name":"undated","versions":{"1.0.0":{}}}`)
	case r.URL.Path == "/simple/new/":
		fmt.Fprintf(w, `{"meta":{},"versions":["1.0","2.0"],"files":%s}`, fmt.Sprintf(files, "new", "upload-time"))
	case r.URL.Path == "/simple/old/":
		w.Header().Set("Content-Type", "text/html")
		io.WriteString(w,
			`<p><a href="/packages/old-1.0.tar.gz#sha256=0">old-1.0.tar.gz</a><a href="/packages/old-2.0-py3-none-any.whl">old-2.0</a></p>`)
	case r.URL.Path == "/pypi/old/json":
		fmt.Fprintf(w, `{"info":{},"releases":{"all":%s}}`, fmt.Sprintf(files, "old", "upload_time_iso_8601"))
	default:
		io.WriteString(w, "a file")
	}
}

const registryURL = "https://registry.example.test"

func (l *lab) wantNotFetched(url, rule, says string) {
	l.t.Helper()
	got := l.do("GET", registryURL+url, nil)
	if got.status != http.StatusForbidden || got.header.Get(ruleHeader) != rule || !strings.Contains(got.body, says) {
		l.t.Errorf("%s: got %+v", url, got)
	}
	if seen := strings.Join(snapshot(l, &l.seen), "\n"); strings.Contains(seen, url) {
		l.t.Errorf("the registry saw %s", url)
	}
}

func TestYoungVersionsAreHiddenAndRefused(t *testing.T) {
	const rules = "allow packages registry.example.test read-only\nset package-age 3d"
	l := newLab(t, rules, datedRegistry)
	for request, want := range map[[2]string]string{
		{
			"/npm/@acme%2fwidget", "application/vnd.npm.install-v1+json",
		}: `"dist-tags":{"latest":"1.0.0","next":"1.0.0"},"versions":{"1.0.0":{},"1.1.0-rc":{}}`,
		{"/simple/new/", "application/vnd.pypi.simple.v1+json"}: `"versions":["1.0"]`,
		{"/simple/new/", "text/html"}:                           `<a href="/packages/new-1.0.tar.gz">`,
		{"/simple/old/", "text/html"}:                           `old-1.0.tar.gz</a></p>`,
		{"/pypi/old/json", "application/json"}:                  `old-1.0.tar.gz`,
	} {
		got := l.do("GET", registryURL+request[0], nil, "Accept: "+request[1], "Accept-Encoding: gzip")
		if !strings.Contains(got.body, want) || strings.Contains(got.body, "2.0\"") || strings.Contains(got.body, "-2.0") ||
			got.header["Etag"] != nil {
			t.Errorf("%s: got %+v", request, got)
		}
	}
	got := l.do("GET", registryURL+"/npm/undated", nil)
	if got.status != http.StatusForbidden || !strings.Contains(got.body, "gives no dates") {
		t.Errorf("got %+v", got)
	}
	// An install from a lock file has read no list.
	for _, l := range []*lab{l, newLab(t, rules, datedRegistry)} {
		l.wantNotFetched("/npm/@acme/widget/-/widget-2.0.0.tgz", "package-age", "less than 3d ago")
		l.wantNotFetched("/npm/@acme/widget/-/widget-2.0.0.TGZ/", "package-age", "less than 3d ago")
		l.wantNotFetched("/npm/undated/-/undated-1.0.0.tgz", "package-age", "is not known")
		l.wantNotFetched("/packages/new-2.0-py3-none-any.whl", "package-age", "less than 3d ago")
		l.wantNotFetched("/packages/old-2.0-py3-none-any.whl", "package-age", "less than 3d ago")
		for _, url := range []string{
			"/npm/@acme/widget/-/widget-1.0.0.tgz", "/packages/new-1.0.tar.gz", "/packages/old-1.0.tar.gz", "/org/x/a/1/a-1.jar",
		} {
			if got := l.do("GET", registryURL+url, nil); got.body != "a file" {
				t.Errorf("%s: got %+v", url, got)
			}
		}
	}
}

func TestMaliciousVersionsAreRefused(t *testing.T) {
	var asked atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q struct {
			Package    struct{ Name, Ecosystem string }
			Version    string
			Page       string `json:"page_token"`
			Components []struct{ Purl string }
		}
		json.NewDecoder(r.Body).Decode(&q)
		asked.Add(1)
		// It lists no organizations, so a policy that names none is served at /v0/purl.
		switch fmt.Sprint(strings.Replace(r.URL.Path, "/orgs/acme", "", 1), " ", r.Header.Get("Authorization"), q) {
		case "/v1/query {{@acme/bad npm} 1.0.0  []}":
			io.WriteString(w, `{"vulns":[{"id":"GHSA-1"}],"next_page_token":"more"}`)
		case "/v1/query {{@acme/bad npm} 1.0.0 more []}":
			io.WriteString(w, `{"vulns":[{"id":"MAL-2026-1","summary":"steals tokens"}]}`)
		case "/v1/query {{good PyPI} 1.0  []}":
			io.WriteString(w, `{"vulns":[{"id":"GHSA-2"},{"id":"MAL-2026-2","withdrawn":"2026-01-01T00:00:00Z"}]}`)
		case "/v0/purl Bearer " + realToken + "{{ }   [{pkg:npm/%40acme/bad@1.0.0}]}":
			io.WriteString(w, `{"alerts":[]}`+"\n"+`{"alerts":[{"type":"malware","props":{"note":"steals tokens, says `+realToken+`"}}]}`)
		case "/v0/purl Bearer " + realToken + "{{ }   [{pkg:pypi/good@1.0}]}":
			io.WriteString(w, `{"alerts":[{"type":"criticalCVE"}]}`)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer service.Close()
	for _, setting := range []string{"osv", "socket key=file:token", "socket key=file:token org=acme"} {
		rules := fmt.Sprintf("allow packages registry.example.test read-only\nset package-check %s url=%s", setting, service.URL)
		l := newLab(t, rules, datedRegistry)
		l.wantNotFetched("/@acme/bad/-/bad-1.0.0.tgz", "package-check", "steals tokens")
		l.wantNotFetched("/down/-/down-1.0.0.tgz", "package-check", "it responded with 503")
		good := l.do("GET", registryURL+"/good-1.0-py3-none-any.whl", nil)
		before := asked.Load()
		bad := l.do("GET", registryURL+"/@acme/bad/-/bad-1.0.0.tgz", nil)
		if good.body != "a file" || asked.Load() != before || strings.Contains(bad.body, realToken) {
			t.Errorf("%s: got %+v and %+v, after %d more questions", setting, good, bad, asked.Load()-before)
		}
		l = newLab(t, rules+" when-down=allow", datedRegistry)
		l.wantNotFetched("/@acme/bad/-/bad-1.0.0.tgz", "package-check", "steals tokens")
		if got := l.do("GET", registryURL+"/down/-/down-1.0.0.tgz", nil); got.body != "a file" {
			t.Errorf("%s: got %+v", setting, got)
		}
	}
}

func TestAnOldRegistryTokenIsStillScrubbed(t *testing.T) {
	var issued atomic.Int32
	l := newLab(t, "allow example.test\ncredential api registry hosts=registry.example.test user=lab from=file:token",
		func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/token" {
				fmt.Fprintf(w, `{"token":"live-token-%03d"}`, issued.Add(1))
				return
			}
			io.WriteString(w, r.Header.Get("Authorization"))
		})
	var first struct{ Token string }
	if err := json.Unmarshal([]byte(l.do("GET", registryURL+"/token", nil).body), &first); err != nil {
		t.Fatal(err)
	}
	for range 20 {
		l.do("GET", registryURL+"/token", nil)
	}
	got := l.do("GET", registryURL+"/v2/", nil, "Authorization: Bearer "+first.Token)
	if !strings.HasPrefix(got.body, "Bearer eyJ") {
		t.Errorf("got %+v", got)
	}
}

func TestARegistrysLoginGoesOnlyWhereItsAnswerIsSafe(t *testing.T) {
	const login = "\ncredential api registry hosts=registry.example.test user=lab from=file:token env=T\n"
	origin := func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case strings.Contains(r.URL.Path, "token"):
			fmt.Fprintf(w, `{"access_token":"live-token-for-%d-characters"}`, len(password+r.FormValue("password")))
		case r.Host == "registry.example.test":
			http.Redirect(w, r, "https://blobs.example.test/blob?echo="+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
				http.StatusTemporaryRedirect)
		}
	}
	l := newLab(t, "allow example.test\nset tripwire refuse"+login, origin)
	var answer struct{ Token string }
	got := l.do("POST", registryURL+"/token", strings.NewReader("grant_type=password&password=x&scope=repository:a:pull"),
		"Content-Type: application/x-www-form-urlencoded")
	json.Unmarshal([]byte(got.body), &answer)
	if strings.Count(answer.Token, ".") != 2 || strings.Contains(got.body, "live") {
		t.Fatalf("got %+v", got)
	}
	blob := resultOf(l.client.Transport.RoundTrip(l.request("GET", registryURL+"/v2/a/blobs/sha256:0",
		nil, "Authorization: Bearer "+answer.Token)))
	if blob.status != http.StatusTemporaryRedirect || strings.Contains(fmt.Sprint(blob), "live") {
		t.Errorf("got %+v", blob)
	}
	l.wantSeen("POST registry.example.test/token", "GET registry.example.test/v2/a/blobs/sha256:0 Bearer live-token-for-21-characters")
	for url, rule := range map[string]string{
		"https://blobs.example.test/blob": byTripwire, registryURL + "/tokens": byCredential, registryURL + "//token": byCredential,
	} {
		basic := l.request("GET", url, nil)
		basic.SetBasicAuth("lab", l.placeholder)
		for _, req := range []*http.Request{basic, l.request("GET", url, nil, "Authorization: Bearer "+answer.Token)} {
			if got := resultOf(l.client.Do(req)); got.header.Get(ruleHeader) != rule {
				t.Errorf("%s: got %+v", url, got)
			}
		}
	}
	// Another kind of credential would bring back the real token.
	l = newLab(t, "allow oci api.example.test block-destructive"+withToken, origin)
	l.wantRefused(l.do("GET", apiURL+"/v2/token", nil, "Authorization: Bearer PH"), "p.rules:1", "(secret)")
}
