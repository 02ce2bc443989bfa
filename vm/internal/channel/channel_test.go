package channel

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"verbot/internal/host/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sockets(t *testing.T) (a, b *net.UnixConn) {
	a, file, err := wire.SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	b = must(wire.Socket(file))
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

// eventually has a limit only so that a failure is named.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never:", what)
		}
	}
}

func leavesNoGoroutine(t *testing.T) {
	t.Cleanup(func() {
		stacks := make([]byte, 1<<18)
		eventually(t, "the channel's goroutines end", func() bool {
			all := string(stacks[:runtime.Stack(stacks, true)])
			return !strings.Contains(all, "yamux.") && !strings.Contains(all, "channel.(*Stream)")
		})
	})
}

type stalling struct {
	net.Conn
	gate sync.RWMutex
}

func (s *stalling) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.gate.RLock()
	defer s.gate.RUnlock()
	return n, err
}

type pair struct {
	t           *testing.T
	host, guest *Channel
	link        *stalling
	far         chan *net.UnixConn
}

func newPair(t *testing.T) *pair {
	leavesNoGoroutine(t)
	a, b := sockets(t)
	p := &pair{t: t, link: &stalling{Conn: b}, far: make(chan *net.UnixConn)}
	p.guest, p.host = must(Guest(p.link)), must(Host(a))
	t.Cleanup(func() { p.host.Close(); p.guest.Close() })
	go p.guest.Serve(func(*Stream, netip.AddrPort) {})
	go p.host.Serve(func(s *Stream, to netip.AddrPort) {
		if to != somewhere {
			t.Errorf("the flow is to %v", to)
		}
		ours, theirs := sockets(t)
		p.far <- theirs
		s.Join(ours)
	})
	return p
}

var somewhere = netip.MustParseAddrPort("192.0.2.1:443")

// flow returns the two sockets that a new stream joins.
func (p *pair) flow() (near, far *net.UnixConn) {
	s := must(p.guest.Dial(somewhere))
	ours, near := sockets(p.t)
	go func() { s.Join(ours); s.Close() }()
	return near, <-p.far
}

func (p *pair) expectNoStream() {
	p.t.Helper()
	eventually(p.t, "both ends let go of every stream", func() bool {
		n := p.host.session.NumStreams() + p.guest.session.NumStreams()
		for _, c := range []*Channel{p.host, p.guest} {
			for range c.streams.Range {
				n++
			}
		}
		return n == 0
	})
}

func carry(t *testing.T, from, to *net.UnixConn) {
	sent := make([]byte, 1<<20) // several windows
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() { _, _ = from.Write(sent); _ = from.CloseWrite() }()
	if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came: %v", len(got), len(sent), err)
	}
}

func TestEachDirectionEndsByItself(t *testing.T) {
	p := newPair(t)
	near, far := p.flow()
	carry(t, near, far)
	carry(t, far, near)
	p.expectNoStream()
}

func TestManyStreamsOpenAtOnce(t *testing.T) {
	p := newPair(t)
	var all sync.WaitGroup
	for range 200 {
		all.Go(func() { near, far := p.flow(); near.Close(); far.Close() })
	}
	all.Wait()
	p.expectNoStream()
	near, far := p.flow()
	carry(t, near, far)
}

func TestAWriterFeelsItsReaderGo(t *testing.T) {
	p := newPair(t)
	for _, swap := range []bool{false, true} {
		writer, reader := p.flow()
		if swap {
			writer, reader = reader, writer
		}
		reader.Close()
		eventually(t, "a write fails", func() bool { _, err := writer.Write(make([]byte, 4096)); return err != nil })
		p.expectNoStream()
	}
}

func TestAStreamSurvivesAStalledLink(t *testing.T) {
	p := newPair(t)
	near, far := p.flow()
	p.link.gate.Lock()
	time.AfterFunc(100*time.Millisecond, p.link.gate.Unlock)
	carry(t, far, near)
	// No test can outwait a timer, so none may be set.
	c := config()
	if c.EnableKeepAlive || c.StreamOpenTimeout+c.StreamCloseTimeout != 0 || c.ConnectionWriteTimeout < 1e5*time.Hour {
		t.Errorf("a long pause would end the session: %+v", c)
	}
}

func TestAnIdleFlowEndsWithTheChannel(t *testing.T) {
	p := newPair(t)
	_, far := p.flow()
	p.guest.Close()
	must(io.ReadAll(far))
	eventually(t, "Join returns", func() bool {
		stacks := make([]byte, 1<<18)
		return !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("(*Stream).Join"))
	})
}

const frameWindow, flagEnd, flagReset = 1, 4, 8

func frame(kind byte, flags uint16, id uint32, body []byte) []byte {
	head := byteOrder.AppendUint32(byteOrder.AppendUint16([]byte{0, kind}, flags), id)
	return append(byteOrder.AppendUint32(head, uint32(len(body))), body...)
}

func opening(id uint32, h header) []byte {
	var body bytes.Buffer
	_ = h.write(&body)
	return frame(frameData, flagOpen, id, body.Bytes())
}

// A script is a link that gives these reads, and drops what is written.
type script struct{ io.Reader }

func (script) Write(p []byte) (int, error) { return len(p), nil }
func (script) Close() error                { return nil }

func reads(parts ...[]byte) script {
	var readers []io.Reader
	for _, part := range parts {
		readers = append(readers, bytes.NewReader(part))
	}
	return script{io.MultiReader(readers...)}
}

func TestAWrongGreetingIsRefused(t *testing.T) {
	for _, greeting := range []string{"", "verbot", "verbot-channel/0", "\x1b[2Jverbot-channel/2"} {
		_, err := Host(reads([]byte(greeting)))
		if err == nil || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%q: %v", greeting, err)
		}
	}
}

func rawGuest(t *testing.T) (*Channel, net.Conn) {
	leavesNoGoroutine(t)
	a, b := sockets(t)
	must(io.WriteString(b, Protocol))
	host := must(Host(a))
	t.Cleanup(host.Close)
	return host, b
}

func TestBadFramesEndTheChannel(t *testing.T) {
	ping, first := frame(framePing, flagOpen, 0, nil), frame(frameWindow, flagOpen, 1, nil)
	for name, sent := range map[string][]byte{
		"a ping":                      ping,
		"a ping after a dropped body": append(frame(frameData, 0, 9, make([]byte, 5000)), ping...),
		"an id of the host's":         frame(frameWindow, flagOpen, 2, nil),
		"an id used before":           slices.Concat(first, frame(frameWindow, flagReset, 1, nil), first),
		"more than the window":        frame(frameData, flagOpen, 1, make([]byte, 1<<20)),
		"junk":                        []byte("not a frame at all"),
	} {
		t.Run(name, func(t *testing.T) {
			host, link := rawGuest(t)
			_, _ = link.Write(sent) // the host may hang up first
			eventually(t, "the channel ends", host.session.IsClosed)
		})
	}
}

func TestAFloodOfStreamsIsBounded(t *testing.T) {
	for name, open := range map[string]func(uint32) []byte{
		"with no header": func(id uint32) []byte { return frame(frameWindow, flagOpen, id, nil) },
		"never closed":   func(id uint32) []byte { return opening(id, header{Kind: kindFlow}) },
		"with more to drop": func(id uint32) []byte {
			return append(opening(id, header{Kind: 99}), frame(frameData, 0, id, []byte("more"))...)
		},
	} {
		for _, deaf := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				host, link := rawGuest(t)
				host.limit = 20
				before := runtime.NumGoroutine()
				go host.Serve(func(*Stream, netip.AddrPort) {})
				if !deaf {
					go func() { _, _ = io.Copy(io.Discard, link) }()
				}
				var flood []byte
				for i := range uint32(30000) {
					flood = append(flood, open(2*i+1)...)
				}
				// A host that cannot answer stops reading.
				_ = link.SetWriteDeadline(time.Now().Add(150 * time.Millisecond))
				_, _ = link.Write(flood)
				if n := runtime.NumGoroutine() - before; n > host.limit+5 {
					t.Errorf("%d more goroutines", n)
				}
				held := 0
				for range host.streams.Range {
					held++
				}
				if held > 2*host.limit {
					t.Errorf("%d streams are held", held)
				}
			})
		}
	}
}

func TestNoSplitHidesAPing(t *testing.T) {
	random, ping := rand.New(rand.NewPCG(1, 2)), frame(framePing, flagOpen, 0, nil)
	for round := range 2000 {
		var sent []byte
		for range random.IntN(5) {
			// A body that looks like a ping is none, and a window's length is no body.
			sent = append(sent, frame(frameData, 0, 1, bytes.Repeat(ping, 3)[:random.IntN(37)])...)
			sent = append(sent, frame(frameWindow, 0, 1, ping)[:frameHeaderSize*random.IntN(2)]...)
		}
		clean, pinged := len(sent), round%2 == 0
		if pinged {
			sent = slices.Concat(sent, ping, frame(frameData, 0, 1, ping))
		}
		var parts [][]byte
		for rest := sent; len(rest) > 0; {
			n := 1 + random.IntN(min(len(rest), 40))
			parts, rest = append(parts, rest[:n]), rest[n:]
		}
		link := &frameFilter{ReadWriteCloser: reads(parts...)}
		got, err := io.ReadAll(link)
		_, again := link.Read(make([]byte, 64))
		if pinged && (!errors.Is(err, errPing) || !errors.Is(again, errPing) || len(got) >= clean+len(ping)) ||
			!pinged && (err != nil || !bytes.Equal(got, sent)) {
			t.Fatalf("%x: %d bytes passed, then %v and %v", parts, len(got), err, again)
		}
	}
}

func FuzzHost(f *testing.F) {
	f.Add(slices.Concat(opening(1, header{Kind: kindFlow, Port: 80}), frame(frameData, flagEnd, 1, []byte("hello"))))
	f.Add(slices.Concat(opening(1, header{Kind: kindRequest}), opening(3, header{Kind: kindStop, Stream: 1}),
		frame(frameWindow, flagReset, 1, nil)))
	f.Add(slices.Concat(frame(frameData, 0, 2, []byte{1, 0, 0, 0}), frame(framePing, flagOpen, 0, nil)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		host, link := rawGuest(t)
		order := must(host.Open())
		go func() { _, _ = ReadStatus(order); order.Close() }()
		go host.Serve(func(s *Stream, _ netip.AddrPort) { s.Receive(s) })
		go func() { _, _ = io.Copy(io.Discard, link) }()
		_, _ = link.Write(sent) // the host may hang up first
		_ = link.(Socket).CloseWrite()
		eventually(t, "the channel ends with its link", host.session.IsClosed)
	})
}

func TestAStatusIsBounded(t *testing.T) {
	var b bytes.Buffer
	_ = Status{Text: strings.Repeat("x", 1<<17)}.Write(&b)
	if s, err := ReadStatus(&b); err != nil || len(s.Text) != maxText {
		t.Errorf("a long text came as %d bytes: %v", len(s.Text), err)
	}
	for _, head := range []string{"\x00\x00\x04\x01", "\x04\x00\x00\x00"} {
		if _, err := ReadStatus(strings.NewReader(head + strings.Repeat("x", 2*maxText))); err == nil {
			t.Errorf("%q was taken", head)
		}
	}
}

func FuzzReadStatus(f *testing.F) {
	for _, seed := range []string{"\x01\x00\x00\x00", "\x00\x7f\x00\x02no more", "\x03\x00\xff\xff", "\x02"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		r := bytes.NewReader(sent)
		s, err := ReadStatus(r)
		var again bytes.Buffer
		_ = s.Write(&again)
		taken := sent[:len(sent)-r.Len()]
		if len(taken) > 4+maxText || err == nil && !bytes.Equal(again.Bytes(), taken) {
			t.Errorf("%x was read as %+v", taken, s)
		}
	})
}
