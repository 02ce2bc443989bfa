// Package channel carries many streams over the one link between a host and its virtual machine.
//
// The host's end believes nothing. All that a guest can make it hold is bounded: the number of streams, the
// window of each, and the size of every message. A guest that breaks the framing loses the channel.
package channel

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"

	"github.com/hashicorp/yamux"
)

// Protocol names this version of all that the two ends say to each other. A guest opens the link with it.
const Protocol = "verbot-channel/1"

// maxStreams is above the proxy's limit on flows, so that it is the proxy that says why one is refused.
const maxStreams = 9000

// A Channel is one end of the link.
type Channel struct {
	session *yamux.Session
	streams sync.Map // of *Stream, by id
}

// Host waits for a guest's greeting, and returns the host's end.
func Host(link io.ReadWriteCloser) (*Channel, error) {
	greeting := make([]byte, len(Protocol))
	if _, err := io.ReadFull(link, greeting); err != nil {
		return nil, err
	}
	if string(greeting) != Protocol {
		return nil, fmt.Errorf("the guest speaks %q, and this verbot speaks %s", greeting, Protocol)
	}
	session, err := yamux.Server(&pingless{ReadWriteCloser: link}, config())
	return &Channel{session: session}, err
}

// Guest greets the host, and returns the guest's end.
func Guest(link io.ReadWriteCloser) (*Channel, error) {
	if _, err := io.WriteString(link, Protocol); err != nil {
		return nil, err
	}
	session, err := yamux.Client(link, config())
	return &Channel{session: session}, err
}

// config has no timer, since a pause may last for any time.
func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.EnableKeepAlive, c.StreamOpenTimeout, c.StreamCloseTimeout, c.ConnectionWriteTimeout = false, 0, 0, math.MaxInt64
	c.LogOutput = io.Discard // a guest could fill the disk with it
	return c
}

// Open opens a stream for an order.
func (c *Channel) Open() (*Stream, error) { return c.open(header{Kind: kindOrder}) }

// Dial opens a stream that stands for a connection to an address.
func (c *Channel) Dial(to netip.AddrPort) (*Stream, error) {
	return c.open(header{Kind: kindFlow, Addr: to.Addr().As16(), Port: to.Port()})
}

func (c *Channel) open(h header) (*Stream, error) {
	raw, err := c.session.OpenStream()
	if err != nil {
		return nil, err
	}
	s := c.track(raw)
	if err := h.write(raw); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Serve hands on the streams that the other end opens, each in a goroutine of its own, until the channel ends.
// A stream is closed when its handler returns. The address is valid only for one that was dialled.
func (c *Channel) Serve(handle func(s *Stream, to netip.AddrPort)) {
	// With no slot free, streams wait in yamux's backlog, and past that they are reset.
	for slots := make(chan struct{}, maxStreams); ; {
		select {
		case slots <- struct{}{}:
		case <-c.Done():
			return
		}
		raw, err := c.session.AcceptStream()
		if err != nil {
			return
		}
		s := c.track(raw)
		go func() {
			defer func() { <-slots }()
			c.serve(s, handle)
			s.closeAndWait()
		}()
	}
}

func (c *Channel) serve(s *Stream, handle func(*Stream, netip.AddrPort)) {
	switch h, err := readHeader(s.raw); {
	case err != nil:
	case h.Kind == kindOrder:
		handle(s, netip.AddrPort{})
	case h.Kind == kindFlow:
		handle(s, netip.AddrPortFrom(netip.AddrFrom16(h.Addr).Unmap(), h.Port))
	case h.Kind == kindStop:
		if unwanted, ok := c.streams.Load(h.Stream); ok {
			unwanted.(*Stream).stop()
		}
	}
}

// Done is closed when the channel has ended.
func (c *Channel) Done() <-chan struct{} { return c.session.CloseChan() }

// Close ends the channel and its streams.
func (c *Channel) Close() { c.session.Close() }

// pingless ends a link on which a ping comes. yamux answers each in a goroutine of its own, so a guest that
// sent them and read nothing could use up the host's memory.
type pingless struct {
	io.ReadWriteCloser
	frame  [frameHeaderSize]byte
	filled int
	body   int64 // what is left of the current frame's
}

// The frames of yamux's specification: version, type, flags, stream and length.
const (
	frameHeaderSize = 12
	frameData       = 0
	framePing       = 2
)

var errPing = errors.New("the guest sent a ping")

func (p *pingless) Read(buf []byte) (int, error) {
	n, err := p.ReadWriteCloser.Read(buf)
	for rest := buf[:n]; len(rest) > 0; {
		skipped := min(p.body, int64(len(rest)))
		p.body -= skipped
		copied := copy(p.frame[p.filled:], rest[skipped:])
		rest = rest[int(skipped)+copied:]
		if p.filled += copied; p.filled < frameHeaderSize {
			break
		}
		switch p.filled = 0; p.frame[1] {
		case framePing:
			return 0, errPing
		case frameData:
			p.body = int64(byteOrder.Uint32(p.frame[8:]))
		}
	}
	return n, err
}
