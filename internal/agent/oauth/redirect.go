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

// A redirectListener is where the authorization server sends the browser with its response (RFC 8252, section 7.3).
type redirectListener struct {
	url, state string
	server     *http.Server
	responses  chan url.Values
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
func listenForRedirect(at *url.URL) (*redirectListener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(at.Hostname(), at.Port()))
	if err != nil {
		return nil, fmt.Errorf("%w; free that port, or name another with --port", err)
	}
	at = withPort(at, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	r := &redirectListener{url: at.String(), state: rand.Text(), responses: make(chan url.Values, 1)}
	r.server = &http.Server{Handler: r, ReadHeaderTimeout: 10 * time.Second}
	go r.server.Serve(l) //nolint:errcheck // it ends with close, and the address can be pasted without it
	return r, nil
}

// close lets the browser have its page first.
func (r *redirectListener) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if r.server.Shutdown(ctx) != nil {
		r.server.Close()
	}
}

func (r *redirectListener) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !r.accept(req.URL.Query()) {
		http.Error(w, "This is not the login that verbot is waiting for.", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "verbot has the server's answer. Close this page, and see the terminal.")
}

// accept takes a response if its state is this login's. Any web page can call a loopback port, so other requests are ignored.
func (r *redirectListener) accept(response url.Values) bool {
	if subtle.ConstantTimeCompare([]byte(response.Get("state")), []byte(r.state)) != 1 || !response.Has("code") && !response.Has("error") {
		return false
	}
	select {
	case r.responses <- response:
	default: // the first one counts
	}
	return true
}

// readPasted reads addresses from in, one a line, until one is accepted. It calls wrong for each other line.
func (r *redirectListener) readPasted(in io.Reader, wrong func()) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		line := strings.Trim(lines.Text(), " \t\r\"'<>")
		u, err := url.Parse(line)
		if err == nil && r.accept(u.Query()) {
			return
		} else if line != "" {
			wrong()
		}
	}
}

// code waits for the response, and returns its authorization code.
func (r *redirectListener) code(ctx context.Context, from *authServer) (string, error) {
	var response url.Values
	select {
	case response = <-r.responses:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	iss := response.Get("iss")
	switch {
	case response.Has("iss") && iss != from.Issuer: // RFC 9207: the code would go to a server that it is not from
		return "", fmt.Errorf("the answer comes from %q, not from %q", iss, from.Issuer)
	case response.Has("error"):
		return "", fmt.Errorf("the server refused: %s", strings.TrimSpace(response.Get("error")+" "+response.Get("error_description")))
	case iss == "" && from.AuthorizationResponseIssParameterSupported:
		return "", errors.New("the answer does not name its issuer, as the server's metadata says it would")
	}
	return response.Get("code"), nil
}
