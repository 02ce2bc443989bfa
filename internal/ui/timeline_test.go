package ui

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"verbot/internal/trace"
)

func request(path string) *trace.Record {
	return &trace.Record{Kind: trace.Request, Host: "api.example.test", Method: "GET", Path: path, Verdict: "deny"}
}

func paths(rows []row) (all []string) {
	for _, r := range rows {
		all = append(all, r.Path)
	}
	return all
}

// pageBack returns every row, the oldest first.
func pageBack(t *testing.T, s *Server) (rows []row) {
	for cursor := ""; ; {
		p := must(s.older(t.Context(), query{Cursor: cursor}))
		rows, cursor = append(rows, p.Rows...), p.Older
		if cursor == "" {
			slices.Reverse(rows)
			return rows
		}
	}
}

func TestEachRecordComesOnceAcrossRotations(t *testing.T) {
	s, random := launch(t), rand.New(rand.NewPCG(1, 2))
	w := must(trace.Open(s.current.TracePath, "shop", 400<<10))
	defer w.Close()
	cursor := must(s.older(t.Context(), query{})).Newer
	var want, live []string
	for range 150 {
		for range random.IntN(20) {
			want = append(want, fmt.Sprint("/", len(want), strings.Repeat("x", random.IntN(600))))
			w.Write(request(want[len(want)-1]))
		}
		p := must(s.newer(t.Context(), query{Cursor: cursor}))
		live, cursor = append(live, paths(p.Rows)...), p.Newer
	}
	if !slices.Equal(live, want) {
		t.Errorf("followed %d records of %d", len(live), len(want))
	}
	kept := must(os.ReadFile(s.current.TracePath + ".refusals"))
	back := paths(pageBack(t, s))
	if len(back) == 0 || !slices.Equal(back, want[len(want)-len(back):]) || !slices.ContainsFunc(back, func(path string) bool {
		return strings.Contains(string(kept), `"`+path+`"`)
	}) {
		t.Errorf("paging back gave %d records, which are not the latest or have none from the shelf", len(back))
	}
	for range 2000 {
		w.Write(request("/flood"))
	}
	if !must(s.newer(t.Context(), query{Cursor: cursor})).Lost {
		t.Error("a cursor has outlived its file")
	}
}

func TestPagingSettlesIntents(t *testing.T) {
	s := launch(t)
	w := must(trace.Open(s.current.TracePath, "shop", 1<<30))
	defer w.Close()
	w.Write(&trace.Record{Kind: trace.Intent, ID: "1", Path: "/ended"})
	w.Write(&trace.Record{Kind: trace.Intent, ID: "2", Path: "/open", Verdict: "allow"})
	want := []string{"/open"}
	for i := range 2*pageRows + 1 {
		want = append(want, fmt.Sprint("/", i))
		if i == 7 {
			want[i+1] += strings.Repeat("long", blockSize)
		}
		w.Write(request(want[i+1]))
	}
	w.Write(&trace.Record{Kind: trace.Request, ID: "1", Path: "/ended"})
	if got := paths(pageBack(t, s)); !slices.Equal(got, append(want, "/ended")) {
		t.Errorf("%d rows, from %.20q", len(got), got[:2])
	}
	allowed := filter{Tag: "allowed"}
	p := must(s.older(t.Context(), query{Filter: allowed}))
	w.Write(&trace.Record{Kind: trace.Request, ID: "2", Verdict: "deny"})
	next := must(s.newer(t.Context(), query{allowed, p.Newer}))
	if len(p.Rows) != 1 || !slices.Equal(next.Gone, []string{p.Rows[0].Key}) {
		t.Errorf("%+v, then %+v", p.Rows, next)
	}
}

func TestTornLinesAndPipes(t *testing.T) {
	s := launch(t)
	const line = `{"v":1,"time":"2026-01-01T00:00:00Z","kind":"request","path":"/%d"}` + "\r\n"
	syscall.Mkfifo(s.current.TracePath+".1", 0o600)
	f := must(os.Create(s.current.TracePath))
	defer f.Close()
	fmt.Fprintf(f, "\ufeff"+line+line[:20]+"\n\n"+line[:30], 1)
	p := must(s.older(t.Context(), query{}))
	if !slices.Equal(paths(p.Rows), []string{"/1"}) || p.Unreadable != 1 || p.Older != "" {
		t.Errorf("%+v", p)
	}
	p = must(s.newer(t.Context(), query{Cursor: p.Newer}))
	fmt.Fprintf(f, line[30:], 2)
	p = must(s.newer(t.Context(), query{Cursor: p.Newer}))
	if !slices.Equal(paths(p.Rows), []string{"/2"}) || p.Unreadable != 0 {
		t.Errorf("%+v", p)
	}
}

// BenchmarkOpen reads the first page of traces whose start is a hole, which takes no room on the disk.
func BenchmarkOpen(b *testing.B) {
	for _, size := range []int64{0, 64 << 30} {
		b.Run(fmt.Sprint(size>>30, "GiB"), func(b *testing.B) {
			s := launch(b)
			must(os.Create(s.current.TracePath)).Close()
			os.Truncate(s.current.TracePath, size)
			w := must(trace.Open(s.current.TracePath, "shop", 1<<40))
			defer w.Close()
			for range 2 * pageRows {
				w.Write(request("/"))
			}
			for b.Loop() {
				must(s.older(b.Context(), query{}))
			}
		})
	}
}
