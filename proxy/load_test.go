package proxy

import (
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"verbot/internal/trace"
)

var soak = flag.Bool("soak", false, "run the tests of load at their full size")

// sized returns the size of a test of load: small in CI, and full under -soak.
func sized(small, full int) int {
	if *soak {
		return full
	}
	return small
}

// A usage is what the process holds: the proxy, and the test's client and origin too.
type usage struct{ goroutines, descriptors, kib int }

func measure() usage {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	runtime.ReadMemStats(&stats)
	open := must(os.Open("/dev/fd"))
	defer open.Close()
	return usage{runtime.NumGoroutine(), len(must(open.Readdirnames(0))), int(stats.HeapAlloc+stats.StackInuse) >> 10}
}

// wantBackAt waits until no more is held than before. The runtime keeps some memory for goroutines to come.
func (l *lab) wantBackAt(before usage) {
	l.t.Helper()
	const slackKiB = 4096
	l.client.CloseIdleConnections()
	for deadline := time.Now().Add(2 * pingAfter); ; time.Sleep(20 * time.Millisecond) {
		l.proxy.current.Load().retire()
		now := measure()
		if now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.kib <= before.kib+slackKiB {
			l.t.Logf("from %+v to %+v", before, now)
			break
		} else if time.Now().After(deadline) {
			pprof.Lookup("goroutine").WriteTo(l.t.Output(), 1)
			l.t.Fatalf("from %+v to %+v", before, now)
		}
	}
	flows := l.proxy.flows.Load()
	if flows != 0 || !l.proxy.bodyMemory.TryAcquire(maxBuffered) {
		l.t.Errorf("%d flows are still counted, or room for bodies is still taken", flows)
	}
}

// loadLab is a lab that keeps no notes, and writes a real trace.
func loadLab(t testing.TB, rules string, origin http.HandlerFunc) (l *lab) {
	listener, pairing := must(net.Listen("tcp", "127.0.0.1:0")), new(sync.Mutex)
	writer := must(trace.Open(filepath.Join(t.TempDir(), "trace.jsonl"), "test", 16<<20))
	t.Cleanup(func() {
		listener.Close()
		writer.Close()
	})
	l = startLab(t, rules, func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		l.seen, l.network = nil, nil
		l.mu.Unlock()
		origin(w, r)
	}, func() (net.Conn, net.Conn) {
		pairing.Lock()
		defer pairing.Unlock()
		return must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	})
	l.proxy.trace = writer.Write
	return l
}

// newClient returns a client with connections of its own.
func (l *lab) newClient(http2 bool) *http.Client {
	return &http.Client{
		Transport: &http.Transport{DialContext: l.dial, TLSClientConfig: &tls.Config{RootCAs: l.roots}, ForceAttemptHTTP2: http2},
	}
}

func TestManyOpenStreams(t *testing.T) {
	for _, c := range []struct {
		name, host string
		http2      bool
	}{{"HTTP1", "old.example.test", false}, {"HTTP2", "api.example.test", true}} {
		t.Run(c.name, func(t *testing.T) {
			streams, release := sized(100, 5000), make(chan struct{})
			l := loadLab(t, "allow web example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) {
				io.WriteString(w, "data: one\n\n")
				w.(http.Flusher).Flush()
				<-release
				io.WriteString(w, "data: "+realToken+"\n\n")
			})
			l.client = l.newClient(c.http2)
			if !c.http2 {
				l.pair = net.Pipe // the four ends of each stream would pass the usual limit on descriptors
			}
			before := measure()
			var open []*http.Response
			for range streams {
				open = append(open, must(l.client.Get("https://"+c.host)))
			}
			t.Logf("%d streams take %d KiB each, the test's client and origin included", streams, (measure().kib-before.kib)/streams)
			close(release)
			for _, resp := range open {
				r := resultOf(resp, nil)
				if r.err != nil || r.body != "data: one\n\ndata: "+l.placeholder+"\n\n" {
					t.Fatalf("%+v", r)
				}
			}
			before.kib += 4 * streams // the runtime never frees a goroutine's descriptor, nor does a map shrink
			l.wantBackAt(before)
		})
	}
}

// TestSoak sends ten requests on each connection, which end in all the ways that one can.
func TestSoak(t *testing.T) {
	l := loadLab(t, "deny web example.test DELETE\nallow web example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		io.WriteString(w, "for "+realToken+"\n")
		if r.URL.Path == "/" {
			return
		}
		w.(http.Flusher).Flush()
		if r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
		<-r.Context().Done()
	})
	upload := strings.Repeat("x", 2*pieceSize)
	visit := func(n int) {
		client, host, headers := l.newClient(n%2 == 0), apiURL, []string{"Authorization: Bearer PH"}
		defer client.CloseIdleConnections()
		if n%4 < 2 {
			host, headers = "https://old.example.test", nil
		}
		for i, method := range []string{"GET", "POST", "GET", "DELETE", "GET", "PUT", "GET", "GET", "GET"} {
			body := map[string]io.Reader{"POST": io.MultiReader(strings.NewReader("unannounced")), "PUT": strings.NewReader(upload)}[method]
			r := resultOf(client.Do(l.request(method, host, body, headers...)))
			if r.err != nil || (r.status == 403) != (method == "DELETE") || r.status != 403 && r.body != "for "+l.placeholder+"\n" {
				t.Errorf("connection %d, request %d: %+v", n, i, r)
			}
		}
		if n%3 == 0 {
			if r := resultOf(client.Get(host + "/cut")); r.err == nil {
				t.Errorf("connection %d: a body that was cut ended cleanly: %+v", n, r)
			}
		} else if resp, err := client.Get(host + "/abandoned"); err != nil {
			t.Errorf("connection %d: %v", n, err)
		} else {
			resp.Body.Close()
		}
	}
	before := measure()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for n := int(next.Add(1)); n <= sized(120, 100_000) && !t.Failed(); n = int(next.Add(1)) {
				visit(n)
			}
		})
	}
	workers.Wait()
	l.wantBackAt(before)
}

func TestReloadsUnderLoad(t *testing.T) {
	rules := func(n int) string {
		return fmt.Sprintf("deny web example.test DELETE\nallow web example.test\nallow web h%d.example.com", n) + withToken
	}
	l := loadLab(t, rules(0), func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			t.Error("a denied request has passed")
		}
	})
	before := measure()
	answered, stop := make(chan struct{}), make(chan struct{})
	var workers sync.WaitGroup
	for n := range 8 {
		workers.Go(func() {
			client, host := l.newClient(n%2 == 0), []string{apiURL, "https://old.example.test"}[n/4]
			defer client.CloseIdleConnections()
			for i := n; ; i++ {
				method := []string{"GET", "POST", "DELETE"}[i%3]
				r := resultOf(client.Do(must(http.NewRequest(method, host, nil))))
				if r.err != nil || r.status != map[bool]int{true: 403, false: 200}[method == "DELETE"] {
					t.Errorf("%s %s: %+v", method, host, r)
				}
				select {
				case answered <- struct{}{}:
				case <-stop:
					return
				}
			}
		})
	}
	var retired []weak.Pointer[activePolicy]
	for n := range sized(100, 1000) {
		retired = append(retired, weak.Make(l.proxy.current.Load()))
		for range 1 + n%8 {
			<-answered
		}
		l.proxy.SetPolicy(l.load(rules(n)))
	}
	close(stop)
	workers.Wait()
	before.kib += sized(16<<10, 0) // closed HTTP/2 connections take pingAfter to go, which only the full test waits for
	l.wantBackAt(before)
	// A retired pool is swept once more after a second, and its policy can stay until then.
	for deadline := time.Now().Add(10 * time.Second); len(retired) > 5 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		runtime.GC()
		retired = slices.DeleteFunc(retired, func(p weak.Pointer[activePolicy]) bool { return p.Value() == nil })
	}
	if len(retired) > 5 {
		t.Errorf("%d old policies are still in memory", len(retired))
	}
}
