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
	maxAnswers    = 100_000
)

func (a answer) isFresh() bool {
	age := time.Since(a.At)
	return age >= 0 && age < maxAge && (a.Status != unknown || age < maxUnknownAge)
}

// A cacheFile has the fresh answers of the service at one URL.
type cacheFile struct {
	URL     string       `json:"url"`
	Entries []cacheEntry `json:"entries"`
}

type cacheEntry struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Answer  answer `json:"answer"`
}

// load starts from the cache file. One that cannot be read only costs a question.
func (c *Checker) load() {
	c.answers, c.awaited = map[Release]answer{}, map[Release]*batch{}
	if c.CacheFile == "" {
		return
	}
	file, _, err := home.Load[cacheFile](c.CacheFile)
	if err != nil || file.URL != c.URL {
		return
	}
	for _, e := range file.Entries {
		c.answers[Release{Kind: e.Kind, Name: e.Name, Version: e.Version}] = e.Answer
	}
}

// remember ends the wait for some releases, and keeps the verdicts among their answers. It masks the key in each.
func (c *Checker) remember(answers map[Release]answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.answers) >= maxAnswers {
		clear(c.answers)
	}
	for r, a := range answers {
		a.At = time.Now().Round(0) // by the wall clock, which also runs while the host sleeps
		if key := c.key.Reveal(); key != "" {
			a.Detail = strings.ReplaceAll(a.Detail, key, c.key.String())
		}
		answers[r] = a
		delete(c.awaited, r)
		if a.Status == clean || a.Status == malicious || a.Status == unknown && c.answers[r].Status != malicious {
			c.answers[r] = a
		}
	}
	if c.CacheFile == "" {
		return
	}
	file := cacheFile{URL: c.URL}
	for r, a := range c.answers {
		if a.isFresh() {
			file.Entries = append(file.Entries, cacheEntry{r.Kind, r.Name, r.Version, a})
		}
	}
	_ = home.Save(c.CacheFile, file) // without it, the next run only asks again
}
