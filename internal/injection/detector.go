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
	// generation is how many scores are kept before the older ones are forgotten, unless they are in use.
	generation = 50_000
	idLength   = 12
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

// Screen scores the spans that it has not seen, and returns all those that are hits, bar what the user has released.
// If the classifier fails, it also returns an error, and the spans that it has not judged stay unseen.
func (d *Detector) Screen(ctx context.Context, spans []protocols.ToolResult) (suspects []proxy.Suspect, failure error) {
	for i, span := range spans {
		key := digest(sha256.Sum256([]byte(span.Text)))
		r := d.resultFor(key)
		r.mu.Lock()
		if !r.done {
			failure = d.score(ctx, r, span, key, failure)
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
			suspects = append(suspects, proxy.Suspect{Hit: *hit, Span: i, New: isNew,
				Withhold: known && span.UserMessagesAfter > entry.Later, Settle: func(released bool) error {
					return d.ledger.settle(key.String(), *hit, span.UserMessagesAfter, released)
				}})
		}
	}
	return suspects, failure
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
	if len(d.recent) == generation {
		d.recent, d.older = map[digest]*result{}, d.recent
	}
	d.recent[key] = r
	return r
}

// score does not try a classifier that has just failed.
func (d *Detector) score(ctx context.Context, r *result, span protocols.ToolResult, key digest, failure error) error {
	f := findHidden(span.Text)
	if f == nil {
		f = findOverride(span.Text)
	}
	if f == nil && d.classify != nil && strings.TrimSpace(span.Text) != "" {
		if failure != nil {
			return failure
		}
		score, start, end, err := d.classify(ctx, span.Text)
		if err != nil {
			return err
		} else if score >= threshold {
			f = &finding{"what the classifier takes for an injection", start, end, score}
		}
	}
	r.done = true
	if f != nil {
		r.hit = &trace.Hit{
			ID: key.String()[:idLength], Tool: strings.Clone(text.Clip(span.Tool, 100)), Reason: f.reason, Score: f.score,
			Passage: passage(span.Text, f),
		}
	}
	return failure
}

// passage returns a finding with some of what surrounds it.
func passage(s string, f *finding) string {
	const before, after, most = 60, 200, 2000
	part := s[max(0, f.start-before):min(len(s), f.end+after, f.start+4*most)]
	return strings.Clone(text.Clip(untag(strings.ToValidUTF8(part, "")), most))
}
