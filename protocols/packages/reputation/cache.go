package reputation

import (
	"strings"
	"time"

	"verbot/internal/host/home"
)

const (
	maxAge = time.Hour
	// maxUnknownAge is shorter, since the service learns of a new release within minutes.
	maxUnknownAge = 5 * time.Minute
	maxResults    = 100_000
)

func (a result) isFresh() bool {
	age := time.Since(a.CheckedAt)
	return age >= 0 && age < maxAge && (a.Status != unknown || age < maxUnknownAge)
}

// A cacheFile has the fresh results from the service at one URL.
type cacheFile struct {
	URL     string       `json:"url"`
	Entries []cacheEntry `json:"entries"`
}

type cacheEntry struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Result  result `json:"answer"`
}

// readCache loads the cache file. If it cannot be read, the service is only queried again.
func (c *Checker) readCache() {
	c.results, c.pending = map[Release]result{}, map[Release]*batch{}
	if c.CacheFile == "" {
		return
	}
	file, _, err := home.Load[cacheFile](c.CacheFile)
	if err != nil || file.URL != c.URL {
		return
	}
	for _, e := range file.Entries {
		c.results[Release{Kind: e.Kind, Name: e.Name, Version: e.Version}] = e.Result
	}
}

// storeResults marks some releases as no longer pending, and caches the results that are verdicts. It masks the API key in
// each.
func (c *Checker) storeResults(results map[Release]result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.results) >= maxResults {
		clear(c.results)
	}
	for r, a := range results {
		a.CheckedAt = time.Now().Round(0) // by the wall clock, which also runs while the host sleeps
		if key := c.key.Reveal(); key != "" {
			a.Detail = strings.ReplaceAll(a.Detail, key, c.key.String())
		}
		results[r] = a
		delete(c.pending, r)
		if a.Status == clean || a.Status == malicious || a.Status == unknown && c.results[r].Status != malicious {
			c.results[r] = a
		}
	}
	if c.CacheFile == "" {
		return
	}
	file := cacheFile{URL: c.URL}
	for r, a := range c.results {
		if a.isFresh() {
			file.Entries = append(file.Entries, cacheEntry{r.Kind, r.Name, r.Version, a})
		}
	}
	_ = home.Save(c.CacheFile, file) // without it, the next run only asks again
}
