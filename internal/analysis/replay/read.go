package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"verbot/internal/trace"
	"verbot/protocols"
)

const sniffed = 256 << 10 // bytes, in which a recording has to show its kind

// Read yields the items of a trace with its rotated files, a HAR file or a Kubernetes audit log, gzipped or
// not; "-" is standard input. Reading carries on after an error of which IsNote holds. Any other is the last thing yielded.
func Read(ctx context.Context, path string) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		file, name := os.Stdin, "standard input"
		if path != "-" {
			var err error
			file, err = os.Open(path)
			if err != nil {
				yield(nil, err)
				return
			}
			defer file.Close()
			name = path
		}
		items, err := open(ctx, file, name)
		if err != nil {
			yield(nil, fmt.Errorf("%s: %w", name, err))
			return
		}
		for item, err := range items {
			if errors.Is(err, io.ErrUnexpectedEOF) && !IsNote(err) {
				err = note{fmt.Errorf("%s is cut short; what comes before the cut has been read", name)}
			} else if _, located := errors.AsType[*trace.LineError](err); err != nil && !located {
				err = fmt.Errorf("%s: %w", name, err)
			}
			if ctx.Err() != nil {
				yield(nil, ctx.Err())
				return
			} else if !yield(item, err) {
				return
			}
		}
	}
}

// A note is about a part of a recording that has been left out.
type note struct{ error }

// IsNote reports whether an error of Read's is only something that the user should be told.
func IsNote(err error) bool {
	_, isLine := errors.AsType[*trace.LineError](err)
	_, isNote := errors.AsType[note](err)
	return isLine || isNote
}

// marks finds the first sign of a kind of recording. No text within a JSON string is one, since its quotes are escaped.
var marks = protocols.LazyRegexp(`(?P<trace>"v"\s*:\s*\d)|(?P<har>"log"\s*:\s*\{)|(?P<list>"EventList"|"items"\s*:\s*\[)|"auditID"\s*:`)

// open tells the kind of a recording by its start, and returns its items.
func open(ctx context.Context, file *os.File, name string) (iter.Seq2[*Item, error], error) {
	in, converted, err := asUTF8(file)
	if err != nil {
		return nil, err
	}
	start, err := in.Peek(sniffed)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	mark := marks().FindSubmatch(start)
	is := func(kind string) bool { return mark != nil && mark[marks().SubexpIndex(kind)] != nil }
	firstLine, _, _ := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
	switch {
	case len(firstLine) == 0 || is("trace"):
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && file != os.Stdin && !converted {
			return traced(trace.Read(ctx, name, false)), nil // which also finds its rotated files
		}
		return traced(trace.ReadStream(in, name)), nil
	case mark == nil:
		return nil, errors.New("it is not a trace, a HAR file or a Kubernetes audit log")
	case is("har"):
		return readHAR(in), nil
	case is("list"), firstLine[0] == '[', string(bytes.TrimSpace(firstLine)) == "{":
		return requestsOf(eventDocuments(in)), nil
	}
	return requestsOf(eventLines(in, name)), nil
}

// asUTF8 returns the text of a file with no byte order mark, and whether it had to be unpacked or decoded.
// A failure to read shows at the caller's first read.
func asUTF8(file io.Reader) (in *bufio.Reader, converted bool, err error) {
	in = bufio.NewReaderSize(file, sniffed)
	if start, _ := in.Peek(2); string(start) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, false, fmt.Errorf("it starts as gzip, and cannot be unpacked: %w", err)
		}
		in, converted = bufio.NewReaderSize(unpacked, sniffed), true
	}
	if start, _ := in.Peek(2); len(start) == 2 {
		if order, isUTF16 := orderOf(start); isUTF16 {
			in, converted = bufio.NewReaderSize(transform.NewReader(in, unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder()),
				sniffed), true
		}
	}
	if start, _ := in.Peek(3); string(start) == "\ufeff" {
		_, _ = in.Discard(len(start)) // they have just been seen
	}
	return in, converted, nil
}

// orderOf tells UTF-16 by its byte order mark, or by the zero beside the first character of JSON.
func orderOf(start []byte) (order unicode.Endianness, isUTF16 bool) {
	if start[0] == 0 || string(start) == "\xfe\xff" {
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, start[1] == 0 || string(start) == "\xff\xfe"
}

func traced(records iter.Seq2[*trace.Record, error]) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for r, err := range records {
			var item *Item
			if err == nil && r.Kind == trace.Lost {
				err = note{errors.New(r.Message)}
			} else if err == nil {
				item = FromRecord(r)
			}
			if (item != nil || err != nil) && !yield(item, err) {
				return
			}
		}
	}
}
