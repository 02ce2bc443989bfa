package mcp

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
)

const maxEvent = 32 << 20

var errLongEvent = fmt.Errorf("an event of the MCP server's is larger than the limit of %d MiB", maxEvent>>20)

// An event is a server-sent one that has data.
type event struct {
	name  string
	data  []byte
	first bool
}

// An eventFilter passes on a stream of server-sent events, each as soon as it is whole, with the data that change returns.
type eventFilter struct {
	lines  *bufio.Scanner
	change func(event) []byte
	out    bytes.Buffer
	err    error

	started, hadEvent, afterCR bool
	searched                   int // how much of the line that is being read has no end in it
}

func newEventFilter(stream io.Reader, change func(event) []byte) *eventFilter {
	f := &eventFilter{lines: bufio.NewScanner(stream), change: change}
	f.lines.Buffer(nil, maxEvent)
	f.lines.Split(f.split)
	return f
}

// split ends a line at CR, LF or both, without waiting to see what follows a CR.
func (f *eventFilter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if f.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, f.searched)
	if i := bytes.IndexAny(data[from:], "\r\n"); i >= 0 {
		f.afterCR, f.searched = data[from+i] == '\r', 0
		return from + i + 1, data[start : from+i], nil
	}
	if atEOF && len(data) > start {
		f.searched = 0
		return len(data), data[start:], nil
	}
	f.searched = len(data)
	return 0, nil, nil
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.out.Len() == 0 {
		if f.err != nil {
			return 0, f.err
		}
		f.err = f.next()
	}
	return f.out.Read(p)
}

// next moves an event to out. What comes before its data, such as a comment that keeps the stream alive, does not wait for it.
func (f *eventFilter) next() error {
	var (
		e    event
		data [][]byte
		size int
	)
	for f.lines.Scan() {
		line := f.lines.Bytes()
		if !f.started {
			line, f.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		if size += len(line) + 1; size > maxEvent {
			f.out.Reset()
			return errLongEvent
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case len(line) == 0:
			f.dispatch(e, data)
			return f.out.WriteByte('\n')
		case string(field) == "data":
			data = append(data, bytes.Clone(value))
			continue
		case string(field) == "event":
			e.name = string(value)
		}
		f.out.Write(line)
		if f.out.WriteByte('\n'); data == nil && e.name == "" {
			return nil
		}
	}
	if err := f.lines.Err(); err != nil {
		f.out.Reset() // with its id, a client would resume after an event that it never got
		return err
	}
	f.dispatch(e, data) // some clients take an event that the end has cut short
	return io.EOF
}

func (f *eventFilter) dispatch(e event, data [][]byte) {
	if data == nil {
		return
	}
	e.data, e.first, f.hadEvent = bytes.Join(data, []byte("\n")), !f.hadEvent, true
	for line := range bytes.SplitSeq(f.change(e), []byte("\n")) {
		f.out.WriteString("data: ")
		f.out.Write(line)
		f.out.WriteByte('\n')
	}
}
