package trace

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"time"
)

const (
	maxLine      = 16 << 20
	followPeriod = 100 * time.Millisecond
)

// A LineError is a line that is not a record. Reading carries on after it.
type LineError struct {
	Path string
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err) }

// A SkipError is about a part of a recording that is left out, and has no line of its own. Reading carries on after it.
type SkipError struct{ Err error }

func (e *SkipError) Error() string { return e.Err.Error() }

// IsSkipped reports whether an error is a *LineError or a *SkipError, of which the user need only be warned.
func IsSkipped(err error) bool {
	_, isLine := errors.AsType[*LineError](err)
	_, isPart := errors.AsType[*SkipError](err)
	return isLine || isPart
}

// Read yields a trace's records, oldest first, those that rotation has kept included. With follow, it waits
// for more until the context ends. Any error but a *LineError is the last thing yielded.
func Read(ctx context.Context, path string, follow bool) iter.Seq2[*Record, error] {
	return resolveIntents(readFiles(ctx, path, follow))
}

// ReadStream is Read for one file that is already open, and has a name for errors.
func ReadStream(r io.Reader, name string) iter.Seq2[*Record, error] {
	return resolveIntents(func(yield func(*Record, error) bool) {
		(&fileReader{name: name, lines: bufio.NewReaderSize(r, 64<<10)}).drain(yield)
	})
}

func readFiles(ctx context.Context, path string, follow bool) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		current, err := openFile(path)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { current.file.Close() }()
		var kept []string
		for _, s := range archiveFiles {
			kept = append(kept, path+s.suffix+olderSuffix, path+s.suffix)
		}
		if !merge(kept, yield) || !merge([]string{path + olderSuffix}, yield) {
			return
		}
		current.growing = follow
		for current.drain(yield) && follow {
			if !current.rotated() {
				select {
				case <-ctx.Done():
					return
				case <-time.After(followPeriod):
					continue
				}
			}
			next, err := openFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue // it is being rotated once more
			} else if err != nil {
				yield(nil, err)
				return
			}
			more := current.drain(yield) // what was written just before the rotation
			current.file.Close()
			current = next
			next.growing = true
			if !more {
				return
			}
		}
	}
}

// merge yields the records of those files that exist, by time, and reports whether to go on.
func merge(paths []string, yield func(*Record, error) bool) bool {
	var files []*fileReader
	for _, path := range paths {
		f, err := openFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			yield(nil, err)
			return false
		}
		defer f.file.Close()
		if !f.advance(yield) {
			return false
		}
		files = append(files, f)
	}
	for {
		files = slices.DeleteFunc(files, func(f *fileReader) bool { return f.head == nil })
		if len(files) == 0 {
			return true
		}
		f := slices.MinFunc(files, func(a, b *fileReader) int { return a.head.Time.Compare(b.head.Time) })
		if !yield(f.head, nil) || !f.advance(yield) {
			return false
		}
	}
}

type fileReader struct {
	file    *os.File
	name    string
	lines   *bufio.Reader
	growing bool // a last line with no end is still being written
	partial []byte
	number  int
	head    *Record // the next record, or nil at the end
}

func openFile(path string) (*fileReader, error) {
	file, err := os.Open(path)
	return &fileReader{file: file, name: path, lines: bufio.NewReaderSize(file, 64<<10)}, err
}

func (f *fileReader) rotated() bool {
	was, err1 := f.file.Stat()
	is, err2 := os.Stat(f.file.Name())
	return err1 == nil && err2 == nil && !os.SameFile(was, is)
}

func (f *fileReader) drain(yield func(*Record, error) bool) bool {
	for f.advance(yield) {
		if f.head == nil {
			return true
		}
		if !yield(f.head, nil) {
			break
		}
	}
	return false
}

// advance reads the next record into head. It yields the errors on the way, and reports whether to go on.
func (f *fileReader) advance(yield func(*Record, error) bool) bool {
	for f.head = nil; ; {
		piece, err := f.lines.ReadSlice('\n')
		if len(f.partial) < maxLine {
			f.partial = append(f.partial, piece...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			yield(nil, err)
			return false
		case err != nil && (f.growing || len(f.partial) == 0):
			return true
		}
		tooLong := len(f.partial) >= maxLine
		line := bytes.TrimSpace(bytes.TrimPrefix(f.partial, []byte("\ufeff")))
		f.partial = f.partial[:0]
		f.number++
		if len(line) == 0 {
			continue
		}
		f.head, err = parse(line)
		if err == nil {
			return true
		} else if tooLong {
			err = fmt.Errorf("the line is longer than the limit of %d MiB", maxLine>>20)
		}
		if !yield(nil, &LineError{f.name, f.number, err}) {
			return false
		}
	}
}

func parse(line []byte) (*Record, error) {
	var r Record
	switch err := json.Unmarshal(line, &r); {
	case r.V > version:
		return nil, fmt.Errorf("the record has format %d, and this verbot reads up to %d; upgrade it", r.V, version)
	case err != nil && bytes.Contains(line, []byte("\"\x00v\x00\"")):
		return nil, errors.New("the line is in UTF-16; save the trace as UTF-8")
	case err != nil && bytes.Contains(line, []byte("}\r{")):
		return nil, errors.New("its records end in a carriage return alone; save the trace with LF or CRLF")
	case err != nil && (line[0] == '[' || len(line) == 1):
		return nil, errors.New("a trace has one whole record on each line, with no array or indentation, as jq -c writes them")
	case err != nil:
		return nil, fmt.Errorf("the line is cut short or is not a trace record: %w", err)
	case r.V < 1:
		return nil, errors.New(`the line has no "v", so it is not a trace record`)
	}
	return &r, nil
}
