package sigv4

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"
)

const (
	// A chunk's signature comes before its data, so a whole one is held in memory. Clients send 64 KiB to 1 MiB.
	// Those of more than smallChunk share maxChunkMemory.
	maxChunk       = 16 << 20
	smallChunk     = 256 << 10
	maxChunkMemory = 512 << 20
	maxTrailer     = 16 << 10

	chunkSignature   = ";chunk-signature="
	trailerSignature = "x-amz-trailer-signature:"
)

// ErrChunk says that a body's signed chunks are malformed, or do not match their signatures.
var ErrChunk = errors.New("a signed chunk of the body cannot be signed again")

// Body returns the body with the new signature in its form, or at the start of its chain of chunk signatures. It returns
// nil if the body has neither. No byte of a chunk comes out before it has been checked, and the length stays the same.
// The context has to end with the request, which frees the memory of a body that is not read to its end.
func (s *Signed) Body(ctx context.Context, body io.Reader) io.Reader {
	if upload := s.from.upload; upload != nil {
		return io.MultiReader(bytes.NewReader(s.uploadHead), &fileReader{upload: upload, src: countingReader{Reader: body}})
	}
	if s.from.payload != signedChunks && s.from.payload != signedTrailer {
		return nil
	}
	return &chunkSigner{ctx: ctx, signed: s, src: bufio.NewReader(body), theirs: s.from.Value, ours: s.Value}
}

var chunkMemory = semaphore.NewWeighted(maxChunkMemory)

type chunkSigner struct {
	signed       *Signed
	src          *bufio.Reader
	theirs, ours string // the last signature on each side
	buf, ready   []byte
	err          error

	ctx context.Context
	// reserved is how much of chunkMemory buf holds, and release returns that.
	reserved int64
	release  func()
}

func (c *chunkSigner) Read(p []byte) (int, error) {
	for len(c.ready) == 0 {
		if c.err != nil {
			c.releaseMemory()
			return 0, c.err
		}
		c.err = c.next()
		if c.err == nil || errors.Is(c.err, io.EOF) {
			c.ready = c.buf
		}
	}
	n := copy(p, c.ready)
	c.ready = c.ready[n:]
	return n, nil
}

// next reads a chunk into buf. After the last, which takes the trailer along, it returns io.EOF.
func (c *chunkSigner) next() error {
	line, err := c.src.ReadSlice('\n')
	if err != nil {
		return cutShort(err)
	}
	sizeText, rest, _ := strings.Cut(string(line), chunkSignature)
	size, err := strconv.ParseUint(sizeText, 16, 63)
	switch {
	case err != nil || !strings.HasSuffix(rest, "\r\n"):
		return fmt.Errorf("%w: its header is malformed", ErrChunk)
	case size > maxChunk:
		return fmt.Errorf("%w: it is larger than the limit of %d MiB", ErrChunk, maxChunk>>20)
	}
	if err := c.reserveMemory(int64(size)); err != nil {
		return err
	}
	start, end := len(line), len(line)+int(size)
	c.buf = append(c.buf[:0], line...)
	if size > 0 {
		c.buf = slices.Grow(c.buf, int(size)+2)[:end+2]
		if _, err := io.ReadFull(c.src, c.buf[start:]); err != nil {
			return cutShort(err)
		}
		if string(c.buf[end:]) != "\r\n" {
			return fmt.Errorf("%w: it does not end where its header says", ErrChunk)
		}
	}
	at := len(sizeText) + len(chunkSignature)
	if err := c.signAgain(c.buf[at:start-2], V4+"-PAYLOAD", digest(nil), digest(c.buf[start:end])); err != nil || size > 0 {
		return err
	}
	return c.trailer()
}

// reserveMemory waits until the next chunk may be held. It holds no memory meanwhile, so that no two bodies wait for each other.
func (c *chunkSigner) reserveMemory(size int64) error {
	if smallChunk < size && size <= c.reserved {
		return nil
	}
	c.releaseMemory()
	if size <= smallChunk {
		return nil
	}
	shared := chunkMemory
	if err := shared.Acquire(c.ctx, size); err != nil {
		return err
	}
	stop := context.AfterFunc(c.ctx, func() { shared.Release(size) })
	c.reserved, c.release = size, func() {
		if stop() {
			shared.Release(size)
		}
	}
	return nil
}

// releaseMemory gives up the memory of a large chunk that has been passed on.
func (c *chunkSigner) releaseMemory() {
	if c.reserved > 0 {
		c.release()
		c.buf, c.ready, c.reserved = nil, nil, 0
	}
}

// signAgain checks the next signature of the chain, and writes the new one over it.
func (c *chunkSigner) signAgain(signature []byte, algorithm string, hashes ...string) error {
	c.theirs = c.signed.from.guest.sign(algorithm, append([]string{c.theirs}, hashes...)...)
	if !equal(string(signature), c.theirs) {
		return fmt.Errorf("%w: it does not match its signature", ErrChunk)
	}
	c.ours = c.signed.host.sign(algorithm, append([]string{c.ours}, hashes...)...)
	copy(signature, c.ours)
	return nil
}

// trailer appends the rest of the body to buf. Clients differ in how they end its lines.
func (c *chunkSigner) trailer() error {
	rest, err := io.ReadAll(io.LimitReader(c.src, maxTrailer+1))
	if err != nil {
		return err
	}
	fields, signature, signed := bytes.Cut(rest, []byte(trailerSignature))
	switch {
	case len(rest) > maxTrailer, signed != (c.signed.from.payload == signedTrailer), !signed && len(bytes.TrimSpace(rest)) > 0:
		return fmt.Errorf("%w: what follows the last chunk is malformed", ErrChunk)
	case signed:
		var canonical []byte
		for line := range bytes.Lines(fields) {
			line = bytes.TrimSpace(line)
			if len(line) > 0 {
				canonical = append(append(canonical, line...), '\n')
			}
		}
		if err := c.signAgain(bytes.TrimSpace(signature), V4+"-TRAILER", digest(canonical)); err != nil {
			return err
		}
	}
	c.buf = append(c.buf, rest...)
	return io.EOF
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, bufio.ErrBufferFull) {
		return fmt.Errorf("%w: the body stops before its last chunk", ErrChunk)
	}
	return err
}
