package ui

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"verbot/internal/trace"
)

// retainedSuffixes are the suffixes of the files that keep some records after rotation has dropped the rest.
var retainedSuffixes = []string{".alerts", ".warnings", ".refusals", ".writes"}

// maxCompleted bounds the outcomes that are remembered while their intents are yet to be read.
const maxCompleted = 1 << 13

// A bookmark is how far back some traces have been read.
type bookmark struct {
	// Marks has a position for each file that has more.
	Marks   map[string]position
	Settled []string
}

// A history reads several traces as one, the latest record first.
type history struct {
	readers   map[string]*traceReader
	completed map[string]bool
	// budget is how many more bytes may be read.
	budget     int
	unreadable int
}

// A traceReader is one trace of a history.
type traceReader struct {
	reverseReader
	all traceFiles
	// next has been read but not handed out, and ends at before.
	next   *trace.Record
	key    string
	before int64
}

// openHistory starts at the ends of the traces, or at a bookmark. It skips a trace whose position has been rotated away.
func openHistory(traces []string, from *bookmark, budget int) *history {
	h := &history{readers: map[string]*traceReader{}, completed: map[string]bool{}, budget: budget}
	for _, path := range traces {
		for _, suffix := range append([]string{""}, retainedSuffixes...) {
			t := openTraceFiles(path + suffix)
			if len(t) == 0 {
				continue
			}
			var m position
			if from == nil {
				m = t.end()
			} else {
				m = from.Marks[path+suffix]
			}
			if i := t.find(m); i >= 0 {
				h.readers[path+suffix] = &traceReader{reverseReader: reverseReader{rest: t[i:], offset: m.Offset}, all: t}
			} else {
				t.close()
			}
		}
	}
	if from != nil {
		for _, key := range from.Settled {
			h.completed[key] = true
		}
	}
	return h
}

func (h *history) close() {
	for _, r := range h.readers {
		r.all.close()
	}
}

// records yields each record with its key, until the budget is spent. An intent whose outcome is known is left out.
func (h *history) records() iter.Seq2[*trace.Record, string] {
	return func(yield func(*trace.Record, string) bool) {
		for h.budget > 0 {
			var latest *traceReader
			for _, r := range h.readers {
				h.advance(r)
				if r.next != nil && (latest == nil || writtenAt(r.next).After(writtenAt(latest.next))) {
					latest = r
				}
			}
			if latest == nil {
				return
			}
			record, key := latest.next, latest.key
			latest.next = nil
			switch {
			case record.Kind == trace.Intent && h.completed[key]:
				delete(h.completed, key)
				continue
			case record.Kind != trace.Intent && record.ID != "" && len(h.completed) < maxCompleted:
				h.completed[key] = true
			}
			if !yield(record, key) {
				return
			}
		}
	}
}

func (h *history) advance(r *traceReader) {
	for r.next == nil && h.budget > 0 && r.more() {
		r.before = r.offset
		line := r.line()
		h.budget -= len(line)
		r.next = parseRecord(line)
		if r.next != nil {
			r.key = keyOf(r.next, line)
		} else if len(bytes.TrimSpace(line)) > 0 {
			h.unreadable++
		}
	}
}

// bookmark returns where to go on, or nil if all has been read.
func (h *history) bookmark() *bookmark {
	marks := map[string]position{}
	for path, r := range h.readers {
		if r.next != nil {
			marks[path] = r.rest[0].positionAt(r.before)
		} else if r.more() {
			marks[path] = r.rest[0].positionAt(r.offset)
		}
	}
	if len(marks) == 0 {
		return nil
	}
	return &bookmark{marks, slices.Collect(maps.Keys(h.completed))}
}
