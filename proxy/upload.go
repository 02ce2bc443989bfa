package proxy

import (
	"bytes"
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
	// A body of unknown length may be one side of a conversation, which waits for an answer. It starts to
	// stream when it has been quiet for headPatience, or has trickled for a few times that.
	headPatience  = time.Second
	shortPatience = 100 * time.Millisecond
)

// An upload is a request's body: a head that has been read, and a rest that streams past the tripwire.
type upload struct {
	x        *exchange
	head     []byte
	complete bool // all of it is at hand: as the head, or spooled
	spooled  *io.SectionReader
	opened   stack
	reserved atomic.Int64
	sent     atomic.Int64
	ended    atomic.Bool // the guest's body has been read to its end

	mu      sync.Mutex
	ready   []byte    // checked, and not yet read by the transport
	pending chan read // a read of the head that outlasted its patience
	frames  *framing
	warned  bool
	// recent is the end of the body so far. It is nil unless another method would be judged differently.
	recent []byte
}

type read struct {
	piece []byte
	err   error
}

func (u *upload) init(x *exchange) {
	u.x, u.complete = x, x.in.ContentLength == 0
	u.ended.Store(u.complete)
	if isGRPC(x.in.Header) {
		u.frames = grpcFraming()
	}
	if !u.complete {
		// Else an HTTP/1 response could not start while the body is still coming. HTTP/2 always can.
		_ = http.NewResponseController(x.w).EnableFullDuplex()
	}
}

var errBadBody = refuse(byAmbiguity, "the request's body is malformed or was cut short")

// readHead reads the start of the body, and checks it.
func (u *upload) readHead() error { return u.read(maxHead, u.readPatiently) }

// readWhole reads a body that a decoder needs.
func (u *upload) readWhole() error {
	tooLarge := refuse(byLimit, fmt.Sprintf("the request's body has to be read, and is larger than the limit of %d MiB", maxBody>>20))
	if u.x.in.ContentLength > maxBody {
		return tooLarge
	}
	err := u.read(maxBody, func() (err error) {
		u.head, err = io.ReadAll(io.LimitReader(u.x.in.Body, maxBody+1))
		u.complete = len(u.head) <= maxBody
		return err
	})
	if err == nil && (!u.complete || len(u.x.req.Body) > maxBody) {
		return tooLarge
	}
	return err
}

// read takes up to limit bytes for the head, by unannounced if the body's length is not known.
func (u *upload) read(limit int64, unannounced func() error) (err error) {
	length, size := u.x.in.ContentLength, limit
	if length > 0 {
		size = min(length, size)
	}
	room, codings := size, codingsOf(u.x.in.Header)
	if codings != nil {
		room += limit // for the unpacked copy, and in one step: two could each wait for the other's
	}
	taken, err := u.x.proxy.buffered.take(u.x.ctx, room)
	if err != nil {
		return err
	}
	u.reserved.Store(taken)
	arrived := u.x.proxy.hurry(http.NewResponseController(u.x.w))
	if length > 0 {
		u.head = make([]byte, size)
		_, err = io.ReadFull(u.x.in.Body, u.head)
		u.complete = size == length
		if err == nil && u.complete && u.x.in.Trailer != nil {
			_, err = io.Copy(io.Discard, u.x.in.Body) // to reach the trailer
		}
	} else {
		err = unannounced()
	}
	if slow := arrived(); slow != nil {
		return slow
	} else if err != nil {
		return errBadBody
	}
	defer u.releaseSpare(taken, codings != nil)
	u.x.req.Body, u.x.req.Partial = u.head, !u.complete
	u.ended.Store(u.complete)
	u.ready, err = u.check(u.head, u.complete)
	if err != nil {
		return err
	}
	return u.checkCompressed(int(limit))
}

// releaseSpare gives back what the head, and its unpacked copy if there is one, have left of the room that was taken.
func (u *upload) releaseSpare(taken int64, unpacked bool) {
	spare := taken - int64(len(u.head))
	if unpacked {
		spare -= int64(cap(u.x.req.Body))
	}
	if spare > 0 {
		u.reserved.Add(-spare)
		u.x.proxy.buffered.Release(spare)
	}
}

// readPatiently reads the head of a body of unknown length, until that is full, over or quiet.
func (u *upload) readPatiently() error {
	patience := headPatience
	switch kind := strings.ToLower(u.x.in.Header.Get("Content-Type")); {
	case strings.Contains(kind, "form"):
		patience = time.Hour // never a conversation, and it may override the method
	case u.frames != nil || u.x.tripwire == nil:
		patience = shortPatience
	}
	frames := grpcFraming()
	buf, deadline := make([]byte, pieceSize), time.Now().Add(5*patience)
	for len(u.head) <= maxHead {
		result := make(chan read, 1)
		go func() {
			n, err := guardedBody{u.x.in.Body}.Read(buf)
			result <- read{buf[:n], err}
		}()
		select {
		case <-time.After(min(patience, time.Until(deadline))):
			u.pending = result
			return nil
		case r := <-result:
			u.head = append(u.head, r.piece...)
			if errors.Is(r.err, io.EOF) {
				u.complete = true
				return nil
			}
			if r.err != nil || u.frames != nil && frames.endsMessage(r.piece) {
				return r.err
			}
		}
	}
	return nil
}

// check passes a piece by the tripwire, and returns what may be forwarded.
func (u *upload) check(piece []byte, last bool) ([]byte, error) {
	wire := u.x.tripwire
	if wire == nil {
		return piece, nil
	}
	if last {
		if trip := wire.CheckHeader(u.x.in.Trailer); trip != nil {
			return nil, u.x.tripped(trip)
		}
	}
	return u.x.checkBody(wire, piece, u.frames != nil && u.frames.endsMessage(piece) || last, &u.warned)
}

// checkCompressed shows the tripwire and the later steps what the head holds, as far as it can be unpacked.
func (u *upload) checkCompressed(limit int) error {
	codings := codingsOf(u.x.in.Header)
	if codings == nil {
		return nil
	}
	u.x.req.Partial = true
	plain, err := u.x.unpack(bytes.NewReader(u.head), codings)
	if err != nil {
		return u.x.ctx.Err() // else it is no more readable to us than any other cipher that the guest might use
	}
	defer plain.Close()
	var tripped error
	wire := u.x.upstream.Credentials.Tripwire(u.x.req.To)
	u.x.req.Body = nil
	err = eachPiece(io.LimitReader(plain, maxBody+1), func(piece []byte, _ bool) error {
		if body := u.x.req.Body; len(body) <= limit {
			if size := len(body) + len(piece); size > cap(body) { // append's small steps would leave four times as much garbage
				body = append(make([]byte, 0, min(4*size, limit+pieceSize)), body...)
			}
			u.x.req.Body = append(body, piece...)
		}
		if wire != nil {
			_, tripped = u.x.checkBody(wire, piece, false, &u.warned)
		}
		return tripped
	})
	u.x.req.Partial = !u.complete || err != nil || len(u.x.req.Body) > limit
	return tripped
}

// replace puts a body that is not compressed in place of one that has been read whole.
func (u *upload) replace(body []byte) {
	u.head = body
	if !u.x.req.Message {
		u.x.in.ContentLength = int64(len(body))
		delete(u.x.in.Header, "Content-Encoding")
	}
}

// attach makes the upload an outbound request's body.
func (u *upload) attach(out *http.Request) {
	out.ContentLength, out.Trailer = u.x.in.ContentLength, u.x.in.Trailer
	switch {
	case u.spooled != nil:
		u.sent.Store(u.spooled.Size())
		out.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(u.spooled, 0, u.spooled.Size())), nil
		}
		out.Body, _ = out.GetBody()
	case !u.complete:
		out.Body = guardedBody{u}
		u.watchOverride()
	case len(u.head) == 0 && len(out.Trailer) == 0:
		out.ContentLength, out.Body = 0, http.NoBody
	default:
		u.sent.Store(int64(len(u.head)))
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(u.head)), nil }
		out.Body, _ = out.GetBody()
	}
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for len(u.ready) == 0 {
		u.release()
		if u.ended.Load() {
			return 0, io.EOF
		}
		if err := u.x.ctx.Err(); err != nil {
			return 0, err
		}
		var r read
		if u.pending != nil {
			r, u.pending = <-u.pending, nil
		} else {
			n, err := u.x.in.Body.Read(p)
			r = read{p[:n], err}
		}
		last := errors.Is(r.err, io.EOF)
		if r.err != nil && !last {
			return 0, fmt.Errorf("reading the request's body: %w", r.err)
		}
		if err := u.checkOverride(r.piece); err != nil {
			return 0, err
		}
		if err := u.checkLogin(r.piece, last); err != nil {
			return 0, err
		}
		u.ready, r.err = u.check(r.piece, last)
		if r.err != nil {
			return 0, r.err
		}
		u.ended.Store(last)
	}
	if err := u.x.proxy.gate(u.x.ctx); err != nil {
		return 0, err
	}
	n := copy(p, u.ready)
	u.ready = u.ready[n:]
	u.sent.Add(int64(n))
	return n, nil
}

// encoded returns the head as it is sent, or nil if that is the request's Body.
func (u *upload) encoded() *swap.EncodedBody {
	if codingsOf(u.x.in.Header) == nil {
		return nil
	}
	return &swap.EncodedBody{Start: u.head, Whole: u.complete}
}

// checkLogin aborts a request whose body turns out to log in to another account.
func (u *upload) checkLogin(piece []byte, last bool) error {
	if u.x.plan == nil {
		return nil
	}
	if err := u.x.plan.CheckBody(piece, last); err != nil {
		refused := refuse(byCredential, err.Error())
		u.x.stream.cut(refused)
		return refused
	}
	return nil
}

// Close leaves the guest's body to the server that it belongs to.
func (u *upload) Close() error { return nil }

// discard reads the rest of a body that will not be sent, up to the limit on one that is stored.
func (u *upload) discard() {
	if u.ended.Load() {
		return
	}
	if u.pending != nil {
		<-u.pending
	}
	_, err := io.CopyN(io.Discard, u.x.in.Body, maxSpool)
	u.ended.Store(errors.Is(err, io.EOF))
}

func (u *upload) close() {
	u.release()
	u.opened.Close()
}

// release gives back the head's share of memory.
func (u *upload) release() {
	if size := u.reserved.Swap(0); size > 0 {
		u.x.proxy.buffered.Release(size)
	}
}

// need returns how much of a request's body its decoders need.
func (p *Policy) need(r *protocols.Request) (need protocols.BodyNeed) {
	if p.screens(r) {
		return protocols.WholeBody
	}
	for _, c := range p.Claims(r) {
		need = max(need, c.Body)
	}
	return need
}
