package packages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

// pages answers a screener's questions, by path.
type pages struct {
	protocols.Upstream
	bodies map[string]string
}

func (p pages) Query(_ context.Context, q *protocols.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if p.bodies[q.Path] == "" {
		w.WriteHeader(http.StatusNotFound)
	}
	io.WriteString(w, p.bodies[q.Path])
	return w.Result(), nil
}

// refusedBy returns the setting that refuses a download, or "".
func refusedBy(d *Decoder, path string, m protocols.Upstream) string {
	_, err := d.Screen(context.Background(), testreq.Parse("GET mirror.test"+path), m)
	if objection, ok := errors.AsType[*protocols.RefusalError](err); ok {
		return objection.By
	}
	return ""
}

func TestAMaliciousReleaseIsKnownByEveryPath(t *testing.T) {
	bad := []reputation.Release{
		{
			Kind: "npm", Name: "evil", Version: "1.0.0",
		}, {Kind: "npm", Name: "@o/p", Version: "2.0.0"}, {Kind: "npm", Name: "repository", Version: "2.0.0"},
		{Kind: "maven", Name: "com.bad:evil", Version: "1"}, {Kind: "pypi", Name: "evil", Version: "1.0"},
	}
	d := &Decoder{Check: func(_ context.Context, readings []reputation.Release, _ bool) string {
		if slices.ContainsFunc(readings, func(r reputation.Release) bool { return slices.Contains(bad, r) }) {
			return "malicious"
		}
		return ""
	}}
	for path, want := range map[string]string{
		"/api/packages/lab/npm/EVIL/-/1.0.0/EVIL-1.0.0.tgz":   checkSetting,
		"/api/packages/lab/maven/com/BAD/evil/1/Evil-1.JAR":   checkSetting,
		"/artifactory/libs-release/com/bad/evil/1/evil-1.jar": checkSetting,
		"/content/groups/public/com/bad/evil/1/evil-1.jar":    checkSetting,
		"/content/groups/public/com/good/evil/1/evil-1.jar":   "",
		"/download/@o/p/2.0.0/0a1b":                           checkSetting,
		"/evil/download/evil-1.0.0.tgz":                       checkSetting,
		"/repository/-/repository-2.0.0.tgz":                  checkSetting,
		"/repository/evil/-/evil-1.0.0.tgz":                   checkSetting,
		"/root/pypi/evil/evil-1.0.tar.gz":                     checkSetting,
		"/anywhere/evil-1.0.zip":                              checkSetting,
		"/repository/raw/-/chart.tgz":                         "",
	} {
		if got := refusedBy(d, path, nil); got != want {
			t.Errorf("%s is refused by %q", path, got)
		}
	}
}

func TestAFileHasTheAgeThatItsOwnIndexGives(t *testing.T) {
	old, young := time.Now().Add(-720*time.Hour).Format(time.RFC3339), time.Now().Format(time.RFC3339)
	const index, list = `{"files":[{"filename":"a-1.0.tar.gz","url":%q,"upload-time":%q}]}`, `{"time":{"1.0.0":%q,"2.0.0":%q}}`
	m := pages{bodies: map[string]string{
		"/old/simple/a/": fmt.Sprintf(index, "/store/a-1.0.tar.gz", old),
		"/new/simple/a/": fmt.Sprintf(index, "../../blobs/a-1.0.tar.gz", young),
		"/root/pypi/a/":  fmt.Sprintf(index, "a-1.0.tar.gz", old),
		"/@o%2Fp":        fmt.Sprintf(list, old, young),
		"/repository":    fmt.Sprintf(list, old, young),
	}}
	d := &Decoder{MinAge: 72 * time.Hour}
	for _, step := range [][2]string{
		{"/old/packages/a-1.0.tar.gz", ""},
		{"/new/packages/a-1.0.tar.gz", ageSetting},
		{"/new/blobs/a-1.0.tar.gz", ageSetting},
		{"/store/a-1.0.tar.gz", ""},
		{"/root/pypi/a/a-1.0.tar.gz", ""},
		{"/other/pypi/a/a-1.0.tar.gz", ageSetting},
		{"/download/@o/p/1.0.0/0a1b", ""},
		{"/download/@o/p/2.0.0/0a1b", ageSetting},
		{"/repository/-/repository-1.0.0.tgz", ""},
		{"/repository/-/repository-2.0.0.tgz", ageSetting},
		{"/artifactory/generic/packages/node-v20.1.0.tar.gz", ""},
		{"/a/-/other.tgz", ageSetting},
	} {
		if got := refusedBy(d, step[0], m); got != step[1] {
			t.Errorf("%s is refused by %q", step[0], got)
		}
	}
}

func TestLargeListsTakeTurns(t *testing.T) {
	defer func(was *semaphore.Weighted) { largeListSlots = was }(largeListSlots)
	synctest.Test(t, func(t *testing.T) {
		largeListSlots = semaphore.NewWeighted(1)
		list := `{"time":{"1.0.0":"1999-01-01T00:00:00Z"},"readme":"%s"}`
		m := pages{
			bodies: map[string]string{"/small": fmt.Sprintf(list, ""), "/large": fmt.Sprintf(list, strings.Repeat("a", smallListSize))},
		}
		d := &Decoder{MinAge: time.Hour}
		end, _ := protocols.Acquire(t.Context(), largeListSlots, 1)
		small, large := refusedBy(d, "/small/-/small-1.0.0.tgz", m), refusedBy(d, "/large/-/large-1.0.0.tgz", m)
		if small != "" || large != ageSetting {
			t.Errorf("with no turn free, a small list's file is refused by %q, and a large one's by %q", small, large)
		}
		end()
		by := refusedBy(d, "/large/-/large-1.0.0.tgz", m)
		if by != "" || !largeListSlots.TryAcquire(1) {
			t.Errorf("with a turn free, it is refused by %q, and its slot may still be taken", by)
		}
	})
}
