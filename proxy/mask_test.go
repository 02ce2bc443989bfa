package proxy

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

const forgeToken = "FORGE-made-token-0123456789"

// forgeOrigin answers with a repository, in the way that the query asks for.
func forgeOrigin(w http.ResponseWriter, r *http.Request) {
	body := fmt.Sprintf(`{"id":1,"temp_clone_token":%q}`, forgeToken)
	if r.URL.Query().Has("list") {
		body = "[" + strings.Repeat(body+",", 40_000) + body + "]"
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Etag", `"v1"`)
	switch {
	case r.Header.Get("If-None-Match") == `"v1"`:
		w.WriteHeader(http.StatusNotModified)
	case r.Header.Get("Range") != "":
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	case r.Header.Get("Accept-Encoding") == "gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		io.WriteString(packed, body)
		packed.Close()
	case r.Method == http.MethodPost:
		w.WriteHeader(http.StatusCreated)
		fallthrough
	default:
		io.WriteString(w, body)
	}
}

func TestOnlyARuleThatListsSecretLetsAForgesTokensThrough(t *testing.T) {
	for rules, shown := range map[string]bool{
		"allow forge api.example.test read-only":                                                           false,
		"allow forge api.example.test":                                                                     false,
		"allow web api.example.test" + withToken:                                                           false,
		"allow any api.example.test" + withToken:                                                           false,
		"allow web api.example.test":                                                                       true,
		"allow forge api.example.test read-only,secret":                                                    true,
		"allow forge api.example.test read-only,secret on acme/*":                                          true,
		"allow web api.example.test read-only,secret" + withToken:                                          true,
		"allow forge api.example.test read-only,secret on other/*\nallow forge api.example.test read-only": false,
		"deny forge api.example.test secret on acme/*\nallow forge api.example.test read-only,secret":      false,
	} {
		got := newLab(t, rules, forgeOrigin).do("GET", apiURL+"/repos/acme/app", nil)
		if got.status != http.StatusOK || strings.Contains(got.body, forgeToken) != shown || !json.Valid([]byte(got.body)) {
			t.Errorf("%s: got %+v", rules, got)
		}
	}
}

func TestATokenThatAForgeRuleLetsBeMadeArrives(t *testing.T) {
	for rules, shown := range map[string]bool{
		"allow forge api.example.test":                                                  true,
		"allow forge api.example.test actions/create-registration-token-for-repo":       true,
		"allow forge api.example.test read-only on other/*\nallow web api.example.test": false,
	} {
		got := newLab(t, rules, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"token":%q}`, forgeToken)
		}).do("POST", apiURL+"/repos/acme/app/actions/runners/registration-token", nil)
		if got.status != http.StatusOK || strings.Contains(got.body, forgeToken) != shown {
			t.Errorf("%s: got %+v", rules, got)
		}
	}
}

func TestMaskedResponsesStillWork(t *testing.T) {
	bothVersions(t, "allow forge api.example.test block-destructive", forgeOrigin, func(t *testing.T, l *lab) {
		const repository = `{"id":1,"temp_clone_token":"vbt_masked"}`
		for _, c := range []struct {
			method, target, header string
			status                 int
			want                   string
		}{
			{"GET", "/repos/acme/app", "Accept-Encoding: gzip", 200, repository},
			{"GET", "/repos/acme/app", "Range: bytes=10-", 200, repository},
			{"GET", "/repos/acme/app", "Range: bytes=0-1,28-", 200, repository},
			{"GET", "/repos/acme/app", `If-None-Match: "v1"`, 304, ""},
			{"HEAD", "/repos/acme/app", "", 200, ""},
			{"POST", "/repos/acme/app/forks", "", 201, repository},
			{"GET", "/user/repos?list", "Accept-Encoding: gzip", 200, "[" + strings.Repeat(repository+",", 40_000) + repository + "]"},
		} {
			got := l.do(c.method, apiURL+c.target, nil, cmp.Or(c.header, "Accept: */*"))
			if got.err != nil || got.status != c.status || got.body != c.want || got.header.Get("Etag") != `"v1"` {
				t.Errorf("%s %s %s: got %d %.100s %v", c.method, c.target, c.header, got.status, got.body, got.err)
			}
		}
	})
}

func TestAFileBesideMaskedResponsesCanBeResumed(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "a.png", time.Time{}, strings.NewReader("0123456789"))
	})
	for _, path := range []string{"/repos/acme/app/contents/a.png", "/api/v4/files/7", "/api/v1/users/7/image"} {
		got := l.do("GET", apiURL+path, nil, "Range: bytes=6-")
		if got.status != http.StatusPartialContent || got.body != "6789" {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestADownloadLinkWorksWithoutItsToken(t *testing.T) {
	const file = "https://cdn.example.test/acme/app/main/a%20b.txt"
	l := newLab(t, "allow forge api.example.test read-only\nallow web example.test read-only",
		func(w http.ResponseWriter, r *http.Request) {
			switch {
			case strings.HasSuffix(r.URL.Path, "/tarball"):
				http.Redirect(w, r, file+"?token="+forgeToken, http.StatusFound)
			case r.Host == "api.example.test":
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"download_url":"%s?token=%s"}`, file, forgeToken)
			case r.URL.Query().Get("token") != forgeToken:
				w.WriteHeader(http.StatusNotFound)
			case r.URL.Path != "/media":
				http.Redirect(w, r, "/media?token="+forgeToken, http.StatusFound)
			default:
				io.WriteString(w, "the file, for "+r.URL.RawQuery)
			}
		})
	var entry struct {
		Link string `json:"download_url"`
	}
	listing := l.do("GET", apiURL+"/repos/acme/app/contents/a%20b.txt", nil).body
	err := json.Unmarshal([]byte(listing), &entry)
	if err != nil || strings.Contains(listing, forgeToken) {
		t.Fatalf("got %s, %v", listing, err)
	}
	l.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.Contains(next.URL.String(), forgeToken) {
			t.Errorf("redirected to %s", next.URL)
		}
		return nil
	}
	for _, link := range []string{entry.Link, apiURL + "/repos/acme/app/tarball"} {
		got := l.do("GET", link, nil)
		if !strings.HasPrefix(got.body, "the file, for token=vbt_") || strings.Contains(got.body, forgeToken) {
			t.Errorf("%s: got %+v", link, got)
		}
	}
	for _, link := range []string{strings.Replace(entry.Link, "cdn.", "paste.", 1), strings.Replace(entry.Link, "main", "other", 1)} {
		if got := l.do("GET", link, nil); got.status != http.StatusNotFound {
			t.Errorf("%s: got %+v", link, got)
		}
	}
}
