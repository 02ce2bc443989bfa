package postgres

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
)

const maxMessage = 32 << 20 // of one that has to be read whole

// A reader splits a stream into messages, and leaves their bodies for the caller to read.
type reader struct {
	*bufio.Reader
	head [5]byte // of the message that is being passed on
}

func newReader(r io.Reader) *reader { return &reader{Reader: bufio.NewReaderSize(r, 32<<10)} }

// header returns the type of the next message, and the size of its body.
func (r *reader) header() (kind byte, size int, err error) {
	h, err := r.Peek(5)
	if err != nil {
		return 0, 0, err
	}
	kind, size = h[0], int(int32(binary.BigEndian.Uint32(h[1:])))-4
	if size < 0 {
		return 0, 0, protocolError("a message has an impossible length")
	}
	_, err = r.Discard(5)
	return kind, size, err
}

// body returns bytes that are valid until the next read. It takes memory only as they arrive.
func (r *reader) body(size int) ([]byte, error) {
	if size <= r.Size() {
		b, err := r.Peek(size)
		_, _ = r.Discard(len(b)) // it is buffered
		return b, err
	}
	b := bytes.NewBuffer(make([]byte, 0, r.Size()))
	err := r.copy(b, size)
	return b.Bytes(), err
}

func (r *reader) copy(w io.Writer, size int) error {
	for size > 0 {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		piece, _ := r.Peek(min(size, r.Buffered())) // it is buffered
		if _, err := w.Write(piece); err != nil {
			return err
		}
		size -= len(piece)
		_, _ = r.Discard(len(piece))
	}
	return nil
}

// forward writes a message whose body is start and then so many more bytes of the stream.
func (r *reader) forward(w io.Writer, kind byte, start []byte, rest int) error {
	_, _ = w.Write(binary.BigEndian.AppendUint32(append(r.head[:0], kind), uint32(4+len(start)+rest))) // Flush reports the error
	if _, err := w.Write(start); err != nil {
		return err
	}
	return r.copy(w, rest)
}

// needsMoreInput reports whether the next message has not arrived whole.
func (r *reader) needsMoreInput() bool {
	if r.Buffered() < 5 {
		return true
	}
	h, _ := r.Peek(5) // it is buffered
	return r.Buffered() <= int(binary.BigEndian.Uint32(h[1:]))
}

// send leaves an error to the sink's next Flush.
func send(to protocols.Sink, m pgproto3.Message) {
	b, _ := m.Encode(nil) // only a message of a GiB fails
	_, _ = to.Write(b)
}

func (s *serverSide) sendToGuest(m pgproto3.Message) error {
	send(s.out, m)
	return s.out.Flush()
}
