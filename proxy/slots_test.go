package proxy

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoginLateInABodyAbortsTheRequest(t *testing.T) {
	padding := strings.Repeat("a", 2*maxHead)
	for kind, body := range map[string]string{
		"application/x-www-form-urlencoded": "text=" + padding + "&access_token=theirs",
		"application/json":                  `{"text":"` + padding + `","api_key":"theirs"}`,
		"multipart/form-data; boundary=B": "--B\r\nContent-Disposition: form-data; name=file\r\n\r\n" + padding +
			"\r\n--B\r\nContent-Disposition: form-data; name=api_key\r\n\r\ntheirs\r\n--B--",
	} {
		whole := make(chan bool, 2)
		l := newLab(t, "allow web api.example.test"+withToken, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			whole <- err == nil
		})
		got := l.do("POST", apiURL, strings.NewReader(body), "Content-Type: "+kind)
		if got.status != http.StatusForbidden || got.header.Get(ruleHeader) != byCredential || <-whole {
			t.Errorf("%s: got %+v, or the server got the whole body", kind, got)
		}
		honest := strings.NewReplacer("access_token", "title", "api_key", "title").Replace(body)
		if got := l.do("POST", apiURL, strings.NewReader(honest), "Content-Type: "+kind); got.status != http.StatusOK || !<-whole {
			t.Errorf("%s: got %+v", kind, got)
		}
	}
}

func TestATokenInTheURLIsRenewedAfterA401(t *testing.T) {
	const renewed = "NEW-token-0123456789abc"
	for slot, target := range map[string]string{"query=appid": "/a?appid=%s", "path=/bot{}/": "/bot%s/a"} {
		rules := "allow web api.example.test" + strings.Replace(withToken, "env=T", "env=T "+slot, 1)
		l := newLab(t, rules, func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.RequestURI, renewed) {
				w.WriteHeader(http.StatusUnauthorized)
			}
			io.WriteString(w, r.RequestURI)
		})
		l.write("token", renewed)
		sent := fmt.Sprintf(target, l.placeholder)
		got := l.do("GET", apiURL+sent, nil)
		if got.status != http.StatusOK || got.body != sent {
			t.Errorf("%s: got %+v", slot, got)
		}
		l.wantSeen("GET api.example.test"+fmt.Sprintf(target, realToken), "GET api.example.test"+fmt.Sprintf(target, renewed))
	}
}

func TestASecretCannotBeJoinedFromRanges(t *testing.T) {
	padding := strings.Repeat("0123456789 ", 20)
	stored := padding + realToken + " " + padding
	l := newLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "log.txt", time.Time{}, strings.NewReader(stored))
	})
	want, size := padding+l.placeholder[:len(realToken)]+" "+padding, len(stored)
	check := func(spec string, first, last int) {
		got := l.do("GET", apiURL, nil, "Range: bytes="+spec)
		covers := fmt.Sprintf("bytes %d-%d/%d", first, last, size)
		if got.err != nil || got.status != http.StatusPartialContent || got.body != want[first:last+1] ||
			got.header.Get("Content-Range") != covers {
			t.Errorf("%s: got %+v, want %q", spec, got, want[first:last+1])
		}
	}
	for first := len(padding) - 3; first < len(padding)+len(realToken); first += 2 {
		check(fmt.Sprintf("%d-%d", first, first+1), first, first+1)
		check(fmt.Sprintf("%d-", first), first, size-1)
		check(fmt.Sprintf("-%d", size-first), first, size-1)
	}
	check("0-0", 0, 0)
	check("5-99999", 5, size-1)
	check("-99999", 0, size-1)
	for _, spec := range []string{fmt.Sprintf("%d-", size), "-0", "99999-"} {
		got := l.do("GET", apiURL, nil, "Range: bytes="+spec)
		if got.status != http.StatusRequestedRangeNotSatisfiable || got.header.Get("Content-Range") != fmt.Sprintf("bytes */%d", size) {
			t.Errorf("%s: got %+v", spec, got)
		}
	}
	got := l.do("GET", apiURL, nil, "Range: bytes=+221 - 225")
	if got.status != http.StatusOK || strings.Contains(got.body, realToken) {
		t.Errorf("a range that only some servers read: got %+v", got)
	}
}

func TestASecretCannotBeJoinedFromAzuresRanges(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		if spec := r.Header.Get("X-Ms-Range"); spec != "" && r.URL.Path == "/azure" {
			r.Header.Set("Range", spec)
		}
		http.ServeContent(w, r, "log.txt", time.Time{}, strings.NewReader(realToken))
	})
	spec, want := fmt.Sprintf("bytes=%d-", len(realToken)-8), l.placeholder[len(realToken)-8:len(realToken)]
	for _, headers := range [][]string{{"x-ms-range: " + spec}, {"x-ms-range: " + spec, "Range: bytes=0-"}} {
		got := l.do("GET", apiURL+"/azure", nil, headers...)
		if got.status != http.StatusPartialContent || got.body != want {
			t.Errorf("%q: got %+v, want %q", headers, got, want)
		}
	}
	for _, other := range []string{"bytes=0-", "bytes=x"} {
		if got := l.do("GET", apiURL, nil, "x-ms-range: "+other, "Range: "+spec); got.body != l.placeholder {
			t.Errorf("%s, at a server that reads only Range: got %+v", other, got)
		}
	}
}

func TestARangeThatIsNoDownloadsArrivesAsItIs(t *testing.T) {
	l := newLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lenient" {
			r.Header.Set("Range", "bytes=0-3")
			http.ServeContent(w, r, "log.txt", time.Time{}, strings.NewReader(realToken))
			return
		}
		w.Header().Set("Content-Range", "0-9/100")
		w.WriteHeader(http.StatusPartialContent)
		io.WriteString(w, r.Header.Get("Range"))
	})
	// PostgREST's rows, Heroku's pages, and a write to a file at Azure.
	for _, request := range []string{"GET 0-9", "POST items=0-9", "GET id ..; max=10", "PUT bytes=512-1023"} {
		method, value, _ := strings.Cut(request, " ")
		got := l.do(method, apiURL, nil, "Range: "+value)
		if got.status != http.StatusPartialContent || got.body != value {
			t.Errorf("%s: got %+v", request, got)
		}
		if got := l.do(method, apiURL+"/lenient", nil, "Range: "+value); got.status != http.StatusBadGateway {
			t.Errorf("%s, taken for a download: got %+v", request, got)
		}
	}
}

func TestAPauseInAnEventOrAFileLetsNoneOfASecretOut(t *testing.T) {
	start, end := "data: "+realToken[:10], realToken[10:]+"\n\n"
	for name, value := range map[string]string{"Content-Type": "text/event-stream", "Content-Length": fmt.Sprint(2 * maxHead)} {
		synctest.Test(t, func(t *testing.T) {
			l := startLab(t, "allow web api.example.test"+withToken, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set(name, value)
				io.WriteString(w, start)
				w.(http.Flusher).Flush()
				time.Sleep(3 * flushAfterWithCredential)
				io.WriteString(w, end+strings.Repeat(" ", 2*maxHead-len(start+end)))
			}, net.Pipe)
			if got := l.do("GET", apiURL, nil); strings.TrimSpace(got.body) != "data: "+l.placeholder {
				t.Errorf("%s: got %.80q, %v", name, got.body, got.err)
			}
		})
	}
}

func TestAContentEncodingHidesNoLogin(t *testing.T) {
	const form = "a=1&access_token=theirs"
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	io.WriteString(w, form)
	w.Close()
	l := newLab(t, "allow web api.example.test"+withToken, nil)
	for coding, body := range map[string]string{"gzip": packed.String(), "deflate": form, "br": form, "unheard-of": form} {
		l.wantRefused(l.do("POST", apiURL, strings.NewReader(body), "Content-Encoding: "+coding), byCredential, "access_token parameter")
	}
}
