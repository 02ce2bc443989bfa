package proxy

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// exchangeRaw writes bytes as they are, and reads one response.
func exchangeRaw(conn net.Conn, request string) result {
	go io.WriteString(conn, strings.ReplaceAll(request, "\n", "\r\n"))
	return resultOf(http.ReadResponse(bufio.NewReader(conn), nil))
}

func TestRefusal(t *testing.T) {
	bothVersions(t, "allow web api.example.test read-only\nask web ask.example.test", nil, func(t *testing.T, l *lab) {
		l.wantRefused(l.do("PUT", apiURL+"/a%1b[2J", strings.NewReader("x")), "p.rules:1",
			`verbot: refused web PUT /a\x1b[2J (write) by p.rules:1: allow web api.example.test read-only`)
		l.wantRefused(l.do("DELETE", apiURL+"/a", nil), "p.rules:1", "allow web =api.example.test:443 DELETE(destructive) on /a")
		l.wantRefused(l.do("GET", apiURL, nil, "X-HTTP-Method-Override: DELETE"), "p.rules:1", "web DELETE")
		l.wantRefused(l.do("GET", "http://unlisted.example.test", nil), "default", "default deny")
		l.wantRefused(l.do("GET", "https://ask.example.test", nil), "p.rules:2", "approval")
		l.wantRefused(l.do("GET", apiURL, nil, "X-Big: "+strings.Repeat("x", 300<<10)), byLimit, "256 KiB")
		records := snapshot(l, &l.records)
		if len(records) != 6 || records[0].Verdict != "deny" || records[0].Status != 403 || records[4].Verdict != "ask" {
			t.Errorf("the trace is %s", must(json.Marshal(records)))
		}
	})
}

func TestNamesMustAgree(t *testing.T) {
	l := newLab(t, "allow web example.test"+withToken, nil)
	for _, c := range []struct{ serverName, request string }{
		{"other.example.test", "GET / HTTP/1.1\nHost: api.example.test"},
		{"api.example.test", "GET / HTTP/1.1\nHost: api.example.test"},
		{"api.example.test", "GET / HTTP/1.1\nHost: other.example.test"},
		{"other.example.test", "GET / HTTP/1.1\nHost: other.example.test:8443"},
		{"other.example.test", "GET https://api.example.test/ HTTP/1.1\nHost: other.example.test"},
		{"other.example.test", "CONNECT other.example.test:443 HTTP/1.1\nHost: other.example.test"},
	} {
		conn := tls.Client(l.connect("other.example.test:443"), &tls.Config{RootCAs: l.roots, ServerName: c.serverName})
		l.wantRefused(exchangeRaw(conn, c.request+"\nAuthorization: Bearer "+l.placeholder+"\n\n"), byAmbiguity, "verbot: refused")
	}
}

func TestRequestsAreForwardedAsSent(t *testing.T) {
	for _, host := range []string{"api.example.test", "old.example.test"} {
		l := newLab(t, "allow web example.test", func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Type"] = nil
			fmt.Fprint(w, r.Header)
		})
		var want []string
		for _, target := range []string{"/@acme%2fwidget", "/a//b/../c;v=1?x=%zz;y&&z", "//a/%7e", "/a?", `/{a}|"b"/é`} {
			conn := tls.Client(l.connect(host+":443"), &tls.Config{RootCAs: l.roots, ServerName: host})
			r := exchangeRaw(conn, "GET "+target+" HTTP/1.1\nHost: "+host+"\nConnection: x-hop\nX-Hop: 1\nX-End: 2\n\n")
			want = append(want, "GET "+host+target)
			if r.body != "map[X-End:[2]]" || r.header["Content-Type"] != nil {
				t.Errorf("%s: %+v", target, r)
			}
		}
		l.wantSeen(want...)
		if len(snapshot(l, &l.network)) != 2 {
			t.Errorf("five guest connections did not share one upstream: %q", l.network)
		}
	}
}

func TestResponsesWithNoBody(t *testing.T) {
	bothVersions(t, "allow web example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		if r.Method == http.MethodHead {
			w.Header().Set("Content-Length", "123")
		}
		w.WriteHeader(must(strconv.Atoi(r.URL.Path[1:])))
	}, func(t *testing.T, l *lab) {
		for _, host := range []string{apiURL, "https://old.example.test"} {
			for _, status := range []int{200, 204, 304} {
				r := l.do("GET", fmt.Sprint(host, "/", status), nil)
				if r.status != status || r.err != nil {
					t.Errorf("%s: %+v", host, r)
				}
			}
			r := l.do("HEAD", host+"/200", nil)
			if r.header.Get("Content-Length") != "123" || r.err != nil {
				t.Errorf("HEAD %s: %+v", host, r)
			}
		}
	})
}

func TestHTTP2ClientAndHTTP1Server(t *testing.T) {
	l := newLab(t, "allow web old.example.test", func(w http.ResponseWriter, r *http.Request) {
		io.Copy(w, r.Body)
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Echo", r.Proto+" "+r.Trailer.Get("Sum"))
	})
	req := l.request("POST", "https://old.example.test", io.MultiReader(strings.NewReader("body")))
	req.Trailer = http.Header{"Sum": {"7"}}
	resp := must(l.client.Do(req))
	r := resultOf(resp, nil)
	if resp.ProtoMajor != 2 || r.body != "body" || r.trailer.Get("Echo") != "HTTP/1.1 7" {
		t.Errorf("%s: %+v", resp.Proto, r)
	}
}

func TestAStreamSurvivesSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) {
			for _, event := range []string{"data: one\n\n", "data: two\n\n"} {
				io.WriteString(w, event)
				w.(http.Flusher).Flush()
				time.Sleep(6 * time.Minute)
			}
		}, net.Pipe)
		start := time.Now()
		resp := must(l.client.Do(l.request("GET", "http://api.example.test/stream", nil)))
		first := make([]byte, 11)
		_, err := io.ReadFull(resp.Body, first)
		if err != nil || time.Since(start) != 0 {
			t.Errorf("the first event came after %v: %v", time.Since(start), err)
		}
		if r := resultOf(resp, nil); r.body != "data: two\n\n" || r.err != nil {
			t.Errorf("%+v", r)
		}
	})
}

func TestADroppedDownloadIsAnError(t *testing.T) {
	bothVersions(t, "allow web example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) {
		w.Write(make([]byte, 100_000))
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}, func(t *testing.T, l *lab) {
		for _, url := range []string{apiURL, "https://old.example.test"} {
			if r := l.do("GET", url, nil); r.err == nil {
				t.Errorf("%s ended cleanly with %d after %d bytes", url, r.status, len(r.body))
			}
		}
	})
}

func TestExpectContinue(t *testing.T) {
	body := bytes.Repeat([]byte("0123456789"), 500_000)
	bothVersions(t, "allow web example.test PUT on /a"+withToken, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%x", sha256.Sum256(must(io.ReadAll(r.Body))))
	}, func(t *testing.T, l *lab) {
		l.client.Transport.(*http.Transport).ExpectContinueTimeout = time.Hour
		put := func(path string) (r result, continued bool) {
			req := l.request("PUT", "https://files.example.test"+path, bytes.NewReader(body), "Expect: 100-continue")
			ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{Got100Continue: func() { continued = true }})
			return resultOf(l.client.Do(req.WithContext(ctx))), continued
		}
		r, continued := put("/b")
		l.wantRefused(r, "default", "PUT /b")
		if continued {
			t.Error("a forbidden body was asked for")
		}
		if r, continued := put("/a"); !continued || r.body != fmt.Sprintf("%x", sha256.Sum256(body)) {
			t.Errorf("continued: %v; %+v", continued, r)
		}
	})
}

func TestAMethodOverrideCannotHideInABody(t *testing.T) {
	const form = "Content-Type: application/x-www-form-urlencoded"
	ends := make(chan error, 2)
	l := newLab(t, "allow web api.example.test block-destructive", func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		ends <- err
	})
	l.wantRefused(l.do("POST", apiURL, bytes.NewReader(compress("gzip", "_method=DELETE")), form, "Content-Encoding: gzip"),
		"p.rules:1", "DELETE")
	l.wantRefused(l.do("POST", apiURL, strings.NewReader(`{"_method":"DELETE"}`), "Content-Type: application/json; a=1; a=2"),
		"p.rules:1", "DELETE")
	pad := "a=" + strings.Repeat("x", 2*maxHead)
	r := l.do("POST", apiURL, strings.NewReader(pad+"&%5Fmethod=DELETE"), form)
	if r.status != 403 || <-ends == nil {
		t.Errorf("an override after the head: %+v", r)
	}
	if r := l.do("POST", apiURL, strings.NewReader(pad+"&payment_method=card"), form); r.status != 200 || <-ends != nil {
		t.Errorf("a long form with none: %+v", r)
	}
}

func TestAnEarlyAnswerToAnUploadArrives(t *testing.T) {
	l := newLab(t, "allow web example.test", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	for range 5 {
		r := l.do("PUT", "https://old.example.test", bytes.NewReader(make([]byte, 20<<20)))
		if r.status != http.StatusRequestEntityTooLarge {
			t.Fatalf("%+v", r)
		}
	}
}

func TestEachRedirectIsJudgedAfresh(t *testing.T) {
	l := newLab(t, "allow web =api.example.test\nallow web cdn.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		}
	})
	for _, to := range []string{"/v2", "https://cdn.example.test/f", "https://unlisted.example.test/"} {
		r := l.do("GET", apiURL+"/?to="+to, nil, "Authorization: Bearer PH")
		if (r.status == 403) != strings.Contains(to, "unlisted") {
			t.Errorf("%s: %+v", to, r)
		}
	}
	bearer := " Bearer " + realToken
	l.wantSeen("GET api.example.test/?to=/v2"+bearer, "GET api.example.test/v2"+bearer,
		"GET api.example.test/?to=https://cdn.example.test/f"+bearer, "GET cdn.example.test/f",
		"GET api.example.test/?to=https://unlisted.example.test/"+bearer)
}

func TestReloadCutsWhatItDenies(t *testing.T) {
	release := make(chan struct{})
	l := newLab(t, "allow web example.test", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-release:
		case <-r.Context().Done():
		}
	})
	l.addresses = map[string]string{"b.example.test": "203.0.113.200"}
	var streams []*http.Response
	for _, host := range []string{"a", "b", "c"} {
		streams = append(streams, must(l.client.Get("https://"+host+".example.test")))
	}
	l.proxy.SetPolicy(l.load("deny web a.example.test\ndeny 203.0.113.200\nallow web example.test"))
	for i, resp := range streams {
		if i == 2 {
			close(release)
		}
		if r := resultOf(resp, nil); (r.err == nil) != (i == 2) {
			t.Errorf("stream %d: %+v", i, r)
		}
	}
	if r := l.do("GET", "https://a.example.test", nil); r.status != 403 {
		t.Errorf("on a connection from before the reload: %+v", r)
	}
}

func TestPauseHoldsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLab(t, "allow web api.example.test", nil, net.Pipe)
		l.proxy.Pause(time.Minute)
		l.wantRefused(l.do("GET", "http://api.example.test", nil), byPause, "verbot resume")
		l.proxy.Resume()
		l.proxy.Pause(0)
		start := time.Now()
		time.AfterFunc(time.Hour, l.proxy.Resume)
		r := l.do("GET", "http://api.example.test", nil)
		if r.status != 200 || time.Since(start) != time.Hour {
			t.Errorf("after %v: %+v", time.Since(start), r)
		}
	})
}

func TestLeavesFollowTheWallClock(t *testing.T) {
	ca, now := must(NewCA("test")), time.Now().Round(0)
	ca.now = func() time.Time { return now }
	roots := x509.NewCertPool()
	roots.AddCert(ca.cert)
	for range 2 {
		leaf := must(ca.leaf("api.example.test")).Leaf
		for _, clientTime := range []time.Time{now, now.Add(-time.Hour)} {
			_, err := leaf.Verify(x509.VerifyOptions{DNSName: "api.example.test", Roots: roots, CurrentTime: clientTime})
			if err != nil {
				t.Error(err)
			}
		}
		now = leaf.NotAfter.Add(time.Minute)
	}
}

func BenchmarkRequest(b *testing.B) {
	page := make([]byte, 1024)
	l := newLab(b, "allow web api.example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) { w.Write(page) })
	for l.useHTTP1(); b.Loop(); l.seen, l.records = nil, nil {
		l.do("GET", apiURL, nil, "Authorization: Bearer PH")
	}
}

// BenchmarkTransfer sends a body up and has it sent back. Its B/op is all that was allocated, client and
// origin included, and so a bound on what was held at once.
func BenchmarkTransfer(b *testing.B) {
	const size = 256 << 20
	l := newLab(b, "allow web old.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		io.Copy(w, io.LimitReader(rand.NewChaCha8([32]byte{}), must(io.Copy(io.Discard, r.Body))))
	})
	b.SetBytes(2 * size)
	b.ReportAllocs()
	for l.useHTTP1(); b.Loop(); {
		resp := must(l.client.Do(l.request("PUT", "https://old.example.test", io.LimitReader(rand.NewChaCha8([32]byte{}), size))))
		if n := must(io.Copy(io.Discard, resp.Body)); n != size {
			b.Fatalf("%d bytes came back", n)
		}
		resp.Body.Close()
	}
}
