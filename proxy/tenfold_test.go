package proxy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"verbot/internal/testutil/testheap"
	"verbot/internal/trace"
)

// tenfold runs a benchmark at a usual size, and at ten times that.
func tenfold(b *testing.B, usual int, unit string, run func(b *testing.B, size int)) {
	for _, size := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprint(size, unit), func(b *testing.B) { run(b, size) })
	}
}

// BenchmarkTenfoldBody sends a body up past the tripwire, and has it sent back past the scrubber.
func BenchmarkTenfoldBody(b *testing.B) {
	tenfold(b, 20, "MiB", func(b *testing.B, size int) {
		random := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)<<20) }
		l := newLab(b, "allow web example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
			io.Copy(io.Discard, r.Body)
			io.Copy(w, random())
		})
		defer testheap.Watch(b)()
		for l.useHTTP1(); b.Loop(); {
			resp := must(l.client.Do(l.request("PUT", oldURL, random())))
			if n := must(io.Copy(io.Discard, resp.Body)); n != int64(size)<<20 {
				b.Fatalf("%d bytes came back", n)
			}
			resp.Body.Close()
		}
	})
}

// BenchmarkTenfoldTrace writes a trace, and reads it.
func BenchmarkTenfoldTrace(b *testing.B) {
	tenfold(b, 10_000, "records", func(b *testing.B, size int) {
		defer testheap.Watch(b)()
		for b.Loop() {
			path := filepath.Join(b.TempDir(), "trace.jsonl")
			w, left := must(trace.Open(path, "test", 1<<30)), size
			for i := range size {
				must(0, w.Write(&trace.Record{
					Kind: trace.Request, Host: "api.example.test", Method: "GET", Path: fmt.Sprint("/items/", i), Verdict: "allow",
				}))
			}
			w.Close()
			for r, err := range trace.Read(b.Context(), path, false) {
				must(r, err)
				left--
			}
			if left != 0 {
				b.Fatalf("%d records are missing", left)
			}
		}
	})
}

// BenchmarkTenfoldPolicy reads a policy, and applies it. Half of its rules are about one host.
func BenchmarkTenfoldPolicy(b *testing.B) {
	tenfold(b, 1000, "rules", func(b *testing.B, size int) {
		var rules strings.Builder
		for i := range size / 2 {
			fmt.Fprintf(&rules, "allow web h%d.example.test read-only\ndeny web api.example.test on /p%[1]d/**\n", i)
		}
		l := newLab(b, "default deny", nil)
		defer testheap.Watch(b)()
		for b.Loop() {
			l.proxy.SetPolicy(l.load(rules.String()))
		}
	})
}
