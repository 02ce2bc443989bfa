package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

var decompressors = map[string]func(*bufio.Reader) (io.ReadCloser, error){
	"gzip":   gunzip,
	"x-gzip": gunzip,
	"br":     func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
	"deflate": func(r *bufio.Reader) (io.ReadCloser, error) {
		// The standard says zlib, and some servers leave its header out.
		h, _ := r.Peek(2)
		if len(h) == 2 && h[0]&0x0f == 8 && (int(h[0])<<8|int(h[1]))%31 == 0 {
			return zlib.NewReader(r)
		}
		return flate.NewReader(r), nil
	},
	"zstd": func(r *bufio.Reader) (io.ReadCloser, error) {
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(zstdWindow(r))))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	},
}

func gunzip(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

const maxCodings = 3

// noCodings are what servers put in Content-Encoding that compresses nothing.
var noCodings = []string{"", "identity", "none", "binary", "utf-8", "utf8", "aws-chunked"}

// listItems returns those of a header that is a list, in lower case.
func listItems(lines []string) []string {
	var all []string
	for _, line := range lines {
		for item := range strings.SplitSeq(strings.ToLower(line), ",") {
			all = append(all, strings.TrimSpace(item))
		}
	}
	return all
}

func codingsOf(h http.Header) []string {
	codings := slices.DeleteFunc(listItems(h["Content-Encoding"]), func(c string) bool { return slices.Contains(noCodings, c) })
	if len(codings) == 0 {
		return nil
	}
	return codings
}

// A readerStack is a reader, and what has to be closed after it.
type readerStack struct {
	io.Reader
	closers []io.Closer
}

func (s *readerStack) Close() error {
	for _, c := range s.closers {
		c.Close()
	}
	return nil
}

// decompress undoes codings, which are in the order in which they were applied.
func decompress(r io.Reader, codings []string) (*readerStack, error) {
	s := &readerStack{Reader: r}
	for _, coding := range slices.Backward(codings) {
		if decompressors[coding] == nil || len(codings) > maxCodings {
			s.Close()
			return nil, errUnreadable
		}
		next, err := decompressors[coding](bufio.NewReader(s.Reader))
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("%w: %w", errUnreadable, err)
		}
		s.Reader, s.closers = next, append(s.closers, next)
	}
	return s, nil
}

// A lazyDecompressor starts to decompress at the first read, so that a response's header need not wait for its body.
type lazyDecompressor struct {
	decompress func(io.Reader, []string) (*readerStack, error)
	src        io.Reader
	codings    []string
	owner      *readerStack
}

func (u *lazyDecompressor) Read(p []byte) (int, error) {
	if u.codings != nil {
		plain, err := u.decompress(u.src, u.codings)
		if errors.Is(err, io.EOF) {
			return 0, io.EOF // an empty body
		}
		if err != nil {
			return 0, err
		}
		u.src, u.codings = plain, nil
		u.owner.closers = append(u.owner.closers, plain)
	}
	return u.src.Read(p)
}

// decompressBody has a response's body read with its Content-Encoding undone.
func decompressBody(resp *http.Response, decompress func(io.Reader, []string) (*readerStack, error)) {
	body := &readerStack{closers: []io.Closer{resp.Body}}
	body.Reader = &lazyDecompressor{decompress: decompress, src: resp.Body, codings: codingsOf(resp.Header), owner: body}
	resp.Body = body
}
