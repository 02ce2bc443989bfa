package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// echoHeads answers each request with its own head, under header names that are not canonical.
func echoHeads(conn net.Conn) {
	defer conn.Close()
	var seen strings.Builder
	for in := bufio.NewReader(io.TeeReader(conn, &seen)); ; seen.Reset() {
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		io.Copy(io.Discard, req.Body)
		fmt.Fprintf(conn, "HTTP/1.1 103 Early Hints\r\nETAG: early\r\n\r\n"+
			"HTTP/1.1 200 OK\r\nETag: 1\r\ncontent-type: text/plain\r\n%s: 1\r\ncontent-length: %d\r\n\r\n%s", realToken, seen.Len(), &seen)
	}
}

func TestHeaderNamesKeepTheirCase(t *testing.T) {
	l := newLab(t, "allow web example.test"+withToken, nil)
	l.raw = echoHeads
	const head = " HTTP/1.1\r\nhost: cdn.example.test:8080\r\n"
	conn := l.connect("cdn.example.test:8080")
	var heard strings.Builder
	in := bufio.NewReader(io.TeeReader(conn, &heard))
	for _, c := range []struct {
		send string
		want [][]string // in each response
	}{
		{"GET /a" + head + "SOAPAction: a\r\nuser-agent: old\r\n\r\n", [][]string{{"SOAPAction: a", "user-agent: old"}}},
		{"POST /b" + head + "soapaction: b\r\ncontent-length: 13\r\n\r\nSOAPACTION: x", [][]string{{"soapaction: b"}}},
		{"GET /c" + head + "X-API-key: c\r\n\r\nGET /c" + head + "x-api-KEY: d\r\n\r\n", [][]string{{"X-API-key: c"}, {"x-api-KEY: d"}}},
	} {
		io.WriteString(conn, c.send)
		for _, lines := range c.want {
			got := resultOf(http.ReadResponse(in, nil))
			for _, line := range lines {
				if strings.Count(strings.ToLower(got.body), strings.ToLower(line)) != 1 || !strings.Contains(got.body, "\r\n"+line+"\r\n") {
					t.Errorf("the server should have got %q once, in:\n%s", line, got.body)
				}
			}
		}
	}
	for line, want := range map[string]int{
		"\r\nETag: 1\r\n": 4, "\r\ncontent-type: text/plain\r\n": 4, "Content-Type": 0, "Go-http-client": 0, realToken: 0,
	} {
		if got := strings.Count(heard.String(), line); got != want {
			t.Errorf("the guest got %q %d times, want %d", line, got, want)
		}
	}
}

func TestAPlaceholderAsAHeaderNameTrips(t *testing.T) {
	l := newLab(t, "allow web example.test"+withToken, nil)
	conn := l.connect("cdn.example.test:80")
	io.WriteString(conn, "GET / HTTP/1.1\r\nHost: cdn.example.test\r\n"+l.placeholder+": 1\r\n\r\n")
	l.wantRefused(resultOf(http.ReadResponse(bufio.NewReader(conn), nil)), byTripwire, "placeholder")
}

func TestAnOfferOfTLSOrHTTP2IsAPlainRequest(t *testing.T) {
	l := newLab(t, "allow web example.test read-only", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "offers:", r.Header["Upgrade"], r.Header["Connection"])
	})
	l.useHTTP1()
	for _, offer := range []string{"TLS/1.2", "h2c", "TLS/1.3, h2"} {
		got := l.do("GET", "http://cdn.example.test/", nil, "Connection: Upgrade", "Upgrade: "+offer)
		if got.body != "offers:[] []" {
			t.Errorf("%s: got %+v", offer, got)
		}
	}
}
