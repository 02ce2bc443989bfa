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
	"regexp"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"verbot/internal/trace"
)

const sniffed = 256 << 10 // bytes, in which a recording has to show its kind

// Read yields the items of a trace with its rotated files, a HAR file or a Kubernetes audit log, gzipped or
// not; "-" is standard input. Reading carries on after an error of which IsNote holds. Any other is the last thing yielded.
func Read(ctx context.Context, path string) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		file, name := os.Stdin, "standard input"
		if path != "-" {
			var err error
			if file, err = os.Open(path); err != nil {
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

// marks has a group for the first sign of each kind. No text within a JSON string is one, since its quotes are escaped.
var marks = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`("v"\s*:\s*\d)|("log"\s*:\s*\{)|("EventList"|"items"\s*:\s*\[)|("auditID"\s*:)`)
})

func open(ctx context.Context, file *os.File, name string) (iter.Seq2[*Item, error], error) {
	in := bufio.NewReaderSize(file, sniffed)
	info, err := file.Stat()
	plain := err == nil && info.Mode().IsRegular() && file != os.Stdin
	if start, _ := in.Peek(2); bytes.Equal(start, []byte{0x1f, 0x8b}) { // a failure shows at the next read
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("it starts as gzip, and cannot be unpacked: %w", err)
		}
		in, plain = bufio.NewReaderSize(unpacked, sniffed), false
	}
	if start, _ := in.Peek(3); bytes.Equal(start, []byte("\ufeff")) {
		_, _ = in.Discard(len(start)) // they have just been seen
	} else if order, is := orderOf(start); is {
		in, plain = bufio.NewReaderSize(transform.NewReader(in, unicode.UTF16(order, unicode.UseBOM).NewDecoder()), sniffed), false
	}
	start, err := in.Peek(sniffed)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	mark := marks().FindSubmatch(start)
	first, _, _ := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
	switch isTrace := len(first) == 0 || mark != nil && mark[1] != nil; {
	case isTrace && plain:
		return traced(trace.Read(ctx, name, false)), nil
	case isTrace:
		return traced(trace.ReadStream(in, name)), nil
	case mark == nil:
		return nil, errors.New("it is not a trace, a HAR file or a Kubernetes audit log")
	case mark[2] != nil:
		return readHAR(in), nil
	case mark[3] != nil || first[0] == '[' || len(bytes.TrimSpace(first)) == 1:
		return requestsOf(eventDocuments(in)), nil
	}
	return requestsOf(eventLines(in, name)), nil
}

// orderOf tells UTF-16 by its byte order mark, or by the zero beside the first character of JSON.
func orderOf(start []byte) (order unicode.Endianness, isUTF16 bool) {
	if len(start) < 2 {
		return order, false
	} else if start[0] == 0 || start[0] == 0xfe && start[1] == 0xff {
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, start[1] == 0 || start[0] == 0xff && start[1] == 0xfe
}

func traced(records iter.Seq2[*trace.Record, error]) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for r, err := range records {
			var item *Item
			if err == nil {
				item = FromRecord(r)
			}
			if (item != nil || err != nil) && !yield(item, err) {
				return
			}
		}
	}
}
