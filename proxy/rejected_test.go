package proxy

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func (l *lab) wantRejected(status int, rule, says string) {
	l.t.Helper()
	l.wantSeen()
	records := snapshot(l, &l.records)
	if len(records) != 1 {
		l.t.Fatalf("there are %d records, want 1", len(records))
	}
	r := records[0]
	if r.Host != "api.example.test" || r.Verdict != "deny" || r.Rule != rule || r.Status != status || !strings.Contains(r.Message, says) {
		l.t.Errorf("want a %d by %s that says %q, got %+v", status, rule, says, r)
	}
}

func TestAnUnreadableHTTP1RequestIsTraced(t *testing.T) {
	const start = "GET / HTTP/1.1\r\nHost: api.example.test\r\n"
	for name, c := range map[string]struct {
		request    string
		status     int
		rule, says string
	}{
		"a stray percent":  {"GET /%zz HTTP/1.1\r\nHost: api.example.test\r\n\r\n", 400, byAmbiguity, "not valid HTTP"},
		"no host":          {"GET / HTTP/1.1\r\n\r\n", 400, byAmbiguity, "missing required Host"},
		"two lengths":      {start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, byAmbiguity, "not valid HTTP"},
		"an odd encoding":  {start + "Transfer-Encoding: gzip\r\n\r\n", 501, byAmbiguity, "Not Implemented"},
		"an odd Expect":    {start + "Expect: more\r\n\r\n", 417, byAmbiguity, "Expectation Failed"},
		"a future version": {"GET / HTTP/3.0\r\nHost: api.example.test\r\n\r\n", 505, byAmbiguity, "version"},
		"a huge header":    {start + "X: " + strings.Repeat("x", maxHeaderRead+16<<10), 431, byLimit, "over 1024 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "allow web api.example.test", nil)
			conn := l.connect("api.example.test:80")
			go io.WriteString(conn, c.request)
			must(conn.Read(make([]byte, 1)))
			l.wantRejected(c.status, c.rule, c.says)
		})
	}
}

func TestAnUnreadableHTTP2RequestIsTraced(t *testing.T) {
	filler := hpack.HeaderField{Name: "x", Value: strings.Repeat("x", 2000)} // which is sent once, and then by its index
	for name, c := range map[string]struct {
		path       string
		fields     []hpack.HeaderField
		status     int
		rule, says string
	}{
		"a stray percent":     {"/%zz", nil, 0, byAmbiguity, "not valid HTTP/2"},
		"a name in capitals":  {"/", []hpack.HeaderField{{Name: "X"}}, 0, byAmbiguity, "not valid HTTP/2"},
		"a field of HTTP/1":   {"/", []hpack.HeaderField{{Name: "connection", Value: "close"}}, 400, byAmbiguity, "does not allow"},
		"a header that grows": {"/", slices.Repeat([]hpack.HeaderField{filler}, 600), 431, byLimit, "over 1024 KiB"},
		"a huge field":        {"/", []hpack.HeaderField{{Name: "x", Value: strings.Repeat("~", 2<<20)}}, 0, byAmbiguity, "over 1024 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			var block bytes.Buffer
			encoder := hpack.NewEncoder(&block)
			pseudo := []hpack.HeaderField{{Name: ":method", Value: "GET"}, {Name: ":scheme", Value: "http"}, {Name: ":path", Value: c.path}}
			for _, field := range append(pseudo, c.fields...) {
				encoder.WriteField(field)
			}
			l := newLab(t, "allow web api.example.test", nil)
			conn := l.connect("api.example.test:80")
			must(io.WriteString(conn, http2.ClientPreface))
			go sendHeaderBlock(http2.NewFramer(conn, nil), &block)
			for frames, rejected := http2.NewFramer(nil, conn), false; !rejected; {
				kind := must(frames.ReadFrame()).Header().Type
				rejected = kind == http2.FrameData || kind == http2.FrameRSTStream || kind == http2.FrameGoAway
			}
			l.wantRejected(c.status, c.rule, c.says)
		})
	}
}

func sendHeaderBlock(frames *http2.Framer, block *bytes.Buffer) {
	const size = 16 << 10
	frames.WriteSettings()
	first := block.Next(size)
	frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: first, EndStream: true, EndHeaders: block.Len() == 0})
	for block.Len() > 0 {
		next := block.Next(size)
		frames.WriteContinuation(1, block.Len() == 0, next)
	}
}

func TestAServersOwn400IsNoRejection(t *testing.T) {
	origin := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "400 Bad Request", http.StatusBadRequest) }
	bothVersions(t, "allow web api.example.test", origin, func(t *testing.T, l *lab) {
		l.do("GET", apiURL, nil, "Connection: close")
		l.proxy.Close()
		records := snapshot(l, &l.records)
		if len(records) != 1 || records[0].Verdict != "allow" {
			t.Errorf("the records are %+v", records)
		}
	})
}
