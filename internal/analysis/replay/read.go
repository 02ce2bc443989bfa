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
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"verbot/internal/builtin"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/protocols/spec"
)

const sniffSize = 256 << 10 // bytes, in which a recording has to show its format

// Read yields the items of a trace with its rotated files, a HAR file or a server's own log, gzipped or
// not; "-" is standard input. Reading carries on after an error of which trace.IsSkipped holds. Any other is the last thing yielded.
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
			if errors.Is(err, io.ErrUnexpectedEOF) && !trace.IsSkipped(err) {
				err = &trace.SkipError{Err: fmt.Errorf("%s is cut short; what comes before the cut has been read", name)}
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

// marks finds the first mark of a trace or a HAR file. No text within a JSON string matches, since its quotes are escaped.
var marks = protocols.LazyRegexp(`"v"\s*:\s*\d|"log"\s*:\s*\{`)

// open tells the format of a recording by the first mark in its start, and returns its items.
func open(ctx context.Context, file *os.File, name string) (iter.Seq2[*Item, error], error) {
	in, converted, err := asUTF8(file)
	if err != nil {
		return nil, err
	}
	start, err := in.Peek(sniffSize)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	mark := marks().FindIndex(start)
	formats := []string{"a trace", "a HAR file"}
	for _, p := range builtin.Protocols {
		if p.ServerLog == nil {
			continue
		}
		at := p.ServerLog.Find(start)
		if at >= 0 && (mark == nil || at < mark[0]) {
			return itemsOfLog(p, p.ServerLog.Read(in, start, name)), nil
		}
		formats = append(formats, p.ServerLog.Name)
	}
	switch {
	case mark == nil && len(bytes.TrimSpace(start)) > 0:
		last := len(formats) - 1
		return nil, fmt.Errorf("it is not %s or %s", strings.Join(formats[:last], ", "), formats[last])
	case mark != nil && bytes.HasPrefix(start[mark[0]:], []byte(`"log"`)):
		return readHAR(in), nil
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && file != os.Stdin && !converted {
		return itemsOfTrace(trace.Read(ctx, name, false)), nil // which also finds its rotated files
	}
	return itemsOfTrace(trace.ReadStream(in, name)), nil
}

func itemsOfLog(p *spec.Protocol, requests iter.Seq2[*spec.LoggedRequest, error]) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for logged, err := range requests {
			var item *Item
			if err == nil {
				item = itemOf(&logged.Request, &trace.Record{Time: logged.Time, Scheme: "https", Status: logged.Status})
				item.LoggedBy = p
				item.logged = logged
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// asUTF8 returns the text of a file with no byte order mark, and whether it had to be decompressed or decoded.
// A failure to read shows at the caller's first read.
func asUTF8(file io.Reader) (in *bufio.Reader, converted bool, err error) {
	in = bufio.NewReaderSize(file, sniffSize)
	if start, _ := in.Peek(2); string(start) == "\x1f\x8b" {
		plain, err := gzip.NewReader(in)
		if err != nil {
			return nil, false, fmt.Errorf("it starts as gzip, and cannot be decompressed: %w", err)
		}
		in = bufio.NewReaderSize(plain, sniffSize)
		converted = true
	}
	if start, _ := in.Peek(2); len(start) == 2 {
		if order, isUTF16 := orderOf(start); isUTF16 {
			decoded := transform.NewReader(in, unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder())
			in = bufio.NewReaderSize(decoded, sniffSize)
			converted = true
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

func itemsOfTrace(records iter.Seq2[*trace.Record, error]) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for r, err := range records {
			var item *Item
			if err == nil && r.Kind == trace.Lost {
				err = &trace.SkipError{Err: errors.New(r.Message)}
			} else if err == nil {
				item = FromRecord(r)
			}
			if (item != nil || err != nil) && !yield(item, err) {
				return
			}
		}
	}
}
