package oauth

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A redirect is where the authorization server sends the browser with its answer (RFC 8252, section 7.3).
type redirect struct {
	url, state string
	server     *http.Server
	answers    chan url.Values
}

// loopbackRedirect returns verbot's usual redirect. Port 0 stands for any free one.
func loopbackRedirect(port uint16) *url.URL {
	return &url.URL{Scheme: "http", Host: fmt.Sprintf("127.0.0.1:%d", port), Path: "/callback"}
}

func withPort(u *url.URL, port string) *url.URL {
	changed := *u
	changed.Host = net.JoinHostPort(u.Hostname(), port)
	return &changed
}

// listenForRedirect takes a loopback URL, and picks a free port if that names none.
func listenForRedirect(at *url.URL) (*redirect, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(at.Hostname(), at.Port()))
	if err != nil {
		return nil, fmt.Errorf("%w; free that port, or name another with --port", err)
	}
	at = withPort(at, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	r := &redirect{url: at.String(), state: rand.Text(), answers: make(chan url.Values, 1)}
	r.server = &http.Server{Handler: r, ReadHeaderTimeout: 10 * time.Second}
	go r.server.Serve(l) //nolint:errcheck // it ends with close, and the address can be pasted without it
	return r, nil
}

// close lets the browser have its page first.
func (r *redirect) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if r.server.Shutdown(ctx) != nil {
		r.server.Close()
	}
}

func (r *redirect) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !r.offer(req.URL.Query()) {
		http.Error(w, "This is not the login that verbot is waiting for.", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "verbot has the server's answer. Close this page, and see the terminal.")
}

// offer takes an answer if it belongs to this login. Any page can call a loopback port, so others change nothing.
func (r *redirect) offer(answer url.Values) bool {
	if subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(r.state)) != 1 || !answer.Has("code") && !answer.Has("error") {
		return false
	}
	select {
	case r.answers <- answer:
	default: // the first one counts
	}
	return true
}

// readPasted offers each line of in, until one is the answer.
func (r *redirect) readPasted(in io.Reader, wrong func()) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		line := strings.Trim(lines.Text(), " \t\r\"'<>")
		if u, err := url.Parse(line); err == nil && r.offer(u.Query()) {
			return
		} else if line != "" {
			wrong()
		}
	}
}

// code waits for the answer, and returns its authorization code.
func (r *redirect) code(ctx context.Context, from *authority) (string, error) {
	var answer url.Values
	select {
	case answer = <-r.answers:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	switch iss := answer.Get("iss"); {
	case answer.Has("iss") && iss != from.Issuer: // RFC 9207: the code would go to a server that it is not from
		return "", fmt.Errorf("the answer comes from %q, not from %q", iss, from.Issuer)
	case answer.Has("error"):
		return "", fmt.Errorf("the server refused: %s", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	case iss == "" && from.AuthorizationResponseIssParameterSupported:
		return "", errors.New("the answer does not name its issuer, as the server's metadata says it would")
	}
	return answer.Get("code"), nil
}
