// Package injection looks for instructions in what tools give a model: by a heuristic, and by a classifier if there is one.
// It finds and remembers; what follows from a hit is the proxy's to decide.
package injection

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"

	"verbot/internal/host/text"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/proxy"
)

const (
	// threshold is the score from which the classifier's verdict is a hit.
	threshold = 0.5
	// cacheGenerationSize is how many scores one generation of the cache holds. A score that goes unused for two generations is
	// dropped.
	cacheGenerationSize = 50_000
	idLength            = 12
)

// A Classify gives the worst score in a text, and where that is.
type Classify func(ctx context.Context, text string) (score float64, start, end int, err error)

// A Detector serves one workspace.
type Detector struct {
	classify Classify
	ledger   Ledger

	mu            sync.Mutex
	recent, older map[digest]*result
}

type digest [sha256.Size]byte

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// A result is what is known of one text.
type result struct {
	mu           sync.Mutex
	done, logged bool
	hit          *trace.Hit
}

// New returns a detector. With no classifier, it has only the heuristic.
func New(ledger Ledger, classify Classify) *Detector {
	return &Detector{classify: classify, ledger: ledger, recent: map[digest]*result{}}
}

// Screen scores the spans that it has not seen, and returns all hits that the user has not released. If the classifier fails, it
// also returns an error, and the unscored spans are tried again next time.
func (d *Detector) Screen(ctx context.Context, spans []protocols.ToolResult) (suspects []proxy.Suspect, classifyErr error) {
	for i, span := range spans {
		key := digest(sha256.Sum256([]byte(span.Text)))
		r := d.resultFor(key)
		r.mu.Lock()
		if !r.done {
			classifyErr = d.score(ctx, r, span, key, classifyErr)
		}
		hit, isNew := r.hit, !r.logged
		r.logged = hit != nil
		r.mu.Unlock()
		if hit == nil {
			continue
		}
		// A client sends a refused request again as it was. Once the user has written more, the conversation goes on without the span.
		entry, known := d.ledger.load(key.String())
		if !entry.Released {
			withhold := known && span.UserMessagesAfter > entry.UserMessagesAfter
			record := func(released bool) error {
				return d.ledger.record(key.String(), *hit, span.UserMessagesAfter, released)
			}
			suspects = append(suspects, proxy.Suspect{Hit: *hit, Span: i, New: isNew, Withhold: withhold, Resolve: record})
		}
	}
	return suspects, classifyErr
}

func (d *Detector) resultFor(key digest) *result {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.recent[key]
	if r != nil {
		return r
	}
	r = d.older[key]
	if r == nil {
		r = new(result)
	}
	if len(d.recent) == cacheGenerationSize {
		d.recent, d.older = map[digest]*result{}, d.recent
	}
	d.recent[key] = r
	return r
}

// score fills in a result. It skips the classifier if that has already failed in this call of Screen.
func (d *Detector) score(ctx context.Context, r *result, span protocols.ToolResult, key digest, classifyErr error) error {
	f := findHidden(span.Text)
	if f == nil {
		f = findOverride(span.Text)
	}
	if f == nil && d.classify != nil && strings.TrimSpace(span.Text) != "" {
		if classifyErr != nil {
			return classifyErr
		}
		score, start, end, err := d.classify(ctx, span.Text)
		if err != nil {
			return err
		}
		if score >= threshold {
			f = &finding{"what the classifier takes for an injection", start, end, score}
		}
	}
	r.done = true
	if f != nil {
		r.hit = &trace.Hit{
			ID: key.String()[:idLength], Tool: strings.Clone(text.Truncate(span.Tool, 100)), Reason: f.reason, Score: f.score,
			Passage: passage(span.Text, f),
		}
	}
	return classifyErr
}

// passage returns a finding with some of what surrounds it.
func passage(s string, f *finding) string {
	const before, after, maxLength = 60, 200, 2000
	part := s[max(0, f.start-before):min(len(s), f.end+after, f.start+4*maxLength)]
	return strings.Clone(text.Truncate(decodeTags(strings.ToValidUTF8(part, "")), maxLength))
}
