package channel

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
)

var byteOrder = binary.BigEndian

// A header opens every stream.
type header struct {
	Kind   kind
	Addr   [16]byte
	Port   uint16
	Stream uint32
}

type kind uint8

const (
	kindRequest kind = iota + 1
	kindFlow
	kindStop // its sender reads no more of the stream that it names
)

func (h header) write(w io.Writer) error { return binary.Write(w, byteOrder, h) }

func readHeader(r io.Reader) (h header, err error) {
	err = binary.Read(r, byteOrder, &h)
	return h, err
}

// WriteRequest sends a message to the guest. Only the guest decodes gob, which is not made for hostile input.
func WriteRequest[T any](w io.Writer, request T) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(request); err != nil {
		return err
	}
	_, err := w.Write(append(byteOrder.AppendUint32(nil, uint32(body.Len())), body.Bytes()...))
	return err
}

// ReadRequest reads what WriteRequest sent, and no byte more.
func ReadRequest[T any](r io.Reader) (request T, err error) {
	var size uint32
	if err := binary.Read(r, byteOrder, &size); err != nil {
		return request, err
	}
	err = gob.NewDecoder(io.LimitReader(r, int64(size))).Decode(&request)
	return request, err
}

// A Status is the only message that a guest sends.
type Status struct {
	State State
	// Code is an exit status.
	Code uint8
	// Text says what has failed. It is the guest's, and so not safe to print.
	Text string
}

// A State is what a status reports.
type State uint8

// The states. A request gets one of the first two, and a running command reports the others.
const (
	Failed State = iota
	Done
	Stopped
	Exited
)

const maxText = 1024

// Write sends the status, with as much of its text as is allowed.
func (s Status) Write(w io.Writer) error {
	text := s.Text[:min(len(s.Text), maxText)]
	_, err := w.Write(append(byteOrder.AppendUint16([]byte{byte(s.State), s.Code}, uint16(len(text))), text...))
	return err
}

// ReadStatus reads a status, and no byte more.
func ReadStatus(r io.Reader) (Status, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Status{}, err
	}
	state := State(head[0])
	size := byteOrder.Uint16(head[2:])
	if state > Exited || size > maxText {
		return Status{}, fmt.Errorf("the guest sent a status of kind %d with %d bytes, which is none that verbot knows", state, size)
	}
	text := make([]byte, size)
	_, err := io.ReadFull(r, text)
	return Status{state, head[1], string(text)}, err
}
