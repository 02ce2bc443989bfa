// Package wire carries typed messages, each with its open files, between verbot's own processes.
// No guest process can reach either end.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 64 << 20
	maxFiles   = 8
)

// A Conn receives In and sends Out. Send is safe for concurrent use.
type Conn[In, Out any] struct {
	conn *net.UnixConn

	mu       sync.Mutex
	outgoing bytes.Buffer
	enc      *gob.Encoder

	incoming bytes.Buffer
	dec      *gob.Decoder
}

// New takes over a stream socket.
func New[In, Out any](conn *net.UnixConn) *Conn[In, Out] {
	c := &Conn[In, Out]{conn: conn}
	c.enc = gob.NewEncoder(&c.outgoing)
	c.dec = gob.NewDecoder(&c.incoming)
	return c
}

// FromFile takes over a stream socket that is held as a file.
func FromFile[In, Out any](f *os.File) (*Conn[In, Out], error) {
	socket, err := Socket(f)
	if err != nil {
		return nil, err
	}
	return New[In, Out](socket), nil
}

// Pair returns a connection, and its other end for a child process.
func Pair[In, Out any]() (*Conn[In, Out], *os.File, error) {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	return New[In, Out](ours), theirs, nil
}

// Send sends a message. The files stay open.
func (c *Conn[In, Out]) Send(message Out, files ...*os.File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outgoing.Reset()
	if err := c.enc.Encode(message); err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := c.conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(c.outgoing.Len())), rights, nil); err != nil {
		return err
	}
	_, err := c.outgoing.WriteTo(c.conn)
	return err
}

// Receive returns the next message. The files are the caller's to close.
func (c *Conn[In, Out]) Receive() (message In, files []*os.File, err error) {
	header := make([]byte, 4)
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := c.conn.ReadMsgUnix(header, rights)
	if err != nil {
		return message, nil, err
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]) // the kernel wrote it
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	_, err = io.ReadFull(c.conn, header[n:])
	if err == nil {
		err = c.decode(&message, int64(binary.BigEndian.Uint32(header)))
	}
	if err != nil {
		Close(files...)
		return message, nil, err
	}
	return message, files, nil
}

func (c *Conn[In, Out]) decode(message *In, size int64) error {
	if size > maxMessage {
		return fmt.Errorf("a message of %d bytes is too large", size)
	}
	c.incoming.Grow(int(size) + bytes.MinRead)
	if _, err := io.CopyN(&c.incoming, c.conn, size); err != nil {
		return err
	}
	return c.dec.Decode(message)
}

// Close closes the connection.
func (c *Conn[In, Out]) Close() error { return c.conn.Close() }

// Close closes files, of which any may be nil.
func Close(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
