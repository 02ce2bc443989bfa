package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verbot/protocols"
	"verbot/swap"
)

const (
	// maxHead is how much of a body is read before any of the request is forwarded.
	maxHead = 1 << 20
	// A body of unknown length may be one side of a two-way stream, which waits for a response. It starts to
	// stream when it has been quiet for headTimeout, or has trickled for a few times that.
	headTimeout      = time.Second
	shortHeadTimeout = 100 * time.Millisecond
)

// A requestBody is a head that has been read, and a rest that streams past the checks.
type requestBody struct {
	*scope
	req    *guestRequest
	w      http.ResponseWriter // for read deadlines
	checks bodyChecks

	head     []byte
	complete bool // all of it is at hand: as the head, or spooled
	spooled  *io.SectionReader
	opened   readerStack
	reserved atomic.Int64 // bytes of the proxy's memory quota
	sent     atomic.Int64
	ended    atomic.Bool // the guest's body has been read to its end

	mu      sync.Mutex
	ready   []byte          // checked, and not yet read by the transport
	pending chan readResult // a read of the head that has outlasted its timeout
}

type readResult struct {
	piece []byte
	err   error
}

// open readies the body of a request that has just arrived.
func (b *requestBody) open() {
	b.complete = b.req.raw.ContentLength == 0
	b.ended.Store(b.complete)
	if isGRPC(b.req.raw.Header) {
		b.checks.frames = grpcFraming()
	}
	if !b.complete {
		// Else an HTTP/1 response could not start while the body is still coming. HTTP/2 always can.
		_ = http.NewResponseController(b.w).EnableFullDuplex()
	}
}

var errBadBody = refuse(byAmbiguity, "the request's body is malformed or was cut short")

// readHead reads the start of the body, and checks it.
func (b *requestBody) readHead() error { return b.read(maxHead, b.readUntilQuiet) }

// readHeadOfRefused is for a request that will be refused, whose body is only worth a look for the tripwire.
// A client that waits for 100 Continue is not sent that. net/http hides Expect in HTTP/2, where it goes with large bodies.
func (b *requestBody) readHeadOfRefused() error {
	if b.req.Header["Expect"] != nil || b.req.raw.ProtoMajor != 1 && b.req.raw.ContentLength > maxHead {
		return nil
	}
	control := http.NewResponseController(b.w)
	_ = control.SetReadDeadline(time.Now().Add(headTimeout)) // both versions of HTTP have deadlines
	err := b.readHead()
	if errors.Is(err, errBadBody) {
		return nil
	}
	return cmp.Or(err, control.SetReadDeadline(time.Time{}))
}

// readWhole reads a body that a decoder needs.
func (b *requestBody) readWhole() error {
	tooLarge := refuse(byLimit, fmt.Sprintf("the request's body has to be read, and is larger than the limit of %d MiB", maxBody>>20))
	if b.req.raw.ContentLength > maxBody {
		return tooLarge
	}
	err := b.read(maxBody, func() (err error) {
		b.head, err = io.ReadAll(io.LimitReader(b.req.raw.Body, maxBody+1))
		b.complete = len(b.head) <= maxBody
		return err
	})
	if err == nil && (!b.complete || len(b.req.Body) > maxBody) {
		return tooLarge
	}
	return err
}

// read takes up to limit bytes for the head, with readUnknownLength if the body's length is not known.
func (b *requestBody) read(limit int64, readUnknownLength func() error) (err error) {
	length, size := b.req.raw.ContentLength, limit
	if length > 0 {
		size = min(length, size)
	}
	memory := size
	codings := codingsOf(b.req.Header)
	if codings != nil {
		memory += limit // for the decompressed copy, and in one step: two could each wait for the other's
	}
	taken, err := b.proxy.bodyMemory.reserve(b.ctx, memory)
	if err != nil {
		return err
	}
	b.reserved.Store(taken)
	arrived := b.proxy.bodyMemory.interruptIfSlow(http.NewResponseController(b.w))
	if length > 0 {
		b.head = make([]byte, size)
		_, err = io.ReadFull(b.req.raw.Body, b.head)
		b.complete = size == length
		if err == nil && b.complete && b.req.raw.Trailer != nil {
			_, err = io.Copy(io.Discard, b.req.raw.Body) // to reach the trailer
		}
	} else {
		err = readUnknownLength()
	}
	if slow := arrived(); slow != nil {
		return slow
	}
	if err != nil {
		return errBadBody
	}
	defer b.releaseSpare(taken, codings != nil)
	b.req.Body, b.req.Partial = b.head, !b.complete
	b.ended.Store(b.complete)
	b.ready, err = b.checks.checkPlaceholders(b.head, b.complete)
	if err != nil {
		return err
	}
	return b.checks.checkCompressed(b.head, b.complete, int(limit))
}

// releaseSpare gives back what the head, and its decompressed copy if there is one, have left of the memory that was reserved.
func (b *requestBody) releaseSpare(taken int64, decompressed bool) {
	spare := taken - int64(len(b.head))
	if decompressed {
		spare -= int64(cap(b.req.Body))
	}
	if spare > 0 {
		b.reserved.Add(-spare)
		b.proxy.bodyMemory.Release(spare)
	}
}

// readUntilQuiet reads the head of a body of unknown length, until that is full, over or quiet.
func (b *requestBody) readUntilQuiet() error {
	timeout := headTimeout
	switch kind := strings.ToLower(b.req.Header.Get("Content-Type")); {
	case strings.Contains(kind, "form"):
		timeout = time.Hour // never a two-way stream, and it may override the method
	case b.checks.frames != nil || !b.checks.tripwire.isArmed():
		timeout = shortHeadTimeout
	}
	frames := grpcFraming()
	buf, deadline := make([]byte, pieceSize), time.Now().Add(5*timeout)
	for len(b.head) <= maxHead {
		result := make(chan readResult, 1)
		go func() {
			n, err := recoveringBody{b.req.raw.Body}.Read(buf)
			result <- readResult{buf[:n], err}
		}()
		select {
		case <-time.After(min(timeout, time.Until(deadline))):
			b.pending = result
			return nil
		case r := <-result:
			b.head = append(b.head, r.piece...)
			if errors.Is(r.err, io.EOF) {
				b.complete = true
				return nil
			}
			if r.err != nil || b.checks.frames != nil && frames.endsMessage(r.piece) {
				return r.err
			}
		}
	}
	return nil
}

// replace puts a body that is not compressed in place of one that has been read whole.
func (b *requestBody) replace(body []byte) {
	b.head = body
	if !b.req.Message {
		b.req.raw.ContentLength = int64(len(body))
		delete(b.req.Header, "Content-Encoding")
	}
}

// attach makes this the body of an outbound request.
func (b *requestBody) attach(out *http.Request) {
	out.ContentLength, out.Trailer = b.req.raw.ContentLength, b.req.raw.Trailer
	switch {
	case b.spooled != nil:
		b.sent.Store(b.spooled.Size())
		out.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(b.spooled, 0, b.spooled.Size())), nil
		}
		out.Body, _ = out.GetBody()
	case !b.complete:
		out.Body = recoveringBody{b}
		b.checks.watchForOverride(b.head)
	case len(b.head) == 0 && len(out.Trailer) == 0:
		out.ContentLength, out.Body = 0, http.NoBody
	default:
		b.sent.Store(int64(len(b.head)))
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b.head)), nil }
		out.Body, _ = out.GetBody()
	}
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.ready) == 0 {
		b.release()
		if b.ended.Load() {
			return 0, io.EOF
		}
		if err := b.ctx.Err(); err != nil {
			return 0, err
		}
		var r readResult
		if b.pending != nil {
			r, b.pending = <-b.pending, nil
		} else {
			n, err := b.req.raw.Body.Read(p)
			r = readResult{p[:n], err}
		}
		last := errors.Is(r.err, io.EOF)
		if r.err != nil && !last {
			return 0, fmt.Errorf("reading the request's body: %w", r.err)
		}
		b.ready, r.err = b.checks.checkPiece(r.piece, last)
		if r.err != nil {
			return 0, r.err
		}
		b.ended.Store(last)
	}
	if err := b.proxy.waitIfPaused(b.ctx); err != nil {
		return 0, err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	b.sent.Add(int64(n))
	return n, nil
}

// encoded returns the head as it is sent, or nil if that is the request's Body.
func (b *requestBody) encoded() *swap.EncodedBody {
	if codingsOf(b.req.Header) == nil {
		return nil
	}
	return &swap.EncodedBody{Start: b.head, Whole: b.complete}
}

// Close leaves the guest's body to the server that it belongs to.
func (b *requestBody) Close() error { return nil }

// discard reads the rest of a body that will not be sent, up to the limit on one that is stored.
func (b *requestBody) discard() {
	if b.ended.Load() {
		return
	}
	if b.pending != nil {
		<-b.pending
	}
	_, err := io.CopyN(io.Discard, b.req.raw.Body, maxSpool)
	b.ended.Store(errors.Is(err, io.EOF))
}

func (b *requestBody) close() {
	b.release()
	b.opened.Close()
}

// release gives back the head's share of memory.
func (b *requestBody) release() {
	if size := b.reserved.Swap(0); size > 0 {
		b.proxy.bodyMemory.Release(size)
	}
}

// bodyNeed returns how much of a request's body its decoders need.
func (p *Policy) bodyNeed(r *protocols.Request) (need protocols.BodyNeed) {
	if p.screens(r) {
		return protocols.WholeBody
	}
	for _, c := range p.Claims(r) {
		need = max(need, c.Body)
	}
	return need
}
