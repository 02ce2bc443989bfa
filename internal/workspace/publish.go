package workspace

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"

	"verbot/internal/host/wire"
	"verbot/vm"
)

// A portPublisher forwards ports on the host's loopback to the guest.
type portPublisher struct {
	mu        sync.Mutex
	listeners map[uint16][]net.Listener
	closed    bool
}

func (p *portPublisher) set(ports []uint16, guest vm.Guest) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port, listeners := range p.listeners {
		if !slices.Contains(ports, port) {
			for _, l := range listeners {
				l.Close()
			}
			delete(p.listeners, port)
		}
	}
	if p.listeners == nil {
		p.listeners = map[uint16][]net.Listener{}
	}
	var errs []error
	for _, port := range ports {
		if p.listeners[port] == nil && !p.closed {
			errs = append(errs, p.open(port, guest))
		}
	}
	return errors.Join(errs...)
}

func (p *portPublisher) open(port uint16, guest vm.Guest) error {
	for i, addr := range []string{"127.0.0.1", "::1"} {
		l, err := net.Listen("tcp", net.JoinHostPort(addr, strconv.Itoa(int(port))))
		if err != nil && i == 0 {
			return fmt.Errorf("port %d cannot be published: %w; publish a free port, from 1024 up", port, err)
		}
		if err != nil {
			break // browsers fall back to IPv4
		}
		p.listeners[port] = append(p.listeners[port], l)
		go wire.Accept(l, func(outer net.Conn) {
			defer outer.Close()
			if inner, err := guest.Dial(port); err == nil {
				defer inner.Close()
				pipe(outer.(halfCloser), inner.(halfCloser))
			}
		})
	}
	return nil
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func pipe(a, b halfCloser) {
	var both sync.WaitGroup
	for from, to := range map[halfCloser]halfCloser{a: b, b: a} {
		both.Go(func() {
			if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
				to.Close()
			}
		})
	}
	both.Wait()
}

func (p *portPublisher) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.set(nil, nil) // closing cannot fail
}
