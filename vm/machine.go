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

// The guest is not trusted to respond, so every wait for it has a timeout.
const (
	bootTimeout     = 3 * time.Minute
	requestTimeout  = time.Minute
	updateTimeout   = 3 * time.Second
	shutDownTimeout = 30 * time.Second
)

// clockPeriod is how often the guest is told the time, which it loses while the host sleeps.
const clockPeriod = 10 * time.Second

// A machine is a guest with a kernel of its own.
type machine struct {
	hypervisor hypervisor
	channel    *channel.Channel
	capture    capture
	// queue keeps the requests that change the guest in order, also across a pause.
	queue    chan queuedRequest
	timeouts struct{ request, update, shutDown time.Duration }
	paused   atomic.Bool
	resumes  atomic.Uint64
	ending   atomic.Bool
	closing  sync.Once
}

type queuedRequest struct {
	agentRequest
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
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("it did not come up within %v", bootTimeout))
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
	var console tailBuffer
	var logging sync.WaitGroup
	logging.Go(func() {
		defer printed.Close()
		_, _ = io.Copy(&console, printed) // it ends with the machine
	})
	g := &machine{hypervisor: h, queue: make(chan queuedRequest, 256)}
	g.timeouts.request = requestTimeout
	g.timeouts.update = updateTimeout
	g.timeouts.shutDown = shutDownTimeout
	g.capture.configure(spec)
	g.capture.resolver.ipv6 = true
	link, shares, err := h.start(ctx, launchConfig{m, spec, lock, log})
	log.Close()
	if err == nil {
		err = g.handshake(ctx, link, spec, shares)
	}
	if err != nil {
		h.stop()
		logging.Wait()
		if console.String() != "" {
			err = fmt.Errorf("%w\n%s", err, printable(console.String()))
		}
		return nil, err
	}
	go g.sendQueued()
	return g, nil
}

// lockDisk locks a disk. It waits a while, since a machine whose host was killed may still be flushing it.
func lockDisk(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(wokenFlushGracePeriod + 2*flushGracePeriod); ; time.Sleep(20 * time.Millisecond) {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("%s is in use by another machine: %w", path, err), f.Close())
		}
	}
}

// handshake waits for the guest's agent, and has it set up the guest.
func (g *machine) handshake(ctx context.Context, link io.ReadWriteCloser, spec Spec, shares sharedFolders) (err error) {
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
	}
	if err != nil {
		return err
	}
	go g.channel.Serve(g.serveFlow)
	req := agentRequest{
		Kind: agentBoot, Time: time.Now(), HostPorts: spec.HostPorts, Tags: shares.Tags,
		Layout: layout{
			Home: spec.Home, Mounts: shares.Mounts, Links: spec.Links,
			Files: slices.Concat(networkFiles(), spec.Files, []File{{Path: emptyFile}}),
		},
	}
	if _, guarded := g.hypervisor.(guardingHypervisor); !guarded {
		req.Confined, req.Guards = true, spec.Guards
	}
	return g.do(req)
}

// serveFlow passes a connection of the guest's to capture, on a socket of its own, as in namespaces.
func (g *machine) serveFlow(s *channel.Stream, to netip.AddrPort) {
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

// send sends a request, and returns its stream once the agent has carried it out.
func (g *machine) send(req agentRequest) (*channel.Stream, error) {
	s, err := g.channel.Open()
	if err != nil {
		return nil, errEnded
	}
	var status channel.Status
	err = channel.WriteRequest(s, req)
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

// printable replaces control characters in the guest's text, which could otherwise steer the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (g *machine) do(req agentRequest) error {
	s, err := g.send(req)
	if err == nil {
		s.Close()
	}
	return err
}

// sendWithTimeout is send with a limit on how long the guest may take, not counting a pause.
func (g *machine) sendWithTimeout(req agentRequest, timeout time.Duration) (*channel.Stream, error) {
	var s *channel.Stream
	answered := make(chan error, 1)
	go func() {
		var err error
		s, err = g.send(req)
		answered <- err
	}()
	for {
		resumes := g.resumes.Load()
		select {
		case err := <-answered:
			return s, err
		case <-time.After(timeout):
		}
		// A pause, which the guest can bring about by the tripwire, must not put off the end.
		if g.ending.Load() || !g.paused.Load() && g.resumes.Load() == resumes {
			go func() {
				if <-answered == nil {
					s.Close()
				}
			}()
			return nil, fmt.Errorf("the virtual machine has not answered for %v", timeout)
		}
	}
}

// enqueue sends a request after those queued before it. It waits only briefly for the result: a guest that is paused, or that
// stalls, must not hold up a reload.
func (g *machine) enqueue(req agentRequest) error {
	p := queuedRequest{req, make(chan error, 1)}
	select {
	case g.queue <- p:
	default:
		return errors.New("the virtual machine has stopped taking requests")
	}
	if g.paused.Load() {
		return nil
	}
	select {
	case err := <-p.done:
		return err
	case <-g.channel.Done():
		return errEnded
	case <-time.After(g.timeouts.update):
		return nil
	}
}

func (g *machine) sendQueued() {
	clock := time.NewTicker(clockPeriod)
	defer clock.Stop()
	for {
		select {
		case p := <-g.queue:
			p.Time = time.Now()
			p.done <- g.do(p.agentRequest)
		case <-clock.C:
			if !g.paused.Load() {
				_ = g.do(agentRequest{Kind: agentSetClock, Time: time.Now()}) // the next tick tries again
			}
		case <-g.channel.Done():
			return
		}
	}
}

func (g *machine) Pause() error {
	g.paused.Store(true)
	return g.hypervisor.setPaused(true)
}

func (g *machine) Resume() error {
	// Send the time now, so that it is waiting when the guest runs again. It is sent once more after the queued requests.
	go g.do(agentRequest{Kind: agentSetClock, Time: time.Now()}) //nolint:errcheck // the second one reports
	if err := g.hypervisor.setPaused(false); err != nil {
		return err
	}
	g.resumes.Add(1)
	g.paused.Store(false)
	return g.enqueue(agentRequest{Kind: agentSetClock})
}

func (g *machine) Guard(guards []Guard) error {
	if files, ok := g.hypervisor.(guardingHypervisor); ok {
		return files.guard(guards)
	}
	if g.paused.Load() {
		return nil // they are applied again and again
	}
	return g.enqueue(agentRequest{Kind: agentGuard, Guards: guards})
}

func (g *machine) SetHostPorts(ports []PortRange) error {
	g.capture.hostPorts.Store(&ports)
	return g.enqueue(agentRequest{Kind: agentHostPorts, HostPorts: ports})
}

func (g *machine) WriteHome(name string, content []byte) error {
	return g.enqueue(agentRequest{Kind: agentWriteHome, File: File{name, content}})
}

func (g *machine) ReadHome(name string) ([]byte, error) {
	s, err := g.sendWithTimeout(agentRequest{Kind: agentReadHome, File: File{Path: name}}, g.timeouts.request)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.SetReadDeadline(time.Now().Add(g.timeouts.request)); err != nil {
		return nil, err
	}
	_, err = io.ReadFull(s, make([]byte, 1))
	if errors.Is(err, io.EOF) {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	return readLimited(s, name)
}

func (g *machine) RemoveHome(name string) error {
	return g.enqueue(agentRequest{Kind: agentRemoveHome, File: File{Path: name}})
}

func (g *machine) Dial(port uint16) (net.Conn, error) {
	s, err := g.sendWithTimeout(agentRequest{Kind: agentDial, Port: port}, g.timeouts.request)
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
		if !g.paused.Load() || g.resumeForShutdown() {
			s, err := g.sendWithTimeout(agentRequest{Kind: agentShutDown}, g.timeouts.shutDown)
			if err == nil { // otherwise the disks recover from their journals
				s.Close()
			}
		}
		g.hypervisor.stop()
		g.channel.Close()
	})
}

// resumeForShutdown lets a paused guest flush its disks, if it can be kept from the host's files meanwhile.
func (g *machine) resumeForShutdown() bool {
	files, ok := g.hypervisor.(guardingHypervisor)
	return ok && files.stopFileServer() == nil && g.hypervisor.setPaused(false) == nil && g.paused.Swap(false)
}
