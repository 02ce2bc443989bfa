package proxy

import (
	"bufio"
	"context"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
)

const (
	// usualWindow is the most that zstd may ask for in HTTP (RFC 9659), and the most that Brotli can is twice that.
	usualWindow = 8 << 20
	// maxLarge is how many answers of more than smallAnswer may be in memory at once.
	maxLarge, smallAnswer = maxBuffered / maxFiltered, 4 << 20
)

// A loan is a share of a budget. It goes back when it is closed, or its context ends.
type loan func()

func (l loan) Close() error {
	l()
	return nil
}

func borrow(ctx context.Context, budget *semaphore.Weighted, n int64) (loan, error) {
	if n == 0 { // which would otherwise queue behind those who wait
		return func() {}, nil
	} else if err := budget.Acquire(ctx, n); err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { budget.Release(n) })
	return func() {
		if stop() {
			budget.Release(n)
		}
	}, nil
}

// unpack is decompress, once there is room for the decompressors' windows: a few bytes can ask for one of 32 MiB.
func (x *exchange) unpack(r io.Reader, codings []string) (*stack, error) {
	if codings == nil || len(codings) > maxCodings {
		return decompress(r, codings)
	}
	packed, size := bufio.NewReader(r), int64(0)
	for i, coding := range slices.Backward(codings) {
		switch outermost := i == len(codings)-1; {
		case coding == "zstd" && outermost:
			size += zstdWindow(packed)
		case coding == "br" && outermost:
			size += brotliWindow(packed)
		case coding == "zstd", coding == "br":
			size += maxBody
		}
	}
	room, err := borrow(x.ctx, x.proxy.windows, size)
	if err != nil {
		return nil, err
	}
	plain, err := decompress(packed, codings)
	if err != nil {
		room()
		return nil, err
	}
	plain.closers = append(plain.closers, room)
	return plain, nil
}

// zstdWindow returns the window that a stream gets, by its first frame.
func zstdWindow(r *bufio.Reader) int64 {
	_, _ = r.Peek(len("magic!")) // the shortest header; a failure shows at the next read
	start, _ := r.Peek(r.Buffered())
	var h zstd.Header
	if h.Decode(start) != nil {
		return maxBody
	}
	if h.SingleSegment {
		h.WindowSize = h.FrameContentSize
	}
	return int64(min(max(h.WindowSize, usualWindow), maxBody))
}

// brotliWindow returns the window that a stream declares, or 128 KiB if that is more (RFC 7932, section 9.1).
func brotliWindow(r *bufio.Reader) int64 {
	if start, err := r.Peek(1); err == nil && start[0]&1 == 1 {
		return 1 << (17 + start[0]>>1&7)
	}
	return 1 << 17
}

// readAnswer reads up to limit bytes of an answer. For a large one it waits its turn, which lasts until the loan is closed.
func (x *exchange) readAnswer(r io.Reader, limit int64) ([]byte, loan, error) {
	turn := &turnReader{x: x, src: io.LimitReader(r, limit), loan: func() {}}
	body, err := io.ReadAll(turn)
	return body, turn.loan, err
}

type turnReader struct {
	x    *exchange
	src  io.Reader
	read int
	loan loan
}

func (t *turnReader) Read(p []byte) (int, error) {
	n, err := t.src.Read(p)
	t.read += n
	if t.read > smallAnswer && t.read-n <= smallAnswer {
		turn, err := borrow(t.x.ctx, t.x.proxy.large, 1)
		if err != nil {
			return n, err
		}
		t.loan = turn
	}
	return n, err
}
