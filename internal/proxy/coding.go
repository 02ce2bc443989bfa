package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

var decoders = map[string]func(*bufio.Reader) (io.ReadCloser, error){
	"gzip":   gunzip,
	"x-gzip": gunzip,
	"br":     func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
	"deflate": func(r *bufio.Reader) (io.ReadCloser, error) {
		// The standard says zlib, and some servers leave its header out.
		if h, _ := r.Peek(2); len(h) == 2 && h[0]&0x0f == 8 && (int(h[0])<<8|int(h[1]))%31 == 0 {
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

const (
	maxCodings       = 3
	maxRatio         = 1032 // the best that deflate can do
	maxSpool   int64 = 4 << 30
)

// noCodings are what servers put in Content-Encoding that compresses nothing.
var noCodings = []string{"", "identity", "none", "binary", "utf-8", "utf8", "aws-chunked"}

func tokens(lines []string) []string {
	var all []string
	for _, line := range lines {
		for item := range strings.SplitSeq(strings.ToLower(line), ",") {
			all = append(all, strings.TrimSpace(item))
		}
	}
	return all
}

func codingsOf(h http.Header) []string {
	codings := slices.DeleteFunc(tokens(h["Content-Encoding"]), func(c string) bool { return slices.Contains(noCodings, c) })
	if len(codings) == 0 {
		return nil
	}
	return codings
}

// askForReadable keeps a request from inviting an answer that could not be scrubbed.
func askForReadable(h http.Header) {
	offers := tokens(h["Accept-Encoding"])
	readable := slices.DeleteFunc(slices.Clone(offers), func(offer string) bool {
		name, _, _ := strings.Cut(offer, ";")
		name = strings.TrimSpace(name)
		// A range of a compressed stream cannot be unpacked.
		return name != "identity" && (decoders[name] == nil || h["Range"] != nil)
	})
	if len(readable) < len(offers) {
		h.Set("Accept-Encoding", cmp.Or(strings.Join(readable, ", "), "identity"))
	}
	if h["Grpc-Accept-Encoding"] != nil {
		h.Set("Grpc-Accept-Encoding", "identity")
	}
	delete(h, "Sec-Websocket-Extensions")
}

var errUnreadable = errors.New("the response is compressed in a way that cannot be checked for secrets")

// A stack is a reader, and what has to be closed after it.
type stack struct {
	io.Reader
	closers []io.Closer
}

func (s *stack) Close() error {
	for _, c := range s.closers {
		c.Close()
	}
	return nil
}

func decode(r io.Reader, codings []string) (*stack, error) {
	s := &stack{Reader: r}
	for _, coding := range slices.Backward(codings) {
		if decoders[coding] == nil || len(codings) > maxCodings {
			s.Close()
			return nil, errUnreadable
		}
		next, err := decoders[coding](bufio.NewReader(s.Reader))
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("%w: %w", errUnreadable, err)
		}
		s.Reader, s.closers = next, append(s.closers, next)
	}
	return s, nil
}

// makeReadable gives a response a body that the scrubber can see into. A compressed one stays as it is
// if it can be shown to hold no secret, since a client may be after those very bytes; else it is unpacked.
func (x *exchange) makeReadable(resp *http.Response) (io.Closer, error) {
	opened := &stack{Reader: resp.Body}
	resp.Body = opened
	if coding := resp.Header.Get("Grpc-Encoding"); isGRPC(resp.Header) && coding != "" && coding != "identity" {
		opened.Reader = &grpcUnpacker{x: x, src: opened.Reader, coding: coding}
		setLength(resp, -1)
	}
	codings := codingsOf(resp.Header)
	// Only a host that is sent a secret is suspected for what cannot be read.
	suspect := x.plan != nil && !x.plan.IsStored(resp)
	switch unknown := slices.ContainsFunc(codings, func(c string) bool { return decoders[c] == nil }); {
	case unknown && suspect:
		return nil, errUnreadable
	case unknown || codings == nil:
		return opened, nil
	}
	invited := strings.Contains(strings.ToLower(x.in.Header.Get("Accept-Encoding")), codings[0])
	kind := resp.Header.Get("Content-Type")
	isFile := resp.ContentLength >= 0 || strings.HasPrefix(kind, "application/") && !strings.Contains(kind, "json") && !strings.Contains(kind, "event")
	if isFile && !invited || 0 <= resp.ContentLength && resp.ContentLength <= maxHead || resp.StatusCode == http.StatusPartialContent {
		copied, err := spool(opened, resp.ContentLength)
		if err != nil {
			return nil, errors.Join(err, opened.Close())
		}
		found, err := x.holdsSecret(io.NewSectionReader(copied, 0, copied.Size()), codings)
		if opened.Reader = copied; !found && (err == nil || !suspect) {
			return opened, nil
		} else if !found {
			return nil, errors.Join(errUnreadable, opened.Close())
		}
	}
	opened.Reader = &lazyDecoder{unpack: x.unpack, src: opened.Reader, codings: codings, owner: opened}
	for _, name := range []string{"Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
		delete(resp.Header, name)
	}
	setLength(resp, -1)
	return opened, nil
}

// A lazyDecoder starts to unpack at the first read, so that a response's header need not wait for its body.
type lazyDecoder struct {
	unpack  func(io.Reader, []string) (*stack, error)
	src     io.Reader
	codings []string
	owner   *stack
}

func (d *lazyDecoder) Read(p []byte) (int, error) {
	if d.codings != nil {
		plain, err := d.unpack(d.src, d.codings)
		if errors.Is(err, io.EOF) {
			return 0, io.EOF // an empty body
		} else if err != nil {
			return 0, err
		}
		d.src, d.codings, d.owner.closers = plain, nil, append(d.owner.closers, plain)
	}
	return d.src.Read(p)
}

// spool copies a body to memory, or to a nameless file that closes with it.
func spool(body *stack, length int64) (*io.SectionReader, error) {
	if 0 <= length && length <= maxHead {
		data, err := io.ReadAll(body)
		return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
	}
	f, err := os.CreateTemp("", "verbot-")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSpool, err)
	}
	body.closers = append(body.closers, f)
	if err := os.Remove(f.Name()); err != nil {
		return nil, err
	}
	n, err := io.Copy(f, io.LimitReader(body, maxSpool+1))
	if _, onDisk := errors.AsType[*os.PathError](err); onDisk {
		err = fmt.Errorf("%w: %w", errSpool, err)
	} else if n > maxSpool {
		err = fmt.Errorf("%w: it is over the limit of %d GiB", errUnreadable, maxSpool>>30)
	}
	return io.NewSectionReader(f, 0, n), err
}

// holdsSecret also says yes for a bomb, which is then unpacked no faster than the guest reads it.
func (x *exchange) holdsSecret(packed *io.SectionReader, codings []string) (bool, error) {
	plain, err := x.unpack(packed, codings)
	if errors.Is(err, io.EOF) {
		return false, nil // an empty body
	} else if err != nil {
		return false, err
	}
	defer plain.Close()
	probe, bounded := x.scrubber(), &io.LimitedReader{R: plain, N: maxBody + maxRatio*packed.Size()}
	err = eachPiece(bounded, func(piece []byte, _ bool) error {
		probe.Feed(piece, false)
		return x.ctx.Err()
	})
	probe.Feed(nil, true)
	return probe.Replaced() != nil || bounded.N == 0, err
}
