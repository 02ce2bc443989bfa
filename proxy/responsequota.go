package proxy

import (
	"bufio"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"verbot/protocols"
)

const (
	// usualWindow is the most that zstd may ask for in HTTP (RFC 9659), and the most that Brotli can is twice that.
	usualWindow = 8 << 20
	// maxLargeResponses is how many responses of more than smallResponse may be in memory at once.
	maxLargeResponses, smallResponse = maxBuffered / maxFiltered, 4 << 20
)

// decompress waits until there is memory for the decompressors' windows: a few bytes can ask for one of 32 MiB.
func (s *scope) decompress(r io.Reader, codings []string) (*readerStack, error) {
	if codings == nil || len(codings) > maxCodings {
		return decompress(r, codings)
	}
	compressed := bufio.NewReader(r)
	var size int64
	for i, coding := range slices.Backward(codings) {
		switch outermost := i == len(codings)-1; {
		case coding == "zstd" && outermost:
			size += zstdWindow(compressed)
		case coding == "br" && outermost:
			size += brotliWindow(compressed)
		case coding == "zstd", coding == "br":
			size += maxBody
		}
	}
	release, err := protocols.Acquire(s.ctx, s.proxy.windowMemory, size)
	if err != nil {
		return nil, err
	}
	plain, err := decompress(compressed, codings)
	if err != nil {
		release()
		return nil, err
	}
	plain.closers = append(plain.closers, closerFunc(release))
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

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}

// readResponse reads up to limit bytes of a response. For a large one it waits for a slot, which it holds
// until release is called or the request ends.
func (s *scope) readResponse(r io.Reader, limit int64) (body []byte, release func(), err error) {
	reader := &slotReader{scope: s, src: io.LimitReader(r, limit), release: func() {}}
	body, err = io.ReadAll(reader)
	return body, reader.release, err
}

// A slotReader takes one of the proxy's slots for large responses as soon as it has read one.
type slotReader struct {
	scope   *scope
	src     io.Reader
	read    int
	release func()
}

func (r *slotReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	r.read += n
	if r.read > smallResponse && r.read-n <= smallResponse {
		release, err := protocols.Acquire(r.scope.ctx, r.scope.proxy.largeResponses, 1)
		if err != nil {
			return n, err
		}
		r.release = release
	}
	return n, err
}
