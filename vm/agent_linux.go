package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"verbot/vm/internal/channel"
)

// RunAgent runs a virtual machine's guest agent and never returns, if this is the first process that the kernel has started.
// Otherwise it does nothing.
//
// The agent has no more trust than the commands that it starts: they are root, and could replace it.
func RunAgent() {
	if os.Getpid() != 1 || os.Args[0] != "/init" {
		return
	}
	a := &agent{commands: map[uint32]*command{}}
	if err := a.run(); err != nil {
		fmt.Fprintln(os.Stderr, "verbot-guest:", err)
	}
	a.shutDown()
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF) // if this fails, the kernel panics when PID 1 exits, which also ends the machine
	os.Exit(1)
}

// An agent carries out the host's requests inside a virtual machine.
type agent struct {
	channel *channel.Channel

	// These are set at the boot.
	layout  layout
	root    *rootFS
	network *network
	user    *syscall.Credential

	mu       sync.Mutex
	commands map[uint32]*command
}

// run returns when the host has gone.
func (a *agent) run() error {
	signal.Notify(make(chan os.Signal, 1)) // no signal may end the first process
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	go func() {
		for range children {
			a.reap()
		}
	}()
	link, err := a.openLink()
	if err != nil {
		return err
	}
	a.channel, err = channel.Guest(link)
	if err != nil {
		return err
	}
	a.channel.Serve(a.serve)
	return nil
}

func (a *agent) serve(s *channel.Stream, _ netip.AddrPort) {
	req, err := channel.ReadRequest[agentRequest](s)
	var rest func()
	if err == nil {
		rest, err = a.handle(req, s)
	}
	status := channel.Status{State: channel.Done}
	if err != nil {
		status = channel.Status{State: channel.Failed, Text: err.Error()}
	}
	if failed, ok := errors.AsType[*StartError](err); ok {
		status.Code = uint8(failed.Code)
	}
	_ = status.Write(s) // a host that has gone ends the machine
	if err == nil && rest != nil {
		rest()
	}
}

// handle carries out a request. It may return a function that goes on using the stream after the status has been sent.
func (a *agent) handle(req agentRequest, s *channel.Stream) (rest func(), err error) {
	switch req.Kind {
	case agentBoot:
		return nil, a.boot(req)
	case agentExec:
		return a.exec(req, s)
	case agentAttach, agentSignal, agentResize:
		return a.controlCommand(req, s)
	case agentDial:
		conn, err := dialLoopback(req.Port)
		return func() { s.Join(conn) }, err
	case agentGuard:
		return nil, a.root.guard(req.Guards)
	case agentHostPorts:
		return nil, a.network.redirect(req.HostPorts)
	case agentWriteHome:
		return nil, a.writeHome(req.File)
	case agentReadHome:
		content, err := readHome(a.layout.Home, req.File.Path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return func() { _, _ = s.Write(append([]byte{1}, content...)) }, err // the host may have given up
	case agentRemoveHome:
		return nil, removeHome(a.layout.Home, req.File.Path)
	case agentSetClock:
		return nil, setClock(req.Time)
	case agentShutDown:
		a.shutDown()
		return nil, nil
	}
	return nil, fmt.Errorf("unknown request %d", req.Kind)
}

// setClock leaves a clock alone that is nearly right, since the host's time was delayed in transit.
func setClock(now time.Time) error {
	behind := time.Until(now)
	if -2*time.Second < behind && behind < 100*time.Millisecond {
		return nil
	}
	return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano())))
}

func (a *agent) writeHome(f File) error {
	if err := writeHome(a.layout.Home, f.Path, f.Content); err != nil || a.user == nil {
		return err
	}
	home, err := os.OpenRoot(a.layout.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	for name := f.Path; name != "." && err == nil; name = filepath.Dir(name) {
		err = home.Lchown(name, int(a.user.Uid), int(a.user.Gid))
	}
	return err
}

// forward carries a connection that the guest has made to the host.
func (a *agent) forward(conn net.Conn, to netip.AddrPort) {
	defer conn.Close()
	if !to.IsValid() {
		return
	}
	if s, err := a.channel.Dial(to); err == nil {
		defer s.Close()
		s.Join(conn.(*net.TCPConn))
	}
}

// resolve forwards a DNS query to the host, which must know the name behind each address.
func (a *agent) resolve(query []byte) []byte {
	s, err := a.channel.Dial(netip.AddrPortFrom(slotAddr(synthetic4, resolverSlot), dnsPort))
	if err != nil {
		return nil
	}
	defer s.Close()
	if writeDNS(s, query) != nil {
		return nil
	}
	response, _ := readDNS(s) // the client asks again
	return response
}
