package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/swap"
)

const oldURL = "https://old.example.test"

// cable makes a connection in memory that buffers, as TCP does. Once dead is set, it loses all that it is given.
func cable(dead *atomic.Bool) (a, b net.Conn) {
	a, nearA := net.Pipe()
	b, nearB := net.Pipe()
	carry := func(from, to net.Conn) {
		underWay := make(chan []byte, 64)
		go func() {
			defer to.Close()
			for piece := range underWay {
				to.Write(piece)
			}
		}()
		defer close(underWay)
		eachPiece(from, func(piece []byte, _ bool) error {
			if !dead.Load() {
				underWay <- slices.Clone(piece)
			}
			return nil
		})
	}
	go carry(nearA, nearB)
	go carry(nearB, nearA)
	return a, b
}

// inBubble runs a test on a fake clock. Calling sever kills the connections to the origin so far, without a word.
func inBubble(t *testing.T, rules string, origin http.HandlerFunc, test func(t *testing.T, l *lab, sever func())) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // net/http lingers over a connection with an unread body
		var dead atomic.Pointer[atomic.Bool]
		dead.Store(new(atomic.Bool))
		l := startLab(t, rules, origin, func() (net.Conn, net.Conn) { return cable(dead.Load()) })
		l.client.Transport.(*http.Transport).DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
			guest, captured := cable(new(atomic.Bool))
			go l.proxy.ServeFlow(captured, must(protocols.ParseEndpoint(address, 0)))
			return guest, nil
		}
		test(t, l, func() { dead.Swap(new(atomic.Bool)).Store(true) })
	})
}

func (l *lab) wantFault(r result, says string) {
	l.t.Helper()
	if r.status != http.StatusBadGateway || !strings.Contains(r.body, says) {
		l.t.Errorf("want a 502 that says %q, got %+v", says, r)
	}
}

// wantTraced waits for a record whose message says something.
func (l *lab) wantTraced(says string) {
	l.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		var messages []string
		for _, r := range snapshot(l, &l.records) {
			messages = append(messages, r.Message)
		}
		if strings.Contains(strings.Join(messages, "\n"), says) {
			return
		} else if time.Now().After(deadline) {
			l.t.Fatalf("no record says %q: %q", says, messages)
		}
	}
}

func (l *lab) wantOK(r result) {
	l.t.Helper()
	if r.status != http.StatusOK || r.err != nil {
		l.t.Errorf("want a 200, got %+v", r)
	}
}

func TestAServerThatStallsBeforeItIsConnected(t *testing.T) {
	inBubble(t, "allow web example.test", nil, func(t *testing.T, l *lab, _ func()) {
		start := time.Now()
		l.raw = func(conn net.Conn) { io.Copy(io.Discard, conn) }
		l.wantFault(l.do("GET", apiURL+":8443", nil), "the TLS handshake with the server timed out")
		l.proxy.network.dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		l.wantFault(l.do("GET", apiURL, nil), "the connection timed out")
		if time.Since(start) != 2*dialTimeout {
			t.Errorf("the two took %v", time.Since(start))
		}
	})
}

func TestAServerMayTakeHours(t *testing.T) {
	inBubble(t, "allow web example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) {
		for _, part := range []string{"one ", "two"} {
			time.Sleep(time.Hour)
			io.WriteString(w, part)
			w.(http.Flusher).Flush()
		}
	}, func(t *testing.T, l *lab, _ func()) {
		for _, url := range []string{apiURL, oldURL} {
			r := l.do("POST", url, strings.NewReader("think"))
			if r.body != "one two" || r.err != nil {
				t.Errorf("%s: %+v", url, r)
			}
		}
	})
}

func TestAClientThatGivesUpFreesAStalledServer(t *testing.T) {
	var freed atomic.Int32
	inBubble(t, "allow web example.test", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
		freed.Add(1)
		panic(http.ErrAbortHandler) // or a clean end could overtake the hang-up
	}, func(t *testing.T, l *lab, _ func()) {
		l.client.Timeout = 10 * time.Minute
		for i, url := range []string{apiURL + "/header", apiURL + "/body", oldURL + "/header", oldURL + "/body"} {
			r := l.do("GET", url, nil)
			synctest.Wait()
			records := snapshot(l, &l.records)
			if r.err == nil || int(freed.Load()) != i+1 || records[i].Message != "the client went away" {
				t.Errorf("%s: %+v, %d freed, %+v", url, r, freed.Load(), records[i])
			}
		}
	})
}

func TestAServerThatBreaksOff(t *testing.T) {
	for _, c := range []struct {
		name, sends string
		resets      bool
		says        string // to the guest, unless it has been sent the header
	}{
		{"reset", "", true, "the server reset the connection"},
		{"closed", "", false, "closed the connection before its response was complete"},
		{"half a header", "HTTP/1.1 200 OK\r\nA: b\r\n", false, "closed the connection before its response was complete"},
		{"short of its length", "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\npart\n", false, ""},
		{"short of its last chunk", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\npart\n\r\n", false, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			bothVersions(t, "allow web example.test"+withToken, nil, func(t *testing.T, l *lab) {
				l.raw = func(conn net.Conn) {
					defer conn.Close()
					http.ReadRequest(bufio.NewReader(conn))
					io.WriteString(conn, c.sends)
					if c.resets {
						conn.(*net.TCPConn).SetLinger(0)
					}
				}
				if r := l.do("GET", "http://files.example.test:8080", nil); c.says != "" {
					l.wantFault(r, c.says)
				} else if l.wantTraced("the response was cut short after 5 bytes"); r.err == nil {
					t.Errorf("it ended cleanly: %+v", r)
				}
			})
		})
	}
	l := newLab(t, "allow web example.test", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	l.wantFault(l.do("GET", apiURL, nil), "the server reset the stream")
}

func TestAWriteIsNeverSentTwice(t *testing.T) {
	for _, c := range []struct {
		method, header string
		isRead         bool
	}{
		{"GET", "A: b", true}, {"POST", "A: b", false}, {"POST", "Idempotency-Key: 1", false},
		{"GET", "X-HTTP-Method-Override: DELETE", false},
	} {
		var hungUp atomic.Bool
		l := newLab(t, "allow web example.test", func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/act" && !hungUp.Swap(true) {
				panic(http.ErrAbortHandler)
			}
		})
		l.do("GET", oldURL, nil)
		r, act := l.do(c.method, oldURL+"/act", nil, c.header), c.method+" old.example.test/act"
		if c.isRead {
			l.wantOK(r)
			l.wantSeen("GET old.example.test/", act, act)
		} else {
			l.wantFault(r, "before")
			l.wantSeen("GET old.example.test/", act)
		}
	}
}

func TestNoConnectionIsUsedAfterASleep(t *testing.T) {
	inBubble(t, "allow web example.test", nil, func(t *testing.T, l *lab, sever func()) {
		var slept atomic.Bool
		l.proxy.current.Load().slept = func() bool { return slept.Swap(false) }
		for _, url := range []string{apiURL, oldURL} {
			l.wantOK(l.do("GET", url, nil))
			sever()
			slept.Store(true)
			start := time.Now()
			l.wantOK(l.do("POST", url, strings.NewReader("x")))
			if time.Since(start) != 0 {
				t.Errorf("%s took %v", url, time.Since(start))
			}
		}
		l.wantSeen("GET api.example.test/", "POST api.example.test/", "GET old.example.test/", "POST old.example.test/")
	})
}

func TestADeadHTTP2ConnectionIsFoundByPings(t *testing.T) {
	inBubble(t, "allow web example.test", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watch" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}, func(t *testing.T, l *lab, sever func()) {
		watch := must(l.client.Get(apiURL + "/watch"))
		sever()
		start := time.Now()
		l.wantFault(l.do("POST", apiURL+"/lost", nil), "the server no longer responds")
		r := resultOf(watch, nil)
		if r.err == nil || time.Since(start) > pingAfter+pingWait {
			t.Errorf("after %v, the watch has %+v", time.Since(start), r)
		}
		l.wantOK(l.do("POST", apiURL, nil))
		l.wantSeen("GET api.example.test/watch", "POST api.example.test/")
	})
}

// A gRPC server ends a connection for pings, so a quiet call has to go five minutes without.
func TestAQuietGRPCCallIsSeldomPinged(t *testing.T) {
	inBubble(t, "allow web example.test", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}, func(t *testing.T, l *lab, sever func()) {
		call := must(l.client.Do(l.request("POST", apiURL, nil, "Content-Type: application/grpc")))
		sever()
		start := time.Now()
		r := resultOf(call, nil)
		if r.err == nil || time.Since(start) != grpcPingAfter+pingWait {
			t.Errorf("after %v: %+v", time.Since(start), r)
		}
	})
}

// stall starts a request whose body never comes, and returns a way to wait for its answer.
func (l *lab) stall(length int) func() result {
	conn := l.connect("api.example.test:80")
	fmt.Fprintf(conn, "POST /stalled HTTP/1.1\r\nHost: api.example.test\r\nContent-Length: %d\r\n\r\n", length)
	return func() result { return resultOf(http.ReadResponse(bufio.NewReader(conn), nil)) }
}

func TestASilentGuestStarvesNobodyOfRoom(t *testing.T) {
	inBubble(t, "allow web example.test", nil, func(t *testing.T, l *lab, _ func()) {
		l.proxy.bodyMemory.TryAcquire(maxBuffered - maxHead)
		answer := l.stall(maxHead)
		time.Sleep(time.Hour)
		if len(snapshot(l, &l.records)) != 0 {
			t.Error("a slow body was cut while nobody waited")
		}
		start := time.Now()
		l.wantOK(l.do("POST", apiURL+"/small", strings.NewReader("x")))
		if time.Since(start) != 0 {
			t.Errorf("a small body waited for %v", time.Since(start))
		}
		l.wantOK(l.do("POST", apiURL+"/large", strings.NewReader(strings.Repeat("x", 2*pieceSize))))
		if time.Since(start) > arrivalTimeout {
			t.Errorf("a large body waited for %v", time.Since(start))
		}
		r := answer()
		if r.header.Get(ruleHeader) != byLimit || !strings.Contains(r.body, "its body had not arrived") {
			t.Errorf("the silent one got %+v", r)
		}
		l.wantSeen("POST api.example.test/small", "POST api.example.test/large")
	})
}

func TestTheWaitForRoomEnds(t *testing.T) {
	inBubble(t, "allow web example.test", nil, func(_ *testing.T, l *lab, _ func()) {
		l.proxy.bodyMemory.TryAcquire(maxBuffered)
		l.wantRefused(l.stall(maxHead)(), byLimit, "all 512 MiB")
	})
}

func TestASilentGuestStarvesNobodyOfFlows(t *testing.T) {
	inBubble(t, "allow web example.test", nil, func(t *testing.T, l *lab, _ func()) {
		for _, start := range []string{"", "\x16\x03\x01", "GET / HTTP/1.1\r\nHost: api", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"} {
			conn := l.connect("api.example.test:80")
			io.WriteString(conn, start)
			go io.Copy(io.Discard, conn)
		}
		time.Sleep(silenceWait + 5*time.Second)
		if l.proxy.flows.Load() != 0 {
			t.Errorf("%d silent flows are still open", l.proxy.flows.Load())
		}

		l.wantOK(exchangeRaw(l.connect("api.example.test:80"), "GET / HTTP/1.1\nHost: api.example.test\n\n"))
		synctest.Wait()
		l.proxy.flows.Add(maxFlows - 1)
		l.wantOK(l.do("GET", apiURL, nil)) // in the place of the idle one

		l.proxy.flows.Add(-1)
		if r := l.stall(1)(); !strings.Contains(r.body, "its body had not arrived") {
			t.Errorf("at the limit, a silent body got %+v", r)
		}
	})
}

func TestAFullDiskFailsOnlyWhatHasToBeStored(t *testing.T) {
	l, keys := awsLab(t, "", nil)
	files := newLab(t, "allow web api.example.test"+withToken, echo)
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
	err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: maxHead, Max: limit.Max})
	if err != nil {
		t.Fatal(err)
	}
	const says = "could not be stored on the host, since the disk is full"
	l.wantFault(resultOf(l.client.Do(l.signed(keys, "s3", "PUT", s3URL+"/lab/long", make([]byte, 2*maxHead)))), says)
	l.wantOK(resultOf(l.client.Do(l.signed(keys, "s3", "PUT", s3URL+"/lab/short", []byte("x")))))
	if seen := snapshot(l, &l.seen); len(seen) != 1 {
		t.Errorf("the origin saw %q", seen)
	}
	files.wantFault(files.do("GET", fmt.Sprint(apiURL, "/?sized&coding=gzip&pad=", 3*maxHead), nil), says)
}

// A sourceFunc is a credential's source.
type sourceFunc func(context.Context) (swap.Value, error)

func (f sourceFunc) Read(ctx context.Context) (swap.Value, error) { return f(ctx) }
func (sourceFunc) Advice() string                                 { return "run login to see why" }
func (sourceFunc) String() string                                 { return "func" }

func TestASourceThatHangsOrPanics(t *testing.T) {
	for says, fault := range map[string]func(context.Context){
		"it gave no value within 2m0s; run login": func(ctx context.Context) { <-ctx.Done() },
		"it gave no value within":                 func(context.Context) { time.Sleep(3 * time.Minute) },
		"could not be read on the host":           func(context.Context) { panic("a bug") },
	} {
		inBubble(t, "default deny", nil, func(t *testing.T, l *lab, _ func()) {
			var mended atomic.Bool
			p := l.load("allow web example.test")
			p.Credentials = l.vault.Load([]swap.Credential{{
				Name: "api", Attach: true, Lazy: true, Hosts: []swap.Host{must(swap.ParseHost("api.example.test"))},
				Source: sourceFunc(func(ctx context.Context) (swap.Value, error) {
					if !mended.Load() {
						fault(ctx)
					}
					return swap.Value{Secret: swap.NewSecret(realToken)}, ctx.Err()
				}),
			}})
			l.proxy.SetPolicy(p)
			failed, start := make(chan result), time.Now()
			go func() { failed <- l.do("GET", apiURL+"/failed", nil) }()
			synctest.Wait()
			l.wantOK(l.do("GET", oldURL, nil))
			if time.Since(start) != 0 {
				t.Errorf("another host's request waited for %v", time.Since(start))
			}
			l.wantFault(<-failed, says)
			mended.Store(true)
			time.Sleep(5 * time.Minute)
			l.wantOK(l.do("GET", apiURL, nil))
			l.wantSeen("GET old.example.test/", "GET api.example.test/ Bearer "+realToken)
		})
	}
}

func TestATraceThatFailsAndRecovers(t *testing.T) {
	l := newLab(t, "allow web example.test", nil)
	var full atomic.Bool
	l.proxy.trace = func(*trace.Record) error { return map[bool]error{true: syscall.ENOSPC}[full.Load()] }
	full.Store(true)
	l.wantRefused(l.do("POST", apiURL+"/unrecorded", nil), "trace", "the trace cannot be written")
	l.wantOK(l.do("GET", apiURL, nil))
	full.Store(false)
	l.wantOK(l.do("POST", apiURL, nil))
	l.wantSeen("GET api.example.test/", "POST api.example.test/")
}
