package postgres

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
)

const maxMessage = 32 << 20 // of one that has to be read whole

// A reader splits a stream into messages, and leaves their bodies to its user.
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
		return 0, 0, violation("a message has an impossible length")
	}
	_, err = r.Discard(5)
	return kind, size, err
}

// body returns bytes that are valid until the next read. It takes memory only as they arrive.
func (r *reader) body(size int) ([]byte, error) {
	if size <= r.Size() {
		b, err := r.Peek(size)
		_, _ = r.Discard(len(b)) // it is at hand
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
		piece, _ := r.Peek(min(size, r.Buffered())) // it is at hand
		if _, err := w.Write(piece); err != nil {
			return err
		}
		size -= len(piece)
		_, _ = r.Discard(len(piece))
	}
	return nil
}

// pass writes a message whose body is start and then so many more bytes of the stream.
func (r *reader) pass(w io.Writer, kind byte, start []byte, rest int) error {
	_, _ = w.Write(binary.BigEndian.AppendUint32(append(r.head[:0], kind), uint32(4+len(start)+rest))) // a sink's error stays
	if _, err := w.Write(start); err != nil {
		return err
	}
	return r.copy(w, rest)
}

// waiting reports whether the next message has not arrived whole.
func (r *reader) waiting() bool {
	if r.Buffered() < 5 {
		return true
	}
	h, _ := r.Peek(5) // it is at hand
	return r.Buffered() <= int(binary.BigEndian.Uint32(h[1:]))
}

// send leaves an error to the sink's next Flush.
func (*session) send(to protocols.Sink, m pgproto3.Message) {
	b, _ := m.Encode(nil) // only a message of a GiB fails
	_, _ = to.Write(b)
}

func (s *session) tell(m pgproto3.Message) error {
	s.send(s.out, m)
	return s.out.Flush()
}

// A violation is a breach of the protocol, and an objection is a refusal that follows from no rule.
type (
	violation string
	objection string
)

func (v violation) Error() string { return string(v) }
func (o objection) Error() string { return string(o) }

// The SQLSTATEs of verbot's own errors.
const (
	insufficientPrivilege = "42501"
	protocolViolation     = "08P01"
	connectionFailure     = "08006"
)

func (s *session) report(err error, severity string) *pgproto3.ErrorResponse {
	code, message := s.describeError(err)
	return &pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: code, Message: message}
}

func (s *session) describeError(err error) (code, message string) {
	if _, ok := errors.AsType[violation](err); ok {
		return protocolViolation, "verbot: " + err.Error()
	}
	if _, ok := errors.AsType[objection](err); ok {
		return insufficientPrivilege, "verbot: refused: " + err.Error()
	}
	failure := s.proxy.Describe(err)
	code = cmp.Or(failure.ServerCode, connectionFailure)
	if failure.Refused {
		code = insufficientPrivilege
	}
	return code, strings.Join(failure.Lines, "\n") // drivers show little but the message, so all goes there
}
