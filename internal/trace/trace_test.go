package trace

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readAll(t *testing.T, path string) (records []*Record, problems []error) {
	t.Helper()
	for r, err := range Read(t.Context(), path, false) {
		if _, oneLine := errors.AsType[*LineError](err); err != nil && !oneLine {
			t.Fatal(err)
		} else if oneLine {
			problems = append(problems, err)
		} else {
			records = append(records, r)
		}
	}
	return records, problems
}

func open(t *testing.T, path string) *Writer {
	t.Helper()
	w, err := Open(path, "w", 64<<10)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w
}

func write(t *testing.T, w *Writer, times int, r Record) {
	t.Helper()
	for range times {
		if err := w.Write(new(r)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	for _, sample := range []string{"../../testdata/formats/trace-v1.jsonl", "../../testdata/formats/trace-events-v1.jsonl"} {
		records, problems := readAll(t, sample)
		var again bytes.Buffer
		for _, r := range records {
			if err := json.NewEncoder(&again).Encode(r); err != nil {
				t.Fatal(err)
			}
		}
		stored, _ := os.ReadFile(sample)
		// An intent gives way to the record of its end.
		want := slices.DeleteFunc(slices.Collect(bytes.Lines(stored)), func(line []byte) bool {
			return bytes.Contains(line, []byte(`"kind":"intent"`))
		})
		if problems != nil || len(want) == 0 || !bytes.Equal(again.Bytes(), slices.Concat(want...)) {
			t.Errorf("%s: problems %v; read as:\n%s", sample, problems, &again)
		}
	}
}

func TestFloodsCannotPushOutAlerts(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "trace.jsonl")
	w := open(t, path)
	write(t, w, 1, Record{Kind: Tripwire, Alert: &Alert{Level: "trip"}})
	write(t, w, 1, Record{Kind: Request, Verdict: "allow", Leaks: []Leak{{Where: "body"}}})
	write(t, w, 3000, Record{Kind: Request, Verdict: "deny"})
	write(t, w, 3000, Record{Kind: Request, Verdict: "allow", Path: `/"level":"trip"`, Query: map[string][]string{"leaks": {""}}})

	records, problems := readAll(t, path)
	if problems != nil || records[0].Alert == nil || records[1].Leaks == nil || records[2].Verdict != "deny" {
		t.Errorf("problems %v; the trace starts with %+v, %+v, %+v", problems, records[0], records[1], records[2])
	}
	if !slices.IsSortedFunc(records, func(a, b *Record) int { return a.Time.Compare(b.Time) }) {
		t.Error("the records are out of order")
	}
	var size int64
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		info, _ := e.Info()
		size += info.Size()
	}
	if size > 64<<10 {
		t.Errorf("the trace takes %d bytes", size)
	}
}

func TestATornLineCostsOnlyItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, []byte("{\"v\":9}\n{\"v\":1,\"kind\":\"req"), 0o600); err != nil {
		t.Fatal(err)
	}
	write(t, open(t, path), 1, Record{Kind: Policy})
	records, problems := readAll(t, path)
	if len(records) != 1 || len(problems) != 2 || !strings.Contains(problems[0].Error(), "upgrade") ||
		!strings.Contains(problems[1].Error(), ":2: the line is cut short") {
		t.Errorf("got %v and %v", records, problems)
	}
}

func TestFollowCrossesRotations(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	w := open(t, path)
	write(t, w, 1, Record{Status: 1})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	next := 1
	for r, err := range Read(ctx, path, true) {
		if err != nil || r.Status != next {
			t.Fatalf("want record %d, got %+v, %v", next, r, err)
		}
		next++
		if next > 500 {
			cancel()
		} else {
			write(t, w, 1, Record{Status: next})
		}
	}
	if _, err := os.Stat(path + olderSuffix); err != nil || next != 501 {
		t.Errorf("stopped at %d; %v", next, err)
	}
}
