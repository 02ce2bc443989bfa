package swap

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
)

const maxCookies = 1 << 14

// A cookieJar remembers the cookies that hosts with a credential have set in this workspace. Any other
// cookie for such a host could be someone else's login, and is dropped.
type cookieJar struct {
	mu          sync.Mutex
	recent, old map[[sha256.Size]byte]bool
}

func cookieKey(pair string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.ReplaceAll(strings.TrimSpace(pair), `"`, "")))
}

func (j *cookieJar) remember(response http.Header) {
	for _, line := range response["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		j.mu.Lock()
		if j.recent == nil || len(j.recent) >= maxCookies {
			j.recent, j.old = map[[sha256.Size]byte]bool{}, j.recent
		}
		j.recent[cookieKey(pair)] = true
		j.mu.Unlock()
	}
}

func (j *cookieJar) filter(request http.Header) {
	if request["Cookie"] == nil {
		return
	}
	var kept []string
	j.mu.Lock()
	for pair := range strings.SplitSeq(strings.Join(request["Cookie"], ";"), ";") {
		if key := cookieKey(pair); j.recent[key] || j.old[key] {
			kept = append(kept, strings.TrimSpace(pair))
		}
	}
	j.mu.Unlock()
	if delete(request, "Cookie"); kept != nil {
		request.Set("Cookie", strings.Join(kept, "; "))
	}
}
