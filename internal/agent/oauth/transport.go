package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"verbot/internal/host/text"
)

const (
	requestTimeout = 45 * time.Second
	maxRedirects   = 5
	maxMetadata    = 1 << 20
)

// A checkedTransport sends requests to addresses that a server has named, and so checks each address first.
type checkedTransport struct {
	transport http.RoundTripper
	// allowLoopback permits this machine's own services, which a remote server must not be able to name.
	allowLoopback bool
}

// check returns an error for an address that verbot must neither request nor open in a browser.
func (w checkedTransport) check(address string) error {
	u, err := url.Parse(address)
	shown := text.Truncate(address, 200)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || u.Fragment != "":
		return fmt.Errorf("%q is not a plain web address", shown)
	case IsLoopback(u.Hostname()) && !w.allowLoopback:
		return fmt.Errorf("%q is on this machine, and the server is not", shown)
	case u.Scheme == "http" && !IsLoopback(u.Hostname()):
		return fmt.Errorf("%q is not https, which a login needs", shown)
	}
	return nil
}

// IsLoopback reports whether a host's name or address stands for this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}

func (w checkedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := w.check(r.URL.String()); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	return w.transport.RoundTrip(r)
}

func (w checkedTransport) client() *http.Client {
	return &http.Client{Transport: w, Timeout: requestTimeout, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) > maxRedirects { // secrets travel in POSTs alone
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// firstDocument returns the JSON document at the first address that has one, or nil if none has. A server error is returned, and
// does not count as "no document".
func firstDocument[T any](ctx context.Context, w checkedTransport, addresses []string, isValid func(*T) bool) (*T, error) {
	var failures error
	for _, address := range addresses {
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, err
		}
		r.Header.Set("Accept", "application/json")
		resp, err := w.client().Do(r)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxMetadata+1))
		resp.Body.Close()
		var document T
		switch {
		case resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests:
			failures = errors.Join(failures, fmt.Errorf("%s answered with status %d; try again later", address, resp.StatusCode))
		case resp.StatusCode != http.StatusOK:
		case err != nil:
			return nil, fmt.Errorf("reading %s: %w", address, err)
		case len(body) > maxMetadata:
			return nil, fmt.Errorf("%s is longer than the limit of 1 MiB", address)
		case json.Unmarshal(body, &document) == nil && isValid(&document): // some servers answer every path with a page
			return &document, nil
		}
	}
	return nil, failures
}

// A sanitizedError escapes its text, which may come from a server, so that it cannot steer a terminal.
type sanitizedError struct{ error }

func (e sanitizedError) Error() string { return text.Printable(text.Truncate(e.error.Error(), 1000)) }
func (e sanitizedError) Unwrap() error { return e.error }

func sanitizeError(err error) error {
	if err == nil {
		return nil
	}
	return sanitizedError{err}
}
