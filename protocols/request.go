package protocols

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The reasons for which a request cannot be classified, whatever its protocol. Each is suitable as an action's Note.
var (
	ErrPath    = errors.New("servers differ in how they read its path")
	ErrQuery   = errors.New("servers differ in how they read its query")
	ErrMethod  = errors.New("servers differ in which method they take it to have")
	ErrUpgrade = errors.New("it asks to switch protocols")
	ErrPartial = errors.New("only the start of its body is at hand")

	errCompressed = errors.New("its body is compressed, which the server may not expect")
	errCharset    = errors.New("its Content-Type is malformed, or names a charset other than UTF-8")
)

// A Request is an HTTP request as the guest sent it. It never holds a real secret.
type Request struct {
	To     Endpoint
	Method string
	// Host is the Host header. It, Path and Query are byte for byte as on the wire, the last without the "?".
	Host, Path, Query string
	Header            http.Header
	// Body is as much of the body's start as has been read, with its Content-Encoding undone.
	Body []byte
	// Partial says that Body is not all of it.
	Partial bool
	// Message says that Body is one message of the WebSocket that this request has opened.
	Message bool
}

// Upgrade returns the protocols that the request asks to switch to, in lower case, or "".
func (r *Request) Upgrade() string {
	return strings.ToLower(strings.Join(r.UpgradeOffers(), ","))
}

// UpgradeOffers returns the protocols in the Upgrade header, without those that would only carry the same requests
// in another way: HTTP/2 and TLS (RFC 2817). Those are never passed on, and clients carry on without them.
func (r *Request) UpgradeOffers() (offers []string) {
	if !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return nil
	}
	for offer := range strings.SplitSeq(strings.Join(r.Header["Upgrade"], ","), ",") {
		offer = strings.TrimSpace(offer)
		name, _, _ := strings.Cut(strings.ToLower(offer), "/")
		if !slices.Contains([]string{"", "h2c", "h2", "http", "tls"}, name) {
			offers = append(offers, offer)
		}
	}
	return offers
}

// IsGetOrHead reports whether the method is one of those two.
func (r *Request) IsGetOrHead() bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// CheckMethod returns an error if the request's head names a second method, or asks to switch protocols.
func (r *Request) CheckMethod() error {
	if r.Overridden() {
		return ErrMethod
	}
	if r.Upgrade() != "" {
		return ErrUpgrade
	}
	return nil
}

// Params returns the query's parameters. With ErrQuery, they are those that could be read.
func (r *Request) Params() (url.Values, error) {
	params, err := url.ParseQuery(r.Query)
	if err != nil {
		return params, ErrQuery
	}
	return params, nil
}

// CheckBody returns an error unless Body is the whole body, byte for byte as the server gets it.
// A server that ignores Content-Encoding would find something else in a compressed one.
func (r *Request) CheckBody() error {
	if r.Partial {
		return ErrPartial
	}
	if r.Header["Content-Encoding"] != nil {
		return errCompressed
	}
	return nil
}

// TextTypes returns the media type of each Content-Type header, or an error if one of them could have
// the body read in another charset than UTF-8.
func (r *Request) TextTypes() (kinds []string, err error) {
	for _, value := range r.Header["Content-Type"] {
		if value == "" {
			continue
		}
		value = strings.ToLower(value)
		kind, params, err := mime.ParseMediaType(value)
		// Some servers search the header for the word, and so find it inside another parameter.
		mentions := strings.Count(value, "charset")
		isUTF8 := mentions == 0 || mentions == 1 && (params["charset"] == "utf-8" || params["charset"] == "utf8")
		if err != nil || !isUTF8 {
			return nil, errCharset
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

// MediaType returns the type in the first Content-Type header, in lower case and without its parameters.
func MediaType(h http.Header) string {
	kind, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// HeaderName returns a header's name in lower case, with hyphens for underscores, which CGI cannot tell apart.
func HeaderName(given string) string { return strings.ToLower(strings.ReplaceAll(given, "_", "-")) }

// SplitTarget returns the path and the query of a request target or a URL, byte for byte.
func SplitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	_, rest, absolute := strings.Cut(path, "://")
	if absolute && !strings.HasPrefix(path, "/") {
		_, path, _ = strings.Cut(rest, "/")
		path = "/" + path
	}
	return path, query
}

// A ReadCloser replaces what a body reads, and still closes the original.
type ReadCloser struct {
	io.Reader
	io.Closer
}
