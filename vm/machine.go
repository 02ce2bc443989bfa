package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"

	"verbot/internal/host/wire"
	"verbot/vm/internal/channel"
)

// The guest need not answer at all, so nothing waits for it for longer than these.
const (
	bootPatience     = 3 * time.Minute
	orderPatience    = time.Minute
	settingPatience  = 3 * time.Second
	shutDownPatience = 30 * time.Second
)

// clockPeriod is how often the guest is told the time, which it loses while the host sleeps.
const clockPeriod = 10 * time.Second

// A machine is a guest with a kernel of its own.
type machine struct {
	hypervisor hypervisor
	channel    *channel.Channel
	capture    capture
	// posts keeps the orders that change the guest in sequence, through a pause too.
	posts    chan post
	patience struct{ order, setting, shutDown time.Duration }
	paused   atomic.Bool
	resumes  atomic.Uint64
	ending   atomic.Bool
	closing  sync.Once
}

type post struct {
	order
	done chan error
}

// CanBoot says what the host lacks for a virtual machine, with how to get it.
func CanBoot(spec Spec) error { return bootError(newHypervisor().check(spec)) }

func bootError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the virtual machine cannot be started: %w", err)
}

// Boot starts a guest in a virtual machine, which runs no command yet. The context can end the start only.
func Boot(ctx context.Context, spec Spec, m Machine) (Guest, error) {
	g, err := boot(ctx, newHypervisor(), spec, m)
	if err != nil {
		return nil, bootError(err)
	}
	return g, nil
}

func boot(ctx context.Context, h hypervisor, spec Spec, m Machine) (*machine, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bootPatience, fmt.Errorf("it did not come up within %v", bootPatience))
	defer cancel()
	if err := h.check(spec); err != nil {
		return nil, err
	}
	lock, err := lockDisk(m.HomeDisk)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	printed, log, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	var said tail
	var logging sync.WaitGroup
	logging.Go(func() {
		defer printed.Close()
		_, _ = io.Copy(&said, printed) // it ends with the machine
	})
	g := &machine{hypervisor: h, posts: make(chan post, 256)}
	g.patience.order, g.patience.setting, g.patience.shutDown = orderPatience, settingPatience, shutDownPatience
	g.capture.route(spec)
	g.capture.resolver.ipv6 = true
	link, shares, err := h.start(ctx, launch{m, spec, lock, log})
	log.Close()
	if err == nil {
		err = g.greet(ctx, link, spec, shares)
	}
	if err != nil {
		h.stop()
		logging.Wait()
		if said.String() != "" {
			err = fmt.Errorf("%w\n%s", err, printable(said.String()))
		}
		return nil, err
	}
	go g.deliver()
	return g, nil
}

// lockDisk waits for a machine that has outlived its host to let go.
func lockDisk(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(3 * lastWords); ; time.Sleep(20 * time.Millisecond) {
		if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return f, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("%s is in use by another machine: %w", path, err), f.Close())
		}
	}
}

// greet waits for the guest's agent, and has it set up the guest.
func (g *machine) greet(ctx context.Context, link io.ReadWriteCloser, spec Spec, shares sharing) (err error) {
	inTime := context.AfterFunc(ctx, func() { link.Close() })
	defer func() {
		if !inTime() {
			err = context.Cause(ctx)
		} else if err != nil {
			link.Close()
		}
	}()
	g.channel, err = channel.Host(link)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("it ended before it came up")
	} else if err != nil {
		return err
	}
	go g.channel.Serve(g.serve)
	o := order{
		Kind: orderBoot, Time: time.Now(), HostPorts: spec.HostPorts, Tags: shares.Tags,
		Layout: layout{
			Home: spec.Home, Mounts: shares.Mounts, Links: spec.Links,
			Files: slices.Concat(networkFiles(), spec.Files, []File{{Path: emptyFile}}),
		},
	}
	if _, guarded := g.hypervisor.(fileGuard); !guarded {
		o.Confined, o.Guards = true, spec.Guards
	}
	return g.do(o)
}

// serve gives a flow of the guest's to the same code as under namespaces, on a socket of its own.
func (g *machine) serve(s *channel.Stream, to netip.AddrPort) {
	if g.ending.Load() {
		return
	}
	if ours, theirs, err := connPair(); err == nil {
		// The stream's slot is held until both are done, or a guest could pile up handlers by dropping its flows.
		var handling sync.WaitGroup
		handling.Go(func() { g.capture.serve(theirs, to) })
		s.Join(ours)
		handling.Wait()
	}
}

func connPair() (a, b *net.UnixConn, err error) {
	a, file, err := wire.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	b, err = wire.Socket(file)
	if err != nil {
		return nil, nil, errors.Join(err, a.Close())
	}
	return a, b, nil
}

// send gives an order, and returns its stream once it has been carried out.
func (g *machine) send(o order) (*channel.Stream, error) {
	s, err := g.channel.Open()
	if err != nil {
		return nil, errEnded
	}
	var status channel.Status
	err = channel.WriteOrder(s, o)
	if err == nil {
		status, err = channel.ReadStatus(s)
	}
	if err == nil && status.State == channel.Done {
		return s, nil
	}
	text := printable(strings.ReplaceAll(status.Text, "\n", "; "))
	s.Close()
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errEnded, err)
	case status.Code == 126 || status.Code == 127:
		return nil, &StartError{text, int(status.Code)}
	}
	return nil, fmt.Errorf("in the virtual machine: %s", text)
}

// printable keeps a guest's words from steering the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (g *machine) do(o order) error {
	s, err := g.send(o)
	if err == nil {
		s.Close()
	}
	return err
}

// ask is send with a limit on how long the guest may take, not counting a pause.
func (g *machine) ask(o order, patience time.Duration) (*channel.Stream, error) {
	var s *channel.Stream
	answered := make(chan error, 1)
	go func() {
		var err error
		s, err = g.send(o)
		answered <- err
	}()
	for {
		resumes := g.resumes.Load()
		select {
		case err := <-answered:
			return s, err
		case <-time.After(patience):
		}
		// A pause, which the guest can bring about by the tripwire, must not put off the end.
		if g.ending.Load() || !g.paused.Load() && g.resumes.Load() == resumes {
			go func() {
				if <-answered == nil {
					s.Close()
				}
			}()
			return nil, fmt.Errorf("the virtual machine has not answered for %v", patience)
		}
	}
}

// post gives an order after those posted before. It waits only a short while for the result: a guest that is
// paused, or that stalls, must not hold up a reload.
func (g *machine) post(o order) error {
	p := post{o, make(chan error, 1)}
	select {
	case g.posts <- p:
	default:
		return errors.New("the virtual machine has stopped taking orders")
	}
	if g.paused.Load() {
		return nil
	}
	select {
	case err := <-p.done:
		return err
	case <-g.channel.Done():
		return errEnded
	case <-time.After(g.patience.setting):
		return nil
	}
}

func (g *machine) deliver() {
	clock := time.NewTicker(clockPeriod)
	defer clock.Stop()
	for {
		select {
		case p := <-g.posts:
			p.Time = time.Now()
			p.done <- g.do(p.order)
		case <-clock.C:
			if !g.paused.Load() {
				_ = g.do(order{Kind: orderClock, Time: time.Now()}) // the next tick tries again
			}
		case <-g.channel.Done():
			return
		}
	}
}

func (g *machine) Pause() error {
	g.paused.Store(true)
	return g.hypervisor.freeze(true)
}

func (g *machine) Resume() error {
	// The time is there before the guest runs again. It follows once more, after whatever else has been waiting.
	go g.do(order{Kind: orderClock, Time: time.Now()}) //nolint:errcheck // the second one reports
	if err := g.hypervisor.freeze(false); err != nil {
		return err
	}
	g.resumes.Add(1)
	g.paused.Store(false)
	return g.post(order{Kind: orderClock})
}

func (g *machine) Guard(guards []Guard) error {
	if files, ok := g.hypervisor.(fileGuard); ok {
		return files.guard(guards)
	} else if g.paused.Load() {
		return nil // they are applied again and again
	}
	return g.post(order{Kind: orderGuard, Guards: guards})
}

func (g *machine) SetHostPorts(ports []PortRange) error {
	g.capture.hostPorts.Store(&ports)
	return g.post(order{Kind: orderHostPorts, HostPorts: ports})
}

func (g *machine) WriteHome(name string, content []byte) error {
	return g.post(order{Kind: orderWriteHome, File: File{name, content}})
}

func (g *machine) ReadHome(name string) ([]byte, error) {
	s, err := g.ask(order{Kind: orderReadHome, File: File{Path: name}}, g.patience.order)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.SetReadDeadline(time.Now().Add(g.patience.order)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(s, make([]byte, 1)); errors.Is(err, io.EOF) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return readLimited(s, name)
}

func (g *machine) RemoveHome(name string) error {
	return g.post(order{Kind: orderRemoveHome, File: File{Path: name}})
}

func (g *machine) Dial(port uint16) (net.Conn, error) {
	s, err := g.ask(order{Kind: orderDial, Port: port}, g.patience.order)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := connPair()
	if err != nil {
		s.Close()
		return nil, err
	}
	go func() {
		defer s.Close()
		s.Join(ours)
	}()
	return theirs, nil
}

func (g *machine) Close() {
	g.closing.Do(func() {
		g.ending.Store(true)
		if !g.paused.Load() || g.wakeToEnd() {
			if s, err := g.ask(order{Kind: orderShutDown}, g.patience.shutDown); err == nil { // else the disks' journals have to do
				s.Close()
			}
		}
		g.hypervisor.stop()
		g.channel.Close()
	})
}

// wakeToEnd lets a paused guest write out its disks, if it can be kept from the host's files meanwhile.
func (g *machine) wakeToEnd() bool {
	files, ok := g.hypervisor.(fileGuard)
	return ok && files.withdraw() == nil && g.hypervisor.freeze(false) == nil && g.paused.Swap(false)
}
