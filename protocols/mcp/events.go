package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"verbot/protocols"
)

// An event is held in memory until it is whole. It may have maxEvent bytes, and takes a turn if it has more than smallEvent.
const maxEvent, smallEvent = 32 << 20, 256 << 10

var (
	largeEvents  = semaphore.NewWeighted(4)
	errLongEvent = fmt.Errorf("an event of the MCP server's is larger than the limit of %d MiB", maxEvent>>20)
)

// An event is a server-sent one that has data.
type event struct {
	name  string
	data  []byte
	first bool
}

// An eventFilter passes on a stream of server-sent events, each as soon as it is whole, with the data that change returns.
type eventFilter struct {
	ctx    context.Context
	in     *bufio.Reader
	change func(event) []byte
	out    bytes.Buffer
	err    error

	// size is how much of the event at hand has been read. endTurn is set if that is large.
	size    int
	endTurn func()

	started, hadEvent, afterCR bool
}

func newEventFilter(ctx context.Context, stream io.Reader, change func(event) []byte) *eventFilter {
	return &eventFilter{ctx: ctx, in: bufio.NewReader(stream), change: change}
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.out.Len() == 0 {
		if f.endTurn != nil {
			f.endTurn()
			f.endTurn, f.out = nil, bytes.Buffer{} // a stream that stays open must not keep the memory
		}
		if f.err != nil {
			return 0, f.err
		}
		f.err = f.next()
	}
	return f.out.Read(p)
}

// next moves an event to out. What comes before its data, such as a comment that keeps the stream alive, does not wait for it.
func (f *eventFilter) next() error {
	var e event
	f.size = 0
	for {
		line, err := f.line()
		if errors.Is(err, io.EOF) {
			f.dispatch(e) // some clients take an event that the end has cut short
			return io.EOF
		}
		if err != nil {
			f.out.Reset() // with its id, a client would resume after an event that it never got
			return err
		}
		if len(line) == 0 {
			f.dispatch(e)
			return f.out.WriteByte('\n')
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			e.data = append(append(e.data, value...), '\n')
			continue
		case "event":
			e.name = string(value)
		}
		f.out.Write(line)
		f.out.WriteByte('\n')
		if e.data == nil && e.name == "" {
			return nil
		}
	}
}

// line reads up to a CR, an LF, both, or the stream's end. It does not wait to see what follows a CR.
func (f *eventFilter) line() (line []byte, err error) {
	for ended := false; !ended; {
		if _, err := f.in.Peek(1); errors.Is(err, io.EOF) && len(line) > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		piece, _ := f.in.Peek(f.in.Buffered()) // it is at hand
		if end := bytes.IndexAny(piece, "\r\n"); end >= 0 {
			piece = piece[:end+1]
		}
		if err := f.grow(len(piece)); err != nil {
			return nil, err
		}
		line = append(line, bytes.TrimRight(piece, "\r\n")...)
		last, endsCRLF := piece[len(piece)-1], f.afterCR && piece[0] == '\n'
		f.afterCR = last == '\r'
		ended = f.afterCR || last == '\n' && !endsCRLF
		_, _ = f.in.Discard(len(piece))
	}
	if !f.started {
		line, f.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
	}
	return line, nil
}

// grow counts more bytes of the event at hand, and waits for a turn once it is large.
func (f *eventFilter) grow(n int) (err error) {
	f.size += n
	switch {
	case f.size > maxEvent:
		return errLongEvent
	case f.size > smallEvent && f.endTurn == nil:
		f.endTurn, err = protocols.Acquire(f.ctx, largeEvents, 1)
	}
	return err
}

func (f *eventFilter) dispatch(e event) {
	if e.data == nil {
		return
	}
	e.data = bytes.TrimSuffix(e.data, []byte("\n"))
	e.first, f.hadEvent = !f.hadEvent, true
	for line := range bytes.SplitSeq(f.change(e), []byte("\n")) {
		f.out.WriteString("data: ")
		f.out.Write(line)
		f.out.WriteByte('\n')
	}
}
