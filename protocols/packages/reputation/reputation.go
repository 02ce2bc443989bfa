// Package reputation asks a service, from the host, whether a package's release is known to be malicious.
package reputation

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"verbot/internal/host/text"
	"verbot/swap"
)

// URLs has the address of each service.
var URLs = map[string]string{"osv": "https://api.osv.dev", "socket": "https://api.socket.dev"}

const (
	// batchTimeout bounds one batch, with its pages and its waits for a rate limit.
	batchTimeout = 45 * time.Second
	// batchWindow is how long a batch for Socket waits for an installer's other downloads.
	batchWindow = 200 * time.Millisecond
	maxBatch    = 1024 // Socket's limit
)

// A Release is one version of a package.
type Release struct {
	// Kind is its ecosystem, as a package URL has it: npm, pypi, golang, cargo or maven.
	Kind string
	// Name is GROUP:ARTIFACT in Maven.
	Name, Version string
}

// A Checker queries one service, and caches the results.
type Checker struct {
	// Service is a key of URLs, and URL is where it is asked.
	Service, URL string
	// Key is nil where the service needs none.
	Key swap.Source
	// Organization is Socket's slug for the key's. If it is empty, Socket is asked for it.
	Organization string
	// AllowWhenDown lets a release pass that the service could not be asked about, or has not finished scanning.
	AllowWhenDown bool
	// AllowUnknown lets one pass that Socket does not know, such as a private one.
	AllowUnknown bool
	// Expected, if set, returns the releases of an ecosystem that are likely to be downloaded. They fill a batch up,
	// since Socket charges the same for one release as for a thousand.
	Expected func(kind string) []Release
	// CacheFile, if set, keeps the results from run to run.
	CacheFile string
	Client    func() *http.Client

	loadCache sync.Once
	// sending is held while Socket is asked, so that the releases which come meanwhile share the next batch.
	sending sync.Mutex
	// foundOrganization is guarded by sending.
	foundOrganization string

	mu      sync.Mutex
	results map[Release]result
	// pending has the batch of each release that is being queried, and openBatch is the one that still accepts more.
	pending   map[Release]*batch
	openBatch *batch
	key       swap.Secret
	retryAt   time.Time
}

// A status is what a service says of a release.
type status string

const (
	clean     status = "clean"
	malicious status = "malicious"
	unknown   status = "unknown"
	// unscanned and failed are no verdicts, and are not remembered.
	unscanned status = "unscanned"
	failed    status = "failed"
)

type result struct {
	Status status `json:"status"`
	// Detail is the finding, or why the service could not be asked.
	Detail    string    `json:"detail,omitempty"`
	CheckedAt time.Time `json:"at"`
}

// A batch is some releases that are asked about together.
type batch struct {
	releases []Release
	// results is set before done is closed.
	results map[Release]result
	done    chan struct{}
}

// Check returns why a file may not be downloaded, or "". The text is safe to show to the guest. The candidates are the releases
// that the file may be. It is enough that the service knows one of them.
func (c *Checker) Check(ctx context.Context, candidates []Release, mayBePlainFile bool) string {
	results := c.resultsFor(ctx, candidates)
	for i, a := range results {
		if r := candidates[i]; a.Status == malicious {
			return fmt.Sprintf("%s lists %s %s as malicious: %s", c.Service, r.Name, r.Version, text.Truncate(a.Detail, 300))
		}
	}
	hasVerdict := false
	for i, a := range results {
		r := candidates[i]
		switch {
		case a.Status == unknown:
		case a.Status == clean, c.AllowWhenDown:
			hasVerdict = true
		case a.Status == unscanned:
			return fmt.Sprintf("%s has not finished scanning %s %s; try again in a few minutes, or choose an older version",
				c.Service, r.Name, r.Version)
		default:
			return fmt.Sprintf("%s could not be asked about %s %s (%s); to go on without it, the policy needs when-down=allow",
				c.Service, r.Name, r.Version, a.Detail)
		}
	}
	if hasVerdict || c.AllowUnknown || mayBePlainFile {
		return ""
	}
	return fmt.Sprintf("%s does not know %s %s, so it is private or very new; to let such releases pass, the policy needs unknown=allow",
		c.Service, candidates[0].Name, candidates[0].Version)
}

// resultsFor returns a result for each release, and queries the service for those that have no fresh one.
func (c *Checker) resultsFor(ctx context.Context, releases []Release) []result {
	c.loadCache.Do(c.readCache)
	results := make([]result, len(releases))
	batches := make([]*batch, len(releases))
	c.mu.Lock()
	for i, r := range releases {
		results[i] = c.results[r]
		if !results[i].isFresh() {
			batches[i] = c.enqueue(r)
		}
	}
	c.mu.Unlock()

	for i, b := range batches {
		if b == nil {
			continue
		}
		latest := result{Status: failed, Detail: "the request was cancelled"}
		select {
		case <-b.done:
			latest = b.results[releases[i]]
		case <-ctx.Done():
		}
		// Only a new verdict clears a release that has been found malicious.
		if results[i].Status != malicious || latest.Status == clean {
			results[i] = latest
		}
	}
	return results
}

// enqueue returns the batch that will have a release's result. The caller holds mu.
func (c *Checker) enqueue(r Release) *batch {
	if b := c.pending[r]; b != nil {
		return b
	}
	if c.openBatch == nil || c.Service == "osv" || len(c.openBatch.releases) == maxBatch {
		c.openBatch = &batch{done: make(chan struct{})}
		go c.send(c.openBatch)
	}
	c.openBatch.releases = append(c.openBatch.releases, r)
	c.pending[r] = c.openBatch
	return c.openBatch
}

// send asks about a batch. It outlasts the download that started it, since others may be waiting too.
func (c *Checker) send(b *batch) {
	query := c.queryOSV
	if c.Service == "socket" {
		query = c.querySocket
		time.Sleep(batchWindow)
		c.sending.Lock()
		defer c.sending.Unlock()
	}
	c.closeBatch(b)

	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	results, err := query(ctx, b.releases)
	if err != nil {
		results = map[Release]result{}
		for _, r := range b.releases {
			results[r] = result{Status: failed, Detail: err.Error()}
		}
	}
	c.storeResults(results)
	b.results = results
	close(b.done)
}

// closeBatch closes a batch to further downloads, and fills it up with expected releases that have no fresh result.
func (c *Checker) closeBatch(b *batch) {
	c.mu.Lock()
	kind := b.releases[0].Kind
	c.mu.Unlock()
	var expected []Release
	if c.Expected != nil {
		expected = c.Expected(kind)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.openBatch == b {
		c.openBatch = nil
	}
	for _, r := range expected {
		if len(b.releases) < maxBatch && c.pending[r] == nil && !c.results[r].isFresh() {
			b.releases = append(b.releases, r)
			c.pending[r] = b
		}
	}
}
