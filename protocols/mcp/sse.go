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

// An event is buffered until it is complete. It may have maxEventSize bytes, and needs one of largeEventSlots if it has more
// than smallEventSize.
const maxEventSize, smallEventSize = 32 << 20, 256 << 10

var (
	largeEventSlots  = semaphore.NewWeighted(4)
	errEventTooLarge = fmt.Errorf("an event of the MCP server's is larger than the limit of %d MiB", maxEventSize>>20)
)

// An event is a server-sent event that has data.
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

	// size is how much of the current event has been read. releaseSlot is set while it holds a slot.
	size        int
	releaseSlot func()

	started, hadEvent, afterCR bool
}

func newEventFilter(ctx context.Context, stream io.Reader, change func(event) []byte) *eventFilter {
	return &eventFilter{ctx: ctx, in: bufio.NewReader(stream), change: change}
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.out.Len() == 0 {
		if f.releaseSlot != nil {
			f.releaseSlot()
			f.releaseSlot, f.out = nil, bytes.Buffer{} // a stream that stays open must not keep the memory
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
		line, err := f.readLine()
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

// readLine reads up to a CR, an LF, both, or the stream's end. It does not wait to see what follows a CR.
func (f *eventFilter) readLine() (line []byte, err error) {
	for ended := false; !ended; {
		_, err := f.in.Peek(1)
		if errors.Is(err, io.EOF) && len(line) > 0 {
			break
		}
		if err != nil {
			return nil, err
		}
		piece, _ := f.in.Peek(f.in.Buffered()) // it is buffered, so this cannot fail
		if end := bytes.IndexAny(piece, "\r\n"); end >= 0 {
			piece = piece[:end+1]
		}
		if err := f.grow(len(piece)); err != nil {
			return nil, err
		}
		line = append(line, bytes.TrimRight(piece, "\r\n")...)
		last := piece[len(piece)-1]
		endsCRLF := f.afterCR && piece[0] == '\n'
		f.afterCR = last == '\r'
		ended = f.afterCR || last == '\n' && !endsCRLF
		_, _ = f.in.Discard(len(piece))
	}
	if !f.started {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		f.started = true
	}
	return line, nil
}

// grow counts more bytes of the current event, and waits for a slot once it is large.
func (f *eventFilter) grow(n int) (err error) {
	f.size += n
	switch {
	case f.size > maxEventSize:
		return errEventTooLarge
	case f.size > smallEventSize && f.releaseSlot == nil:
		f.releaseSlot, err = protocols.Acquire(f.ctx, largeEventSlots, 1)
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
