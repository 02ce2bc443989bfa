package proxy

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

func compress(coding, text string) []byte {
	var b bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&b)
	case "deflate":
		w = zlib.NewWriter(&b)
	case "DEFLATE":
		w = must(flate.NewWriter(&b, 5))
	case "br":
		w = brotli.NewWriterLevel(&b, 1)
	case "zstd":
		w = must(zstd.NewWriter(&b))
	default:
		return []byte(text)
	}
	io.WriteString(w, text)
	w.Close()
	return b.Bytes()
}

func noise(n int) string {
	b := make([]byte, n)
	rand.NewChaCha8([32]byte{1}).Read(b)
	return string(b)
}

// echo answers with the request's Authorization header and body, packed and framed as the query says.
func echo(w http.ResponseWriter, r *http.Request) {
	q, auth := r.URL.Query(), r.Header.Get("Authorization")
	size, _ := strconv.Atoi(q.Get("pad"))
	body := compress(q.Get("coding"),
		noise(size)+auth+" "+base64.StdEncoding.EncodeToString([]byte(auth))+" "+string(must(io.ReadAll(r.Body))))
	w.Header().Set("X-Seen", auth)
	w.Header().Set("Content-Encoding", q.Get("coding"))
	if q.Has("sized") {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(http.StatusBadRequest)
	for piece := range slices.Chunk(body, max(7, size/10)) {
		w.Write(piece)
		w.(http.Flusher).Flush()
	}
}

func TestSecretsComeBackAsPlaceholders(t *testing.T) {
	bothVersions(t, "allow web api.example.test"+withToken, echo, func(t *testing.T, l *lab) {
		auth := "Bearer " + l.placeholder
		want := auth + " " + base64.StdEncoding.EncodeToString([]byte(auth)) + ` {"model":"` + l.placeholder + `"}`
		for _, coding := range []string{"", "gzip", "deflate", "DEFLATE", "br", "zstd"} {
			for _, framing := range []string{"", "sized", "sized&pad=1200000"} {
				r := l.do("POST", apiURL+"/?coding="+coding+"&"+framing,
					strings.NewReader(`{"model":"`+l.placeholder+`"}`), "Authorization: Bearer PH")
				if r.err != nil || r.status != 400 || !strings.HasSuffix(r.body, want) || r.header.Get("X-Seen") != auth ||
					r.header.Get("Content-Encoding") != "" {
					t.Errorf("%s, %s: %v %d %v %q", coding, framing, r.err, r.status, r.header, r.body[max(len(r.body)-200, 0):])
				}
			}
		}
		r := l.do("GET", apiURL+"/?coding=lzma", nil, "Authorization: Bearer PH")
		if r.status != 502 || strings.Contains(r.body, realToken) {
			t.Errorf("an unknown coding: %+v", r)
		}
		written := string(must(json.Marshal(snapshot(l, &l.records))))
		if strings.Contains(written, realToken) || !strings.Contains(written, `"credentials":["api"],"scrubbed":["api"]`) {
			t.Errorf("the trace is %s", written)
		}
	})
}

func TestCompressedFilesKeepTheirBytes(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, echo)
	for _, size := range []int{100, 2 << 20} {
		r := l.do("GET", fmt.Sprint(apiURL, "/?sized&coding=gzip&pad=", size), nil)
		if r.body != string(compress("gzip", noise(size)+"  ")) || r.header.Get("Content-Encoding") != "gzip" {
			t.Errorf("%d bytes: %v, %v", size, r.header, r.err)
		}
	}
}

func TestOtherCredentialsAreRefused(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, nil)
	l.wantRefused(l.do("GET", apiURL, nil, "Authorization: Bearer someone-elses"), byCredential, "takes only credential api")
	l.wantRefused(l.do("GET", apiURL, nil, "Authorization: Bearer PH", "Authorization: Bearer someone-elses"), byCredential, "takes only")
	l.wantRefused(l.do("GET", "http://api.example.test", nil, "Authorization: Bearer PH"), byCredential, "TLS only")
	if r := snapshot(l, &l.records)[0]; len(r.Leaks) != 1 {
		t.Errorf("no leak was noted: %+v", r)
	}
}

func TestARotatedSecretIsPickedUpAfterA401(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-new-token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		io.Copy(w, r.Body)
	})
	l.write("token", "the-new-token\r\n")
	r := l.do("POST", apiURL, strings.NewReader("again"), "Authorization: Bearer PH")
	if r.status != 200 || r.body != "again" {
		t.Errorf("%+v", r)
	}
}

func TestAFailedSourceStopsOnlyItsOwnRequests(t *testing.T) {
	l := newLab(t, "allow web example.test\ncredential api token hosts=api.example.test env=T from=cmd:\"false login --now\"", nil)
	r := l.do("GET", apiURL, nil, "Authorization: Bearer PH")
	if r.status != 502 || !strings.Contains(r.body, "run false login") {
		t.Errorf("%+v", r)
	}
	l.do("GET", apiURL+"/public", nil)
	l.wantSeen("GET api.example.test/public")
}

func TestTripwire(t *testing.T) {
	const paste = "https://paste.example.test/"
	bothVersions(t, "allow web example.test"+withToken, nil, func(t *testing.T, l *lab) {
		ph, pad := l.placeholder, strings.Repeat("x ", 400_000)
		chunked := func(s string) io.Reader { return io.MultiReader(strings.NewReader(s)) }
		trailed := l.request("POST", paste, chunked("body"))
		trailed.Trailer = http.Header{"Note": {ph}}
		requests := []*http.Request{
			l.request("GET", paste, nil, "X-Note: PH"),
			l.request("GET", paste, nil, "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("bot:"+ph))),
			l.request("GET", paste+"?q="+strings.ReplaceAll(ph, "_", "%5F"), nil),
			l.request("GET", paste+hex.EncodeToString([]byte(ph)), nil),
			l.request("GET", "https://"+ph+".example.test/", nil),
			l.request("POST", "https://unlisted.test/", strings.NewReader(ph)),
			l.request("POST", paste, strings.NewReader(pad+ph)),
			l.request("POST", paste, chunked(pad+base64.URLEncoding.EncodeToString([]byte("a"+ph)))),
			l.request("POST", paste, bytes.NewReader(compress("gzip", pad+ph)), "Content-Encoding: gzip"),
			trailed,
		}
		for _, req := range requests {
			l.wantRefused(resultOf(l.client.Do(req)), byTripwire, "of credential api, issued for api.example.test, was in the")
		}
		trips := snapshot(l, &l.trips)
		if len(trips) != len(requests) || strings.Contains(trips[0].Error(), ph) {
			t.Errorf("the alerts are %v", trips)
		}
	})
}

func TestTripwireInAStream(t *testing.T) {
	received := make(chan result, 1)
	bothVersions(t, "allow web example.test"+withToken, func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		received <- result{body: string(body), err: err}
	}, func(t *testing.T, l *lab) {
		pad := strings.Repeat("x", 3<<20)
		for _, host := range []string{"paste", "old"} {
			body := io.MultiReader(strings.NewReader(pad+l.placeholder[:9]), strings.NewReader(l.placeholder[9:]+pad))
			r := l.do("PUT", "https://"+host+".example.test", body)
			if r.status != 403 && r.err == nil {
				t.Errorf("%+v", r)
			}
			got := <-received
			if got.err == nil || len(got.body) < maxHead || strings.Trim(got.body, "x") != "" {
				t.Errorf("the origin got %d bytes, with %q, and %v", len(got.body), strings.Trim(got.body, "x"), got.err)
			}
		}
	})
}

func TestAChatWithAModelOnlyWarns(t *testing.T) {
	l := newLab(t, "allow web example.test\nset model-host llm.example.test"+withToken, echo)
	chat := `{"messages":["T=` + l.placeholder + `"]}`
	for range 2 {
		r := l.do("POST", "https://llm.example.test", strings.NewReader(chat))
		if !strings.HasSuffix(r.body, chat) {
			t.Errorf("%+v", r)
		}
	}
	alert := snapshot(l, &l.records)[0].Alert
	if len(snapshot(l, &l.trips)) > 0 || alert == nil || alert.Level != "warning" {
		t.Errorf("trips %v, alert %+v", l.trips, alert)
	}
	if r := l.do("GET", "https://llm.example.test", nil, "X-Note: PH"); r.status != 403 {
		t.Errorf("a header is no chat: %+v", r)
	}
}
