package ui

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"verbot/internal/trace"
)

// maxListed is how many of a record's actions and statements the page is sent.
const maxListed = 50

// A row is a record as the page gets it.
type row struct {
	trace.Record
	// Key is shared by an intent and the record that replaces it.
	Key string `json:"key"`
	// Outcome is allowed, refused or observed, and empty for what is not traffic.
	Outcome string `json:"outcome,omitempty"`
	// Tags are what the page can filter by.
	Tags []string `json:"tags"`
	// Unlisted counts the actions past the limit.
	Unlisted int `json:"unlisted,omitempty"`
}

// parseRecord returns nil for a line that is torn, or of a format that this verbot does not know.
func parseRecord(line []byte) *trace.Record {
	var r trace.Record
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &r) != nil || r.V != 1 || r.Kind == "" || r.Time.Unix() < 0 ||
		r.Time.Year() > 9000 {
		return nil
	}
	return &r
}

// writtenAt returns about when a record was added to its trace.
func writtenAt(r *trace.Record) time.Time {
	return r.Time.Add(time.Duration(r.Millis) * time.Millisecond)
}

func isTraffic(r *trace.Record) bool {
	return r.Kind == trace.Request || r.Kind == trace.Firewall || r.Kind == trace.Intent
}

func keyOf(r *trace.Record, line []byte) string {
	if r.ID != "" {
		line = []byte(r.Workspace + " " + r.ID)
	}
	sum := sha256.Sum256(line)
	return fmt.Sprintf("%x", sum[:10])
}

func rowOf(r *trace.Record, key string) row {
	w := row{Record: *r, Key: key, Tags: []string{}, Unlisted: max(0, len(r.Actions)-maxListed)}
	w.Time = r.Time.UTC()
	w.Actions = r.Actions[:len(r.Actions)-w.Unlisted]
	w.Statements = r.Statements[:min(len(r.Statements), maxListed)]
	w.Full, w.Details, w.BodySummary = nil, nil, nil // they can be large, and the page shows none of them
	w.Suggestion, w.DeniedBy = "", ""                // the policy may have changed since, and a guest can write to a trace in its project
	switch {
	case !isTraffic(r):
	case r.Observed:
		w.Outcome = "observed"
	case r.Passed():
		w.Outcome = "allowed"
	default:
		w.Outcome = "refused"
	}
	tag := func(name string, holds bool) {
		if holds {
			w.Tags = append(w.Tags, name)
		}
	}
	tag("allowed", w.Outcome == "allowed")
	tag("refused", w.Outcome == "refused" || w.Outcome == "observed")
	tag("question", r.Kind == trace.Question || r.Question != "" || r.Verdict == "ask")
	tag("swap", r.Credentials != nil || r.Scrubbed != nil || r.Kind == trace.Credential)
	tag("tripwire", r.Kind == trace.Tripwire || r.Alert != nil)
	tag("leak", r.Leaks != nil)
	tag("injection", r.Kind == trace.Injection || r.Hit != nil)
	tag("policy", r.Kind == trace.Policy)
	return w
}

// A filter picks rows. What is empty picks all.
type filter struct {
	Workspace, Host, Tag string
	// Text has words, each of which has to be somewhere in the row.
	Text string
	// Quiet asks for the refusals that are expected, too.
	Quiet bool
}

func (f filter) matches(w *row) bool {
	if f.Workspace != "" && f.Workspace != w.Workspace || f.Host != "" && f.Host != w.Host ||
		f.Tag != "" && !slices.Contains(w.Tags, f.Tag) {
		return false
	}
	if f.Text == "" {
		return true
	}
	parts := slices.Concat([]string{w.Method, w.Host + w.Path, w.Rule, w.Message, w.Question, w.Outcome, fmt.Sprint(w.Status)},
		w.Credentials, w.Statements)
	for _, a := range w.Actions {
		parts = append(parts, a.String())
	}
	if w.Hit != nil {
		parts = append(parts, w.Hit.Tool, w.Hit.Reason, w.Hit.Passage)
	}
	all := strings.ToLower(strings.Join(parts, " "))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(f.Text)), func(word string) bool { return !strings.Contains(all, word) })
}

// hides keeps an expected refusal out of sight, unless it also carries a warning.
func (f filter) hides(w *row) bool { return w.Quiet && !f.Quiet && w.Leaks == nil && w.Alert == nil }
