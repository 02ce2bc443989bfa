//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verbot/internal/testutil/testdeps"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	mib = 1 << 20
	// The kernel ends a capped verbot that takes more memory or seconds of CPU than this.
	memoryCap, cpuCap = 2560 * mib, 60
)

// A capped is verbot proxy under those caps, with one origin behind every name.
type capped struct {
	*testing.T
	proxy *url.URL
	seen  atomic.Int32
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startCapped(t *testing.T, rules string, origin http.HandlerFunc) *capped {
	c, dir := &capped{T: t}, t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.seen.Add(1)
		if origin != nil {
			origin(w, r)
		}
	}))
	t.Cleanup(server.Close)
	for _, name := range []string{"api", "mcp", "git", "k8s", "s3", "npm"} {
		rules += fmt.Sprintf("\nroute %s.example.test %s", name, server.Listener.Addr())
	}
	must(0, os.WriteFile(dir+"/p.rules", []byte(rules+"\n"), 0o600))
	cmd, log := exec.Command("verbot", "proxy", "--policy", "p.rules", "--listen", "127.0.0.1:0", "--env-file",
		"env"), must(os.Create(dir+"/log"))
	cmd.Dir, cmd.Stderr, cmd.Env = dir, log, append(os.Environ(), "HOME="+dir, "VERBOT_HOME="+dir+"/verbot", "TOKEN="+realToken,
		"GOMAXPROCS=4")
	must(0, cmd.Start())
	t.Cleanup(func() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		cmd.Process.Kill()
		cmd.Wait()
		log.Close()
		peak := regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status)
		if peak == nil {
			t.Fatalf("verbot has ended:\n%.300s", must(os.ReadFile(log.Name())))
		}
		t.Logf("peak memory %s, CPU %v", peak[1], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	})
	for resource, most := range map[int]uint64{unix.RLIMIT_DATA: memoryCap, unix.RLIMIT_CPU: cpuCap} {
		must(0, unix.Prlimit(cmd.Process.Pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil))
	}
	for deadline := time.Now().Add(time.Minute); c.proxy == nil; time.Sleep(10 * time.Millisecond) {
		env, _ := os.ReadFile(dir + "/env")
		if found := regexp.MustCompile(`HTTPS_PROXY='?(http://[^'\s]+)`).FindSubmatch(env); found != nil {
			c.proxy = must(url.Parse(string(found[1])))
		} else if time.Now().After(deadline) {
			t.Fatalf("verbot did not start:\n%s", must(os.ReadFile(log.Name())))
		}
	}
	return c
}

func (c *capped) dial() net.Conn {
	conn := must(net.Dial("tcp", c.proxy.Host))
	c.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(3 * time.Minute))
	return conn
}

// send writes "METHOD NAME/PATH" with some headers and a body, on a connection of its own.
func (c *capped) send(request, body string, headers ...string) net.Conn {
	method, target, _ := strings.Cut(request, " ")
	name, path, _ := strings.Cut(target, "/")
	if body != "" && !strings.Contains(strings.Join(headers, ""), "chunked") {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	headers = append(headers, "Proxy-Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(c.proxy.User.String())))
	conn := c.dial()
	go fmt.Fprintf(conn, "%s http://%s.example.test/%s HTTP/1.1\r\nHost: %[2]s.example.test\r\n%[4]s\r\n\r\n%s",
		method, name, path, strings.Join(headers, "\r\n"), body)
	return conn
}

// wantAnswer reads an answer, of whose body it takes the first MiB, and hangs up.
func (c *capped) wantAnswer(conn net.Conn, status int, says string) {
	c.Helper()
	defer conn.Close()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		c.Errorf("want %d %q, got %v", status, says, err)
		return
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, mib))
	conn.Close()
	if resp.StatusCode != status || !strings.Contains(string(body), says) {
		c.Errorf("want %d %q, got %d %.400q (%v)", status, says, resp.StatusCode, body, err)
	}
}

// wantRefused sends a request some times at once, and checks that the origin has seen nothing.
func (c *capped) wantRefused(times int, says, request, body string, headers ...string) {
	c.Helper()
	var all sync.WaitGroup
	for range times {
		conn := c.send(request, body, headers...)
		all.Go(func() { c.wantAnswer(conn, http.StatusForbidden, says) })
	}
	all.Wait()
	if c.seen.Load() > 0 {
		c.Errorf("the origin saw %s", request)
	}
}

const (
	mcpRule = "allow mcp mcp.example.test read-only"
	ping    = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	asJSON  = "Content-Type: application/json"
)

func TestLimitOnHeaders(t *testing.T) {
	c := startCapped(t, "allow web api.example.test", nil)
	c.wantRefused(20, "the limit is 256 KiB", "GET api/", "", "X: "+strings.Repeat("a", 257<<10))
	c.wantRefused(20, "the limit is 256 KiB", "GET api/"+strings.Repeat("a", 900<<10), "")
	c.wantAnswer(c.send("GET api/", "", "X: "+strings.Repeat("a", 8*mib)), http.StatusRequestHeaderFieldsTooLarge, "")
	c.wantAnswer(c.send("GET api/", "", "X: "+strings.Repeat("a", 255<<10)), http.StatusOK, "")
}

func TestLimitOnABody(t *testing.T) {
	c, full := startCapped(t, mcpRule, func(_ http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
	}), ping+strings.Repeat(" ", 32*mib-len(ping))
	c.wantRefused(1, "limit of 32 MiB", "POST mcp/mcp", full+" ", asJSON)
	c.wantRefused(1, "limit of 32 MiB", "POST mcp/mcp", fmt.Sprintf("%x\r\n%s \r\n0\r\n\r\n", len(full)+1, full), asJSON,
		"Transfer-Encoding: chunked")
	c.wantAnswer(c.send("POST mcp/mcp", full, asJSON), http.StatusOK, "")
}

func TestLimitOnAllBodies(t *testing.T) {
	c := startCapped(t, mcpRule, nil)
	var holder net.Conn
	for range 512 / 32 { // each is told to go on once it has its share
		holder = c.send("POST mcp/mcp", "", asJSON, fmt.Sprint("Content-Length: ", 32*mib), "Expect: 100-continue")
		if line, err := bufio.NewReader(holder).ReadString('\n'); !strings.Contains(line, "100") {
			t.Fatal(line, err)
		}
	}
	waiting := c.send("POST mcp/mcp", ping+strings.Repeat(" ", 64<<10), asJSON) // a small one does not wait
	time.Sleep(300 * time.Millisecond)
	if c.seen.Load() > 0 {
		t.Error("a body was read past the limit")
	}
	holder.Close()
	c.wantAnswer(waiting, http.StatusOK, "")
}

func TestLimitOnNesting(t *testing.T) {
	c := startCapped(t, mcpRule+"\nallow k8s k8s.example.test block-destructive\nallow forge api.example.test read-only\n"+
		"allow aws s3.example.test block-destructive", nil)
	const says, scale = "limit of 1000 levels", "PATCH k8s/apis/apps/v1/namespaces/a/deployments/b"
	nest := func(open, shut string, n int) string { return strings.Repeat(open, n) + strings.Repeat(shut, n) }
	for _, n := range []int{1001, 1_000_000} {
		c.wantRefused(1, says, "POST mcp/mcp", nest("[", "]", n), asJSON)
		c.wantRefused(1, says, scale, nest("[", "]", n), "Content-Type: application/merge-patch+json")
		c.wantRefused(1, "limit o", scale, nest("[", "]", n), "Content-Type: application/apply-patch+yaml")
		c.wantRefused(1, says, "POST api/graphql", `{"query":"`+nest("{a", "}", n)+`"}`, asJSON)
		// Keys that cannot be read stand for every key.
		c.wantRefused(1, "DeleteObjects us-east-1/bucket (destructive)", "POST s3/bucket?delete", nest("<a>", "</a>", n),
			"Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/us-east-1/s3/aws4_request")
	}
	aliases := "a0: &a0 [x, x]\n"
	for i := range 60 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	c.wantRefused(1, "limit on nesting or aliases", scale, aliases, "Content-Type: application/apply-patch+yaml")
	c.wantRefused(1, "limit of 1000 operations", "POST api/graphql", "["+strings.Repeat("{},", 4*mib)+"{}]", asJSON)
	c.wantRefused(1, "DeleteObject", "POST s3/bucket?delete", "<Key>"+strings.Repeat("k<!---->", 2*mib)+"</Key>",
		"Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/us-east-1/s3/aws4_request")
}

func TestLimitOnFlows(t *testing.T) {
	var files unix.Rlimit
	must(0, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if files.Max < 9000 {
		t.Skip("a process may not have 9,000 open files here")
	}
	c := startCapped(t, "allow web api.example.test", nil)
	idle := make([]net.Conn, 8192+100) // some may be counted after the request is
	for i := range idle {
		idle[i] = c.dial()
	}
	time.Sleep(300 * time.Millisecond)
	c.wantRefused(1, "8192 open connections", "GET api/", "")
	for _, conn := range idle {
		conn.Close()
	}
	for deadline := time.Now().Add(time.Minute); c.seen.Load() == 0; time.Sleep(50 * time.Millisecond) {
		c.send("GET api/", "")
		if time.Now().After(deadline) {
			t.Fatal("closed flows still count")
		}
	}
}

// pack compresses data, with the largest window that verbot takes.
func pack(coding, data string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	case "br":
		w = brotli.NewWriterOptions(&out, brotli.WriterOptions{Quality: 2, LGWin: 24})
	default:
		w = must(zstd.NewWriter(&out, zstd.WithWindowSize(32*mib)))
	}
	must(io.WriteString(w, data))
	must(0, w.Close())
	return out.String()
}

var codings = []string{"gzip", "deflate", "br", "zstd"}

func TestLimitOnBombsInRequests(t *testing.T) {
	testdeps.Slow(t)
	blanks := strings.Repeat(" ", 40*mib)
	for _, coding := range codings {
		t.Run(coding, func(t *testing.T) {
			c := startCapped(t, mcpRule, nil)
			c.wantRefused(64, "limit of 32 MiB", "POST mcp/mcp", pack(coding, blanks), asJSON, "Content-Encoding: "+coding)
		})
	}
}

func TestLimitOnBombsInAnswers(t *testing.T) {
	testdeps.Slow(t)
	const withSecret = "\ncredential api token hosts=api.example.test from=env:TOKEN env=TOKEN"
	blanks := strings.Repeat(" ", 40*mib)
	serve := func(coding, body string, announced bool) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Encoding", coding)
			if announced {
				w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			}
			w.(http.Flusher).Flush()
			io.WriteString(w, body)
		}
	}
	for _, coding := range codings {
		t.Run(coding, func(t *testing.T) { // to guests that are slow to read
			c := startCapped(t, "allow web api.example.test"+withSecret, serve(coding, pack(coding, blanks), false))
			var all sync.WaitGroup
			for range 160 {
				conn := c.send("GET api/", "")
				conn.(*net.TCPConn).SetReadBuffer(128 << 10)
				all.Go(func() {
					for c.seen.Load() < 160 && t.Context().Err() == nil {
						time.Sleep(10 * time.Millisecond)
					}
					c.wantAnswer(conn, http.StatusOK, blanks[:mib])
				})
			}
			all.Wait()
		})
	}
	t.Run("three deep", func(t *testing.T) { // 40 TiB in some KiB
		bomb := pack("gzip", strings.Repeat(pack("gzip", strings.Repeat(pack("gzip", blanks), 1024)), 1024))
		c := startCapped(t, "allow web api.example.test"+withSecret, serve("gzip, gzip, gzip", bomb, true))
		c.wantAnswer(c.send("GET api/", ""), http.StatusOK, blanks[:mib])
	})
	t.Run("read whole", func(t *testing.T) {
		c := startCapped(t, "allow packages npm.example.test read-only\nset package-age 3d",
			serve("gzip", strings.Repeat(pack("gzip", blanks), 25), true))
		var all sync.WaitGroup
		for range 24 {
			conn := c.send("GET npm/left-pad", "")
			all.Go(func() { c.wantAnswer(conn, http.StatusForbidden, "limit of 128 MiB") })
		}
		all.Wait()
	})
}

func TestLimitOnGitBombs(t *testing.T) {
	c := startCapped(t, "allow git git.example.test block-destructive", nil)
	object := func(kind byte, base []byte, data string) string {
		head := binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(len(data)&15)}, uint64(len(data)>>4))
		return string(append(head, base...)) + pack("deflate", data)
	}
	command := strings.Repeat("1", 40) + " " + strings.Repeat("2", 40) + " refs/heads/main"
	start := fmt.Sprintf("%04x%s0000PACK\x00\x00\x00\x02\x00\x00\x10\x00", len(command)+4, command)
	const request, commit, delta = "POST git/acme/app.git/git-receive-pack", 1, 6

	c.wantRefused(32, "limit of 128 MiB", request, start+strings.Repeat(object(commit, nil, strings.Repeat("a", 15*mib)), 12))

	// Each delta copies the 64 KiB of the first commit so many times.
	for _, copies := range []int{240, 1 << 16} {
		base := object(commit, nil, strings.Repeat("a", 64<<10))
		body := base
		for range 12 {
			sizes, at := binary.AppendUvarint(binary.AppendUvarint(nil, 64<<10), uint64(copies)<<16), len(body)
			distance := []byte{byte(at & 127)}
			for at >>= 7; at > 0; at >>= 7 {
				at--
				distance = append([]byte{0x80 | byte(at&127)}, distance...)
			}
			body += object(delta, distance, string(sizes)+strings.Repeat("\x80", copies))
		}
		c.wantRefused(32, "limit of 128 MiB", request, start+body)
	}

	blanks := pack("gzip", strings.Repeat(" ", 32*mib))
	c.wantRefused(4, "decompresses to more than the limit", request, pack("gzip", start)+strings.Repeat(blanks, 30),
		"Content-Encoding: gzip")
}
