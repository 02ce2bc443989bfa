package ui

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"verbot/internal/host/hostpath"
	"verbot/internal/trace"
	"verbot/internal/workspace"
)

const (
	pageRows = 2000
	// pageBytes is how much of the traces one call reads, however few rows its filter picks.
	pageBytes = 8 << 20
)

// A query asks for the rows on one side of a cursor. The server keeps nothing for a page.
type query struct {
	Filter filter
	Cursor string
}

type page struct {
	Rows []row `json:"rows"`
	// Older and Newer are cursors, which are text since JavaScript would round their numbers. Older is empty at the start of the traces.
	Older string `json:"older,omitempty"`
	Newer string `json:"newer,omitempty"`
	// Reached is the time of the last record that was looked at.
	Reached time.Time `json:"reached,omitzero"`
	// Gone are the keys of intents whose outcome the filter does not pick.
	Gone       []string `json:"gone,omitempty"`
	Hidden     int      `json:"hidden"`
	Unreadable int      `json:"unreadable"`
	// Lost says that the cursor is too far behind, so that the page has to start again from the end.
	Lost bool `json:"lost,omitempty"`
}

func (p *page) addRow(f filter, r *trace.Record, key string) (added bool) {
	w := rowOf(r, key)
	if !f.matches(&w) {
		return false
	}
	if f.hides(&w) {
		p.Hidden++
		return false
	}
	p.Rows = append(p.Rows, w)
	return true
}

// addNewLine adds a line that has just been written. If the filter drops a request's outcome, the page is told
// to remove its intent too.
func (p *page) addNewLine(f filter, line []byte) {
	r := parseRecord(line)
	if r == nil {
		if len(bytes.TrimSpace(line)) > 0 {
			p.Unreadable++
		}
		return
	}
	key := keyOf(r, line)
	added := p.addRow(f, r, key)
	if !added && r.ID != "" && r.Kind != trace.Intent {
		p.Gone = append(p.Gone, key)
	}
}

// tracesOf returns a workspace's usual trace, and the one that its latest run has named.
func tracesOf(w *workspace.Workspace) []string {
	usual := workspace.Workspace{Name: w.Name, Dirs: w.Dirs}
	if w.TracePath == "" || hostpath.Escapes(w.TracePath, w.Loader().Project) {
		return []string{hostpath.Real(usual.Trace())}
	}
	return []string{hostpath.Real(usual.Trace()), hostpath.Real(w.TracePath)}
}

func (s *Server) allTraces() (paths []string, err error) {
	all, err := s.workspaces()
	s.tracesMu.Lock()
	defer s.tracesMu.Unlock()
	if s.traces == nil {
		s.traces = map[string]bool{}
	}
	for _, w := range append(all, s.current) {
		for _, path := range tracesOf(w) {
			s.traces[path] = true
		}
	}
	return slices.Sorted(maps.Keys(s.traces)), err
}

// older returns the rows before a cursor. With none it returns the latest, and the cursor for those that will follow.
func (s *Server) older(_ context.Context, q query) (p page, err error) {
	traces, err := s.allTraces()
	if err != nil {
		return p, err
	}
	from, err := parseCursor[*bookmark](q.Cursor)
	if err != nil {
		return p, err
	}
	h := openHistory(traces, from, pageBytes)
	defer h.close()
	if from == nil {
		ends := map[string]position{}
		for path, r := range h.readers {
			ends[path] = r.rest[0].positionAt(r.offset)
		}
		p.Newer = cursorOf(ends)
	}
	for r, key := range h.records() {
		p.Reached = r.Time.UTC()
		p.addRow(q.Filter, r, key)
		if len(p.Rows) == pageRows {
			break
		}
	}
	if next := h.bookmark(); next != nil {
		p.Older = cursorOf(next)
	}
	p.Unreadable = h.unreadable
	return p, nil
}

// newer returns the rows that have been written since a cursor.
func (s *Server) newer(_ context.Context, q query) (p page, err error) {
	traces, err := s.allTraces()
	if err != nil {
		return p, err
	}
	marks, err := parseCursor[map[string]position](q.Cursor)
	if err != nil {
		return p, err
	}
	next := map[string]position{}
	for _, path := range traces {
		t := openTraceFiles(path)
		if len(t) == 0 {
			continue
		}
		lines, end, ok := t.since(marks[path], pageBytes)
		t.close()
		if !ok {
			return page{Lost: true}, nil
		}
		next[path] = end
		for _, line := range lines {
			p.addNewLine(q.Filter, line)
		}
	}
	p.Newer = cursorOf(next)
	return p, nil
}

func cursorOf[T any](place T) string {
	data, _ := json.Marshal(place) // it holds only strings and numbers
	return string(data)
}

func parseCursor[T any](cursor string) (place T, err error) {
	if cursor != "" && json.Unmarshal([]byte(cursor), &place) != nil {
		err = fmt.Errorf("%.40q is not a cursor; load the page again", cursor)
	}
	return place, err
}
