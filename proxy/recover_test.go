package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

const planted = "a planted bug"

// A buggyConn panics when it has read the word boom.
type buggyConn struct{ net.Conn }

func (c buggyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if strings.Contains(string(p[:n]), "boom") {
		panic(planted)
	}
	return n, err
}

// wantContained checks that the trace has the panic, and that the proxy still serves.
func (l *lab) wantContained() {
	l.t.Helper()
	l.wantTraced(planted)
	l.wantOK(l.do("GET", "https://other.example.test/after", nil))
}

func TestAPanicInAFlowEndsOnlyIt(t *testing.T) {
	for name, c := range map[string]struct{ host, guest, server string }{
		"triage": {"a", "boom", ""},
		"up":     {"raw", "boom", ""},
		"down":   {"raw", "", "boom"},
		"TLS":    {"a", "\x16\x03\x01\x10\x04" + strings.Repeat("\x01", 4096) + "boom", ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "allow tcp raw.example.test\nallow web example.test", nil)
			pair := l.pair
			l.pair = func() (net.Conn, net.Conn) {
				a, b := pair()
				return buggyConn{a}, b
			}
			l.raw = func(conn net.Conn) {
				defer conn.Close()
				io.WriteString(conn, c.server)
				if heard, _ := io.ReadAll(conn); len(heard) > 0 {
					t.Errorf("the server got %q", heard)
				}
			}
			guest, captured := pair()
			defer guest.Close()
			go l.proxy.ServeFlow(buggyConn{captured}, protocols.Endpoint{Host: c.host + ".example.test", Port: 7})
			io.WriteString(guest, c.guest)
			io.Copy(io.Discard, guest)
			l.wantContained()
			if snapshot(l, &l.records)[0].Rule != byBug {
				t.Errorf("the trace has %+v", snapshot(l, &l.records)[0])
			}
		})
	}
}

func TestAPanicOnTheTransportsGoroutines(t *testing.T) {
	wantBug := func(l *lab, r result) {
		l.wantContained()
		if r.header.Get(ruleHeader) != byBug || strings.Contains(r.body, planted) {
			l.t.Errorf("%+v", r)
		}
	}
	read := func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		if err == nil && r.Method == http.MethodPut {
			t.Error("the whole upload arrived")
		}
	}
	bothVersions(t, "allow web example.test"+withToken, read, func(_ *testing.T, l *lab) {
		l.proxy.config.Tripped = func(*swap.Trip) { panic(planted) }
		for _, url := range []string{oldURL, "https://new.example.test"} {
			wantBug(l, l.do("PUT", url, strings.NewReader(strings.Repeat("x ", maxHead)+l.placeholder)))
		}
	})
	l := newLab(t, "allow web example.test", nil)
	l.proxy.network.lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
		if host == "api.example.test" {
			panic(planted)
		}
		return l.lookup(ctx, host)
	}
	wantBug(l, l.do("GET", apiURL, nil))
}

func TestAPanicInTheScrubbersTimer(t *testing.T) {
	inBubble(t, "allow web example.test"+withToken, nil, func(t *testing.T, l *lab, _ func()) {
		x := newExchange(scope{policy: l.proxy.current.Load()}, nil, guestRequest{})
		server, says := io.Pipe()
		go func() {
			io.WriteString(says, "a "+realToken[:6])
			time.Sleep(time.Minute)
			says.Close()
		}()
		start := time.Now()
		err := x.relay.copyScrubbed(server, x.auth.newScrubber(), nil, func([]byte, bool) error {
			if since := time.Since(start); since == flushAfter {
				panic(planted)
			} else if since > 0 {
				t.Error("the stream went on")
			}
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), planted) {
			t.Errorf("the stream ended with %v", err)
		}
		synctest.Wait()
	})
}

// A buggyDecoder panics in the one method that it is told to.
type buggyDecoder struct {
	protocols.HTTPDecoder
	in *atomic.Value
}

func (d buggyDecoder) reach(method string) {
	if d.in.Load() == method {
		panic(planted)
	}
}

func (d buggyDecoder) Decode(r *protocols.Request) []protocols.Action {
	d.reach("Decode")
	return d.HTTPDecoder.Decode(r)
}

func (d buggyDecoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	d.reach("Refuse")
	return d.HTTPDecoder.Refuse(r, why, h)
}

func (buggyDecoder) Opening() protocols.Opening {
	return protocols.Opening{Recognise: func([]byte) protocols.Match { return protocols.Matched }}
}

func (buggyDecoder) Serve(context.Context, io.Reader, protocols.Session) error { panic(planted) }

func TestAPanicInADecoder(t *testing.T) {
	const rules = "allow k8s api.example.test read-only\nallow web other.example.test"
	l, in := newLab(t, rules, nil), new(atomic.Value)
	p := l.load(rules)
	p.Decoders.HTTP["k8s"] = buggyDecoder{p.Decoders.HTTP["k8s"], in}
	p.Decoders.Stream["k8s"] = buggyDecoder{}
	l.proxy.SetPolicy(p)
	for method, says := range map[string]string{"Decode": "failed to decode", "Refuse": "read-only"} {
		in.Store(method)
		r := l.do("DELETE", apiURL+"/api/v1/namespaces/dev", nil)
		if r.status != http.StatusForbidden || !strings.Contains(r.body, says) {
			t.Errorf("%s: %+v", method, r)
		}
	}
	l.wantSeen()
	conn := l.connect("api.example.test:5432")
	io.WriteString(conn, "\x01 a wire of its own\n")
	io.Copy(io.Discard, conn)
	l.wantContained()
	if snapshot(l, &l.records)[2].Rule != byBug {
		t.Errorf("the trace has %+v", snapshot(l, &l.records)[2])
	}
}

func TestAPanicInAMessageRefusesOnlyIt(t *testing.T) {
	const rules = "allow model api.example.test"
	l, heard, say := converse(t, rules)
	p := screening(l.load(rules))
	p.Screening.Verdict, p.Screening.Screen = firewall.Deny, func(_ context.Context, spans []protocols.ToolResult) ([]Suspect, error) {
		if len(spans) > 0 && spans[0].Text == "boom" {
			panic(planted)
		}
		return nil, nil
	}
	l.proxy.SetPolicy(p)
	message := func(output string) string {
		return `{"type":"response.create","model":"m","input":[{"type":"function_call_output","call_id":"1","output":"` + output + `"}]}`
	}
	if answer := say(message("boom")); !strings.Contains(answer, byBug) {
		t.Errorf("the answer is %s", answer)
	}
	answer := say(message("fine"))
	if answer != message("fine") || len(snapshot(l, heard)) != 1 {
		t.Errorf("the next answer is %s, and the server heard %q", answer, snapshot(l, heard))
	}
	l.wantTraced(planted)
}
