package proxy

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

const (
	pieceSize = 32 << 10
	// How long a stream may be quiet before the word that it ended in is let out: from any host, and from
	// one that is sent a secret, and so could be in the middle of it.
	flushAfter, flushAfterWithCredential = 100 * time.Millisecond, time.Second
	// A body up to this size comes in a packet or two, so waiting for all of it delays nothing.
	smallBody = 16 << 10
)

var pieces = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// eachPiece calls use with each read of r. The last piece may be empty.
func eachPiece(r io.Reader, use func(piece []byte, last bool) error) error {
	buf := pieces.Get().(*[pieceSize]byte)
	defer pieces.Put(buf)
	for {
		n, readErr := r.Read(buf[:])
		last := readErr == io.EOF
		if n > 0 || last {
			if err := use(buf[:n], last); err != nil || last {
				return err
			}
		}
		if readErr != nil {
			return readErr
		}
	}
}

// A responseRelay scrubs a response, and passes it to the guest as it comes.
type responseRelay struct {
	*scope
	w        http.ResponseWriter
	req      *guestRequest
	tripwire *tripwire
	body     *requestBody
	auth     *authorizer
	recorder *recorder
}

// forward sends the response, with the names of its headers in the server's letter case.
func (r *responseRelay) forward(resp *http.Response, names headerCase) error {
	scrubber := r.auth.newScrubber()
	if scrubber != nil {
		defer r.recorder.addScrubbed(scrubber)
		scrubber.Header(resp.Header)
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return r.upgrade(resp, names, scrubber)
	}
	if scrubber != nil && r.req.hasResponseBody(resp) {
		if !mayEndInAPrompt(resp) {
			scrubber.NeverFlush()
		}
		opened, err := r.makeReadable(resp)
		if err != nil {
			return err
		}
		defer opened.Close()
		if err := fixContentLength(resp, scrubber); err != nil {
			return err
		}
	}
	r.writeHeader(resp, names)
	if err := r.writeBody(resp, scrubber); err != nil {
		return err
	}
	if scrubber != nil {
		scrubber.Header(resp.Trailer)
	}
	for name, values := range resp.Trailer {
		r.w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

func (r *responseRelay) writeBody(resp *http.Response, scrubber *swap.Scrubber) error {
	control := http.NewResponseController(r.w)
	if resp.ContentLength < 0 {
		_ = control.Flush() // a guest that has gone is noticed at the next write
	}
	var frames *framing
	if isGRPC(resp.Header) {
		frames = grpcFraming()
	}
	return r.copyScrubbed(resp.Body, scrubber, frames, func(piece []byte, last bool) error {
		if len(piece) == 0 {
			return nil // a 204 or a 304 takes not even that
		}
		r.recorder.keepResponseStart(piece)
		n, err := r.w.Write(piece)
		r.recorder.record.BytesIn += int64(n)
		if err != nil || last {
			return err // the end goes out once the request is in the trace
		}
		return control.Flush()
	})
}

// mayEndInAPrompt reports whether a client may be waiting for the word that a body has paused in. A file, a JSON value
// and an event are of no use until they have ended.
func mayEndInAPrompt(resp *http.Response) bool {
	kind := protocols.MediaType(resp.Header)
	return resp.ContentLength < 0 && kind != "text/event-stream" && !strings.HasSuffix(kind, "json")
}

// fixContentLength decides how a body whose length has been announced gets by with replacements in it.
func fixContentLength(resp *http.Response, scrubber *swap.Scrubber) error {
	possibly, likely := scrubber.MayResize()
	switch {
	case isGRPC(resp.Header) || resp.StatusCode == http.StatusPartialContent:
		scrubber.KeepLength()
	case resp.ContentLength < 0:
	case likely && resp.ContentLength <= maxHead, possibly && resp.ContentLength <= smallBody:
		body := make([]byte, resp.ContentLength)
		if _, err := io.ReadFull(resp.Body, body); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, resp.Body); err != nil { // to reach the trailer
			return err
		}
		body = bytes.Clone(scrubber.Feed(body, true))
		scrubber.KeepLength()
		resp.Body = io.NopCloser(bytes.NewReader(body))
		setLength(resp, int64(len(body)))
	case likely:
		setLength(resp, -1)
	default:
		scrubber.KeepLength()
	}
	return nil
}

func setLength(resp *http.Response, length int64) {
	resp.ContentLength = length
	resp.Header.Del("Content-Length")
	if length >= 0 {
		resp.Header.Set("Content-Length", strconv.FormatInt(length, 10))
	}
}

func (r *responseRelay) writeHeader(resp *http.Response, names headerCase) {
	removeHopByHop(resp.Header)
	if len(resp.Trailer) > 0 && r.req.raw.ProtoMajor == 1 {
		setLength(resp, -1) // only a chunked body can carry a trailer
	}
	h := r.w.Header()
	h["Content-Type"], h["Date"] = nil, nil // or net/http would add its own
	maps.Copy(h, resp.Header)
	delete(h, ruleHeader) // only verbot speaks for verbot
	if r.req.raw.ProtoMajor == 1 && !r.body.ended.Load() {
		h.Set("Connection", "close") // the rest of the body may never be read, and must not be taken for a request
	}
	names.restore(h)
	r.recorder.setResponded(resp.StatusCode)
	r.w.WriteHeader(resp.StatusCode)
}

// copyScrubbed copies a stream through the scrubber, which may be nil, as may frames.
func (r *responseRelay) copyScrubbed(
	src io.Reader, scrubber *swap.Scrubber, frames *framing, write func(piece []byte, last bool) error,
) error {
	if scrubber == nil {
		return eachPiece(src, write)
	}
	timeout := flushAfter
	if r.policy.Credentials.HasCredentialFor(r.req.To) {
		timeout = flushAfterWithCredential
	}
	var (
		mu       sync.Mutex
		timer    *time.Timer
		over     bool
		writeErr error
	)
	flush := func() {
		mu.Lock()
		defer mu.Unlock()
		if !over {
			writeErr = errors.Join(writeErr, runRecovering(func() error { return write(scrubber.Flush(), false) }))
		}
	}
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	return eachPiece(src, func(piece []byte, last bool) error {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
		}
		if writeErr != nil {
			return writeErr
		}
		whole := frames != nil && frames.endsMessage(piece) || last
		err := write(scrubber.Feed(piece, whole), last)
		switch {
		case !scrubber.Holding():
		case timer == nil:
			timer = time.AfterFunc(timeout, flush)
		default:
			timer.Reset(timeout)
		}
		return err
	})
}
