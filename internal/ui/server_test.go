package ui

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"verbot/internal/host/home"
	"verbot/internal/workspace"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func launch(t testing.TB) *Server {
	dir := t.TempDir()
	s := must(Listen("127.0.0.1:0", &workspace.Workspace{
		Name: "shop", Dirs: home.Dirs{Config: dir, State: dir}, TracePath: dir + "/trace.jsonl",
	}, false))
	t.Cleanup(s.Close)
	return s
}

func TestGuard(t *testing.T) {
	s := launch(t)
	own, port := s.address.String(), fmt.Sprint(":", s.address.Port())
	for _, c := range []struct {
		request, host, origin, token string
		want                         int
	}{
		{"GET /", own, "", "", 200},
		{"GET /", "rebound.example.test" + port, "", "", 403},
		{"POST /api/state", own, "http://" + own, s.token, 200},
		{"POST /api/state", "localhost" + port, "", s.token, 200},
		{"POST /api/state", own, "", "", 401},
		{"POST /api/state", own, "", s.token[1:], 401},
		{"POST /%61pi/state", own, "", "", 401},
		{"GET /api/state?token=" + s.token, own, "", "", 401},
		{"POST /api/state", "127.0.0.1:1", "", s.token, 403},
		{"POST /api/state", own, "http://127.0.0.1:1", s.token, 403},
		{"POST /api/state", own, "null", s.token, 403},
		{"OPTIONS /api/save", own, "https://example.test", "", 403},
		{"POST /api/state", own, "", s.ticket, 401},
		{"POST /api/session", own, "", s.ticket, 200},
		{"POST /api/session", own, "", s.ticket, 401},
		{"POST /api/control", own, "", s.token, 422},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		r, w := httptest.NewRequest(method, target, strings.NewReader("{}")), httptest.NewRecorder()
		r.Host, r.Header = c.host, http.Header{"Origin": {c.origin}, "Authorization": {"Bearer " + c.token}}
		s.handler().ServeHTTP(w, r)
		if w.Code != c.want || !strings.Contains(w.Header().Get("Content-Security-Policy"), "default-src 'none'") ||
			w.Header()["Set-Cookie"] != nil {
			t.Errorf("%+v: %d %v", c, w.Code, w.Header())
		}
	}
}

type countingListener struct {
	net.Listener
	accepted atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.accepted.Add(1)
	return conn, err
}

func TestNoProxyConnectsToThePage(t *testing.T) {
	s := launch(t)
	counted := &countingListener{Listener: s.listener}
	s.listener = counted
	w := *s.current
	w.PolicyPath = w.Dirs.Config + "/p.rules"
	os.WriteFile(w.PolicyPath, fmt.Appendf(nil, "allow %s\nallow routed.test\nroute routed.test %[1]s\nset parent-proxy off\n", s.address),
		0o600)
	ctx, stop := context.WithCancel(t.Context())
	ended, env := make(chan error, 1), w.Dirs.State+"/env"
	go s.Serve(ctx)
	go func() {
		ended <- w.Serve(ctx, workspace.ServeOptions{Listen: "127.0.0.1:0", EnvFile: env})
	}()
	var proxy []byte
	for ; proxy == nil; time.Sleep(10 * time.Millisecond) {
		if len(ended) > 0 {
			t.Fatal(<-ended)
		}
		exports, _ := os.ReadFile(env)
		proxy = regexp.MustCompile(`http://verbot:[\w@.:]+`).Find(exports)
	}
	defer func() { stop(); <-ended }()

	for _, scheme := range []string{"http", "socks5"} {
		through := must(url.Parse(string(proxy)))
		through.Scheme = scheme
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(through)}}
		for _, host := range []string{s.address.String(), fmt.Sprint("localhost:", s.address.Port()), "routed.test"} {
			resp := must(client.Get("http://" + host))
			body := string(must(io.ReadAll(resp.Body)))
			if resp.StatusCode != 403 || !strings.Contains(body, "verbot's own page") {
				t.Errorf("%s by %s: %d %s", host, scheme, resp.StatusCode, body)
			}
		}
	}
	// Connections are accepted in order, so this one comes after any of the proxy's.
	resp := must(new(http.Transport).RoundTrip(must(http.NewRequest("GET", s.URL(), nil))))
	if resp.StatusCode != 200 || counted.accepted.Load() != 1 {
		t.Errorf("status %d, and %d connections", resp.StatusCode, counted.accepted.Load())
	}
}
