package channel

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// A Stream is a flow of bytes in each direction. yamux can signal the end of writing, but not the end of reading. A Stream adds
// that, so that closing a pipe or socket at one end is noticed at the other.
type Stream struct {
	raw     *yamux.Stream
	channel *Channel
	// peerReading is cancelled when the other end stops reading, or has gone.
	peerReading context.Context
	stop        context.CancelFunc
	draining    sync.Once
}

func (c *Channel) track(raw *yamux.Stream) *Stream {
	s := &Stream{raw: raw, channel: c}
	s.peerReading, s.stop = context.WithCancel(c.ctx)
	c.streams.Store(raw.StreamID(), s)
	return s
}

// ID names the stream, alike at both ends.
func (s *Stream) ID() uint32 { return s.raw.StreamID() }

func (s *Stream) Read(p []byte) (int, error)  { return s.raw.Read(p) }
func (s *Stream) Write(p []byte) (int, error) { return s.raw.Write(p) }

// SetReadDeadline makes a Read fail that is still waiting at a time.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.raw.SetReadDeadline(t) }

// Send copies from a reader to its end, and then ends this direction. interrupt must end a Read that is
// waiting: it is called when the other end wants no more.
func (s *Stream) Send(from io.Reader, interrupt func()) {
	defer context.AfterFunc(s.peerReading, interrupt)()
	_, _ = io.Copy(s.raw, struct{ io.Reader }{from}) // however it ends, the other end sees the end
	s.raw.Close()
}

// Receive copies to a writer, until the other end has no more or the writer fails.
func (s *Stream) Receive(to io.Writer) {
	if _, err := io.Copy(struct{ io.Writer }{to}, s.raw); err != nil {
		go s.drain()
	}
}

// A Socket is a connection whose directions end separately.
type Socket interface {
	net.Conn
	CloseWrite() error
}

// Join copies both ways between the stream and a socket, and then closes the socket.
func (s *Stream) Join(socket Socket) {
	defer socket.Close()
	interrupt := func() { _ = socket.SetReadDeadline(time.Unix(1, 0)) } // it fails on a socket that is closed already
	var sending sync.WaitGroup
	sending.Go(func() { s.Send(socket, interrupt) })
	s.Receive(socket)
	_ = socket.CloseWrite() // likewise
	sending.Wait()
}

// drain discards the rest of the incoming data, and asks the other end to stop sending.
func (s *Stream) drain() {
	s.draining.Do(func() {
		if n, _ := s.raw.Read(make([]byte, 1)); n == 0 {
			return
		}
		if note, err := s.channel.open(header{Kind: kindStop, Stream: s.ID()}); err == nil {
			note.raw.Close()
			note.discard()
		}
		_, _ = io.Copy(io.Discard, s.raw) // it ends with the stream or the channel
	})
}

func (s *Stream) discard() {
	_, _ = io.Copy(io.Discard, s.raw) // as in drain
	s.channel.streams.CompareAndDelete(s.ID(), s)
	s.stop()
}

// closeAndWait returns when yamux has let go of the stream, which takes both ends.
func (s *Stream) closeAndWait() {
	s.raw.Close()
	s.drain()
	s.discard()
}

// Close ends both directions. It does not wait for the other end, which may be paused.
func (s *Stream) Close() { go s.closeAndWait() }
