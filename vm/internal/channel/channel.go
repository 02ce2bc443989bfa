// Package channel carries many streams over the one link between a host and its virtual machine.
//
// The host's end trusts nothing. All that a guest can make it hold is bounded: the number of streams, the window of each, and the
// size of every message. A guest that breaks the framing loses the channel.
package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"

	"github.com/hashicorp/yamux"
)

// Protocol is the version of the whole protocol between the two ends. A guest sends it first.
const Protocol = "verbot-channel/2"

// maxStreams is above the proxy's limit on flows, so that it is the proxy that says why one is refused.
const maxStreams = 9000

// A Channel is one end of the link.
type Channel struct {
	session *yamux.Session
	streams sync.Map // of *Stream, by id
	// opening keeps the ids of new streams in order on the link, as the host demands.
	opening sync.Mutex
	// ctx ends with the session.
	ctx   context.Context
	limit int
}

func newChannel(session *yamux.Session, err error) (*Channel, error) {
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-session.CloseChan()
		cancel()
	}()
	return &Channel{session: session, ctx: ctx, limit: maxStreams}, nil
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
	return newChannel(yamux.Server(&frameFilter{ReadWriteCloser: link}, config()))
}

// Guest greets the host, and returns the guest's end.
func Guest(link io.ReadWriteCloser) (*Channel, error) {
	if _, err := io.WriteString(link, Protocol); err != nil {
		return nil, err
	}
	return newChannel(yamux.Client(link, config()))
}

// config has no timer, since a pause may last for any time.
func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.EnableKeepAlive = false
	c.StreamOpenTimeout = 0
	c.StreamCloseTimeout = 0
	c.ConnectionWriteTimeout = math.MaxInt64
	c.LogOutput = io.Discard // a guest could fill the disk with it
	return c
}

// Open opens a stream for a request.
func (c *Channel) Open() (*Stream, error) { return c.open(header{Kind: kindRequest}) }

// Dial opens a stream that stands for a connection to an address.
func (c *Channel) Dial(to netip.AddrPort) (*Stream, error) {
	return c.open(header{Kind: kindFlow, Addr: to.Addr().As16(), Port: to.Port()})
}

func (c *Channel) open(h header) (*Stream, error) {
	c.opening.Lock()
	raw, err := c.session.OpenStream()
	c.opening.Unlock()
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
	slots := make(chan struct{}, c.limit)
	for {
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
	h, err := readHeader(s.raw)
	switch {
	case err != nil:
	case h.Kind == kindRequest:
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

// A frameFilter ends the link when the guest sends a frame that yamux cannot handle safely:
//   - A ping. Each is answered in a goroutine of its own, so a guest that sent them and read nothing could use
//     up the host's memory.
//   - A new stream with an id that is the host's to give, or that has been used. yamux then loses track of one
//     of the two, whose reader spins for ever once the session has ended.
type frameFilter struct {
	io.ReadWriteCloser
	frame        [frameHeaderSize]byte
	filled       int
	bodyLeft     int64  // what is left of the current frame's
	lastStreamID uint32 // the id of the last stream that the guest opened
	// refused is kept, since yamux reads on after an error in a body that it drops.
	refused error
}

// The frames of yamux's specification: version, type, flags, stream and length.
const (
	frameHeaderSize = 12
	frameData       = 0
	framePing       = 2
	flagOpen        = 1
)

var (
	errPing     = errors.New("the guest sent a ping")
	errStreamID = errors.New("the guest opened a stream with an id that is not its to use")
)

func (p *frameFilter) Read(buf []byte) (int, error) {
	if p.refused != nil {
		return 0, p.refused
	}
	n, err := p.ReadWriteCloser.Read(buf)
	for rest := buf[:n]; len(rest) > 0; {
		skipped := min(p.bodyLeft, int64(len(rest)))
		p.bodyLeft -= skipped
		copied := copy(p.frame[p.filled:], rest[skipped:])
		rest = rest[int(skipped)+copied:]
		p.filled += copied
		if p.filled < frameHeaderSize {
			break
		}
		p.filled, p.refused = 0, p.checkFrame()
		if p.refused != nil {
			return 0, p.refused
		}
	}
	return n, err
}

// checkFrame judges a frame by its header.
func (p *frameFilter) checkFrame() error {
	switch p.frame[1] {
	case framePing:
		return errPing
	case frameData:
		p.bodyLeft = int64(byteOrder.Uint32(p.frame[8:]))
	}
	if id := byteOrder.Uint32(p.frame[4:]); byteOrder.Uint16(p.frame[2:])&flagOpen != 0 {
		if id%2 == 0 || id <= p.lastStreamID {
			return errStreamID
		}
		p.lastStreamID = id
	}
	return nil
}
