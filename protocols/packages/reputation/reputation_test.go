package reputation

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"verbot/internal/host/home"
)

// A service stands in for Socket and OSV. What Socket says of a release is in the release's name.
type service struct {
	mu      sync.Mutex
	queries int
	// retryAfter, if set, answers the next query with a 429.
	retryAfter string
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	if r.URL.Path == "/v0/organizations" {
		io.WriteString(w, `{"organizations":{"1":{"slug":"acme"}}}`)
		return w.Result(), nil
	}
	s.queries++
	var question struct{ Components []struct{ Purl string } }
	switch {
	case s.retryAfter != "":
		w.Header().Set("Retry-After", s.retryAfter)
		w.WriteHeader(http.StatusTooManyRequests)
		s.retryAfter = ""
	case r.URL.Path == "/v1/query":
		io.WriteString(w, "{}")
	case r.URL.Path != "/v0/orgs/acme/purl" || json.NewDecoder(r.Body).Decode(&question) != nil || len(question.Components) > maxBatch:
		w.WriteHeader(http.StatusBadRequest)
	}
	for _, c := range question.Components {
		switch name, _, _ := strings.Cut(strings.TrimPrefix(c.Purl, "pkg:npm/"), "@"); name {
		case "absent":
		case "Respelled":
			io.WriteString(w, `{"type":"npm","name":"respelled","version":"1.0","alerts":[{"type":"malware"}]}`+"\n")
		case "package_not_found", "timeout":
			fmt.Fprintf(w, `{"_type":"purlError","value":{"error":%q,"inputPurl":%q}}`+"\n", name, c.Purl)
		default:
			fmt.Fprintf(w, `{"inputPurl":%q,"alerts":[]}`+"\n"+`{"inputPurl":%[1]q,"alerts":[{"type":%q}]}`+"\n", c.Purl, name)
		}
	}
	return w.Result(), nil
}

func (s *service) checker(name string) *Checker {
	return &Checker{Service: name, URL: "https://service.test", Client: func() *http.Client { return &http.Client{Transport: s} }}
}

func check(t *testing.T, c *Checker, names ...string) string {
	var readings []Release
	for _, name := range names {
		readings = append(readings, Release{Kind: "npm", Name: name, Version: "1.0.0"})
	}
	return c.Check(t.Context(), readings, false)
}

func TestOnlyAFinishedScanIsClean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for names, want := range map[string]string{
			"criticalCVE": "", "notFound fine": "", "malware": "as malicious", "fine malware": "as malicious",
			"pendingScan": "not finished", "fine pendingScan": "not finished", "timeout": "could not be asked",
			"notFound": "unknown=allow", "package_not_found": "unknown=allow", "absent": "unknown=allow",
		} {
			c := new(service).checker("socket")
			got := check(t, c, strings.Fields(names)...)
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s: got %q", names, got)
			}
			c.AllowUnknown, c.AllowWhenDown = true, true
			if got := check(t, c, strings.Fields(names)...); (got != "") != (want == "as malicious") {
				t.Errorf("%s, with both options: got %q", names, got)
			}
		}
		s := new(service)
		c := s.checker("socket")
		check(t, c, "pendingScan")
		check(t, c, "pendingScan")
		if s.queries != 2 {
			t.Errorf("an unfinished scan was asked about %d times", s.queries)
		}
	})
}

func TestAFindingUnderAnotherSpellingIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for names, want := range map[string]string{"Respelled": "as malicious", "fine Respelled": "could not be read"} {
			c := new(service).checker("socket")
			c.AllowUnknown = true
			if got := check(t, c, strings.Fields(names)...); !strings.Contains(got, want) {
				t.Errorf("%s: got %q", names, got)
			}
		}
	})
}

func TestAnInstallCostsFewQueries(t *testing.T) {
	cache := t.TempDir() + "/cache.json"
	synctest.Test(t, func(t *testing.T) {
		s := new(service)
		c := s.checker("socket")
		var downloads sync.WaitGroup
		for i := range maxBatch + 10 {
			downloads.Go(func() {
				if got := check(t, c, fmt.Sprint("parallel", i)); got != "" {
					t.Error(got)
				}
			})
		}
		downloads.Wait()
		if s.queries != 2 {
			t.Errorf("parallel downloads took %d queries", s.queries)
		}

		// Each of these downloads is in a run of its own, and the lock file names them all.
		for name, want := range map[string]bool{"a": true, "b": true, "malware": false} {
			c = s.checker("socket")
			c.CacheFile, c.Expected = cache, func(string) []Release {
				return parseYarnOrPnpmLock("  a@1.0.0:\n  b@1.0.0:\n  malware@1.0.0:\n")
			}
			if got := check(t, c, name); (got == "") != want || s.queries != 3 {
				t.Errorf("%s: got %q after %d queries", name, got, s.queries)
			}
		}
		time.Sleep(maxAge)
		s.retryAfter, c.AllowWhenDown = "3600", true
		if got := check(t, c, "malware"); got == "" || s.queries != 4 {
			t.Errorf("an old finding gives %q after %d queries", got, s.queries)
		}
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for _, name := range []string{"osv", "socket"} {
		synctest.Test(t, func(t *testing.T) {
			s, start := &service{retryAfter: "5"}, time.Now()
			c := s.checker(name)
			got := check(t, c, "a")
			if got != "" || s.queries != 2 || time.Since(start) < 5*time.Second {
				t.Errorf("%s: got %q after %d queries and %s", name, got, s.queries, time.Since(start))
			}
			s.retryAfter = time.Now().Add(10 * time.Minute).UTC().Format(http.TimeFormat)
			for _, release := range []string{"b", "c"} {
				got := check(t, c, release)
				if !strings.Contains(got, "used up for another") || s.queries != 3 {
					t.Errorf("%s: got %q after %d queries", name, got, s.queries)
				}
			}
			time.Sleep(10 * time.Minute)
			if got := check(t, c, "c"); got != "" {
				t.Errorf("%s: got %q", name, got)
			}
		})
	}
}

func TestTheStoredCacheStillOpens(t *testing.T) {
	c := &Checker{URL: URLs["socket"], CacheFile: "../../../testdata/formats/package-check-v1.json"}
	c.readCache()
	got := c.results[Release{Kind: "npm", Name: "evil", Version: "1.0.0"}]
	if got.Status != malicious || got.CheckedAt.IsZero() {
		t.Errorf("got %+v", got)
	}
}

func TestLockFilesAreRead(t *testing.T) {
	for _, c := range []struct{ kind, file, content, name, version string }{
		{"npm", "package-lock.json", `{"packages":{"":{"version":"9"},"node_modules/a/node_modules/@s/b":{"version":"1.0.0"}}}`,
			"@s/b", "1.0.0"},
		{"npm", "yarn.lock", "\"@s/b@^1\", \"@s/b@1.0\":\n  version \"1.0.2\"\n", "@s/b", "1.0.2"},
		{"npm", "pnpm-lock.yaml", "packages:\n  '@s/b@1.0.0':\n    resolution: {}\n", "@s/b", "1.0.0"},
		{"golang", "go.sum", "a.test/b v1.0.0 h1:x=\na.test/c v1.0.0/go.mod h1:x=\n", "a.test/b", "v1.0.0"},
		{"cargo", "Cargo.lock", "version = 4\n[[package]]\nname = \"b\"\nversion = \"1.0.0\"\n", "b", "1.0.0"},
		{"pypi", "uv.lock", "[[package]]\nname = \"b\"\nversion = \"1.0\"\n", "b", "1.0"},
	} {
		project := t.TempDir()
		if err := home.WriteFile(project+"/"+c.file, []byte(c.content)); err != nil {
			t.Fatal(err)
		}
		want := []Release{{Kind: c.kind, Name: c.name, Version: c.version}}
		if got := LockedReleases(project, c.kind); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v", c.file, got)
		}
	}
}
