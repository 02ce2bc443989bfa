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
	// timeout bounds one batch, with its pages and its waits for a rate limit.
	timeout = 45 * time.Second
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

// A Checker asks one service, and remembers its answers.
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
	// CacheFile, if set, keeps the answers from run to run.
	CacheFile string
	Client    func() *http.Client

	loadCache sync.Once
	// sending is held while Socket is asked, so that the releases which come meanwhile share the next batch.
	sending sync.Mutex
	// foundOrganization is guarded by sending.
	foundOrganization string

	mu      sync.Mutex
	answers map[Release]answer
	// awaited has the batch of each release that is being asked about, and open is the batch that still takes more.
	awaited map[Release]*batch
	open    *batch
	key     swap.Secret
	retryAt time.Time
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

type answer struct {
	Status status `json:"status"`
	// Detail is the finding, or why the service could not be asked.
	Detail string    `json:"detail,omitempty"`
	At     time.Time `json:"at"`
}

// A batch is some releases that are asked about together.
type batch struct {
	releases []Release
	// answers is set before done is closed.
	answers map[Release]answer
	done    chan struct{}
}

// Check returns why a file may not be downloaded, or "". The text is fit for the guest.
// The readings are the releases that the file may be. It is enough that the service knows one of them.
func (c *Checker) Check(ctx context.Context, readings []Release, mayBePlainFile bool) string {
	answers := c.answersFor(ctx, readings)
	for i, a := range answers {
		if r := readings[i]; a.Status == malicious {
			return fmt.Sprintf("%s lists %s %s as malicious: %s", c.Service, r.Name, r.Version, text.Clip(a.Detail, 300))
		}
	}
	hasVerdict := false
	for i, a := range answers {
		switch r := readings[i]; {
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
		c.Service, readings[0].Name, readings[0].Version)
}

// answersFor returns an answer for each release, and asks the service about those that have no fresh one.
func (c *Checker) answersFor(ctx context.Context, releases []Release) []answer {
	c.loadCache.Do(c.load)
	answers, batches := make([]answer, len(releases)), make([]*batch, len(releases))
	c.mu.Lock()
	for i, r := range releases {
		answers[i] = c.answers[r]
		if !answers[i].isFresh() {
			batches[i] = c.enqueue(r)
		}
	}
	c.mu.Unlock()

	for i, b := range batches {
		if b == nil {
			continue
		}
		latest := answer{Status: failed, Detail: "the request was cancelled"}
		select {
		case <-b.done:
			latest = b.answers[releases[i]]
		case <-ctx.Done():
		}
		// Only a new verdict clears a release that has been found malicious.
		if answers[i].Status != malicious || latest.Status == clean {
			answers[i] = latest
		}
	}
	return answers
}

// enqueue returns the batch that will answer for a release. The caller holds mu.
func (c *Checker) enqueue(r Release) *batch {
	if b := c.awaited[r]; b != nil {
		return b
	}
	if c.open == nil || c.Service == "osv" || len(c.open.releases) == maxBatch {
		c.open = &batch{done: make(chan struct{})}
		go c.send(c.open)
	}
	c.open.releases = append(c.open.releases, r)
	c.awaited[r] = c.open
	return c.open
}

// send asks about a batch. It outlasts the download that started it, since others may be waiting too.
func (c *Checker) send(b *batch) {
	ask := c.askOSV
	if c.Service == "socket" {
		ask = c.askSocket
		time.Sleep(batchWindow)
		c.sending.Lock()
		defer c.sending.Unlock()
	}
	c.seal(b)

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	answers, err := ask(ctx, b.releases)
	if err != nil {
		answers = map[Release]answer{}
		for _, r := range b.releases {
			answers[r] = answer{Status: failed, Detail: err.Error()}
		}
	}
	c.remember(answers)
	b.answers = answers
	close(b.done)
}

// seal closes a batch to further downloads, and fills it up with expected releases that have no fresh answer.
func (c *Checker) seal(b *batch) {
	c.mu.Lock()
	kind := b.releases[0].Kind
	c.mu.Unlock()
	var expected []Release
	if c.Expected != nil {
		expected = c.Expected(kind)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == b {
		c.open = nil
	}
	for _, r := range expected {
		if len(b.releases) < maxBatch && c.awaited[r] == nil && !c.answers[r].isFresh() {
			b.releases = append(b.releases, r)
			c.awaited[r] = b
		}
	}
}
