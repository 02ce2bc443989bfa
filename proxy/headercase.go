package proxy

import (
	"bytes"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"sync"
	"sync/atomic"
)

// HTTP ignores the letter case of header names, but some old servers and clients do not. net/http turns each
// name into its canonical form, so the names as they were sent are taken from a copy of the bytes that it reads.

// maxCapture bounds that copy. Names further into a header keep their canonical form.
const maxCapture = 32 << 10

// A headerCase maps canonical header names to the way in which they were sent, where that differs.
type headerCase map[string]string

// framingHeaders are those that net/http acts on, and finds only under their canonical names.
var framingHeaders = []string{"Connection", "Content-Length", "Expect", "Host", "Trailer", "Transfer-Encoding", "Upgrade"}

// restore renames the fields of a header that is about to be written.
func (c headerCase) restore(h http.Header) {
	for canonical, sent := range c {
		if values := h[canonical]; values != nil {
			h[sent], h[canonical] = values, nil // nil keeps net/http from adding a value of its own
		}
	}
}

// asValues returns a header whose values are the names as they were sent, for a search that minds letter case.
func (c headerCase) asValues() http.Header {
	if c == nil {
		return nil
	}
	return http.Header{"": slices.Collect(maps.Values(c))}
}

// A headerCapture is a copy of the bytes that an HTTP/1 header is being read from.
type headerCapture struct {
	mu    sync.Mutex
	bytes []byte
}

// add does nothing on a nil capture.
func (c *headerCapture) add(p []byte) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes = append(c.bytes, p[:min(len(p), maxCapture-len(c.bytes))]...)
}

// take returns the case of the header whose first line ends in startLine, and drops all up to that header's end.
func (c *headerCapture) take(startLine string) (names headerCase) {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, rest, _ := bytes.Cut(c.bytes, []byte(startLine))
	_, rest, _ = bytes.Cut(rest, []byte("\n"))
	for len(rest) > 0 {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		if len(line) <= len("\r") {
			break
		}
		name, _, _ := bytes.Cut(line, []byte(":"))
		sent := string(name)
		canonical := textproto.CanonicalMIMEHeaderKey(sent)
		if canonical == sent || slices.Contains(framingHeaders, canonical) {
			continue
		}
		if names == nil {
			names = headerCase{}
		}
		names[canonical] = sent
	}
	c.bytes = bytes.Clone(rest) // the start of a pipelined request
	return names
}

// requestCase returns the case of a request's header. The caller calls done when the request has been served.
func (f *flow) requestCase(r *http.Request) (names headerCase, done func()) {
	if r.ProtoMajor != 1 {
		f.capture.Store(nil)
		return nil, func() {}
	}
	names = f.capture.Load().take(" " + r.RequestURI + " " + r.Proto)
	if r.ContentLength == 0 && r.Header["Upgrade"] == nil {
		return names, func() {} // what comes next is another header
	}
	f.capture.Store(nil)
	return names, func() { f.capture.Store(new(headerCapture)) }
}

// An http1Conn is a connection to a server, whose responses' headers can be captured.
type http1Conn struct {
	net.Conn
	capture atomic.Pointer[headerCapture]
}

func (c *http1Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.capture.Load().add(p[:n])
	return n, err
}

func (c *http1Conn) CloseWrite() error { return closeWrite(c.Conn) }

// A responseCapture finds the case of one response's header.
type responseCapture struct {
	headerCapture
	conn *http1Conn
}

func (c *responseCapture) start(conn net.Conn) {
	c.conn, _ = conn.(*http1Conn)
	if c.conn != nil {
		c.conn.capture.Store(&c.headerCapture)
	}
}

func (c *responseCapture) finish(resp *http.Response) headerCase {
	if c.conn == nil {
		return nil
	}
	c.conn.capture.CompareAndSwap(&c.headerCapture, nil) // another request may have the connection already
	return c.take(resp.Proto + " " + resp.Status)
}
