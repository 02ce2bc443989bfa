package workspace

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"verbot/internal/agent/oauth"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
	"verbot/internal/host/wire"
	"verbot/internal/trace"
	"verbot/protocols"
	"verbot/vm"
	"verbot/vm/image"
)

// supervisorName is the name under which verbot is started again to hold a workspace. Descriptor 3 is its
// first client, and 4 the workspace's lock.
const supervisorName = "verbot-workspace"

// Init must be the first call in main. In a process that verbot has started as part of a workspace,
// it does that process's work and never returns.
func Init() {
	vm.Init()
	if len(os.Args) != 2 || os.Args[0] != supervisorName {
		return
	}
	syscall.CloseOnExec(4)
	first, err := wire.FromFile[request, report](os.NewFile(3, "client"))
	if err == nil {
		err = supervise(first, os.NewFile(4, "lock"))
		oauth.WaitForUpdates(time.Minute) // the response to a token refresh cannot be fetched again
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbot:", err)
		os.Exit(ExitFailure)
	}
	os.Exit(0)
}

// A supervisor is the frontend of a workspace that has a guest.
type supervisor struct {
	*host
	seals     sealSet
	lock      *os.File
	layout    *layout
	protector *project.Protector
	guest     vm.Guest
	// guestReady is closed once guest has been set. A virtual machine can send traffic before that.
	guestReady chan struct{}
	publisher  portPublisher
	stop       context.CancelFunc
	watching   sync.WaitGroup
	// senders counts the goroutines that still have reports to send to a client.
	senders sync.WaitGroup
	done    chan struct{}

	mu      sync.Mutex
	clients []*client
	ending  bool
	// cause is why the workspace was ended while commands were running.
	cause error
}

func supervise(first *serverConn, lock *os.File) error {
	req, files, err := first.Receive()
	if err != nil {
		return err
	}
	s := &supervisor{lock: lock, done: make(chan struct{}), guestReady: make(chan struct{})}
	s.host = newHost(&req.Workspace, s)
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	c := s.addClient(first, req)
	starting, interruption := c.watchStart()
	err = s.open(ctx, starting)
	if signal := interruption(); signal != 0 {
		s.removeClient(c, report{Kind: reportExited, Code: 128 + int(signal)})
	} else if err != nil {
		s.removeClient(c, errorReport(err))
	} else {
		s.abortOnSignal()
		s.run(c, req, files)
	}
	<-s.done
	s.senders.Wait()
	return nil
}

// open starts the workspace, which lasts until ctx ends. starting can cut a boot short.
func (s *supervisor) open(ctx, starting context.Context) (err error) {
	p, err := s.loadPolicy()
	if err != nil {
		return err
	}
	from, err := s.findImage(p)
	if err != nil {
		return err
	}
	var prepared *vm.Preparation
	if from == nil {
		prepared = vm.Prepare(hostPorts(p))
		defer prepared.Discard()
	}
	if err := s.start(p, startOptions{}); err != nil {
		return err
	}
	s.layout, err = s.layOut(from != nil)
	if err != nil {
		return err
	}
	for _, warning := range s.layout.warnings {
		s.user.warnf("%s", warning)
	}
	s.protector, err = s.layout.guardPlan.Protect()
	if err != nil {
		return err
	}
	s.layout.Guards = s.protector.Guards()
	s.layout.Handle = s.serveFlow
	s.layout.Lookup = s.newRecordResolver().Lookup
	s.layout.GuardFailed = s.recordGuardFailure
	if err := s.startGuest(starting, from, prepared); err != nil {
		return err
	}
	s.watching.Go(func() { s.protector.Watch(ctx, s.applyGuards, s.warnRewritten) })
	if err := s.writeClientSettings(); err != nil {
		return err
	}
	s.copyAgentSettings()
	s.trustCAInNSS()
	if err := s.publisher.set(s.current.Load().Publish, s.guest); err != nil {
		return err
	}
	return s.serve(ctx)
}

// startGuest starts a virtual machine from an image, or the prepared namespaces if there is none.
func (s *supervisor) startGuest(ctx context.Context, from *image.Image, prepared *vm.Preparation) (err error) {
	defer close(s.guestReady)
	if from == nil {
		s.guest, err = prepared.Start(s.layout.Spec)
		return err
	}
	s.guest, err = s.boot(ctx, from)
	if err != nil {
		return err
	}
	return s.guest.Guard(s.protector.Guards()) // the host may have replaced guarded files during the boot
}

// abortOnSignal shuts the workspace down cleanly when the supervisor gets a signal.
func (s *supervisor) abortOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() { s.abort(fmt.Errorf("the workspace was ended by a signal (%v)", <-signals)) }()
}

func (s *supervisor) serveFlow(conn net.Conn, host string, port uint16) {
	<-s.guestReady
	name, err := protocols.ParseHost(host)
	if err != nil || s.guest == nil {
		conn.Close()
		return
	}
	s.proxy.ServeFlow(conn, protocols.Endpoint{Host: name, Port: port})
}

// applyGuards mounts the guards again, and ends the workspace if that fails.
func (s *supervisor) applyGuards(guards []vm.Guard) {
	if err := s.guest.Guard(guards); err != nil {
		s.recordGuardFailure(err)
		s.guest.Close()
	}
}

func (s *supervisor) recordGuardFailure(err error) {
	s.recordCause(fmt.Errorf("the workspace was ended, since a file could not be protected: %w", err))
}

// warnRewritten warns of a write that the guest may have made while a guard was briefly unmounted.
func (s *supervisor) warnRewritten(path string) {
	message := path + " was written in place, which git never does; unless that was your editor, read it before you run git on the host"
	s.tracer.event(trace.Policy, message)
	s.user.warnf("%s", message)
}

// abort ends the guest while commands are running. Their clients are told the cause.
func (s *supervisor) abort(cause error) {
	s.recordCause(cause)
	s.guest.Close()
}

// recordCause keeps the first reason for the guest's end.
func (s *supervisor) recordCause(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause = cause
	}
}

// shutDown leaves nothing behind, and lets the next run start.
func (s *supervisor) shutDown() {
	s.stop()
	s.publisher.close()
	if s.guest != nil {
		s.guest.Close()
	}
	s.watching.Wait()
	if s.protector != nil {
		s.protector.Close()
	}
	if err := s.seals.removeAll(s.Project); err != nil {
		s.user.warnf("%v", err)
	}
	s.close()
	if s.Project.GitDir == "" && s.Project.Warning == "" && hostpath.Exists(filepath.Join(s.Project.Root, ".git")) {
		s.user.warnf("the guest made a git repository here; read .git/config and .git/hooks before you run git on the host")
	}
	s.lock.Close()
	close(s.done)
}

func (s *supervisor) sendReport(r report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		c.sendReport(r)
	}
}

func (s *supervisor) countTraffic(r *trace.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		if c.attended {
			c.traffic.add(r)
		}
	}
}

func (s *supervisor) policyReloaded(old, next *activePolicy) error {
	if err := s.seals.sealFiles(s.Name, s.Project, next.Policy, s.layout.writable); err != nil {
		s.abort(fmt.Errorf("the workspace was ended, since %w", err))
	}
	s.layout.guardInputs(next.Policy, s.protector.Restrict)
	for _, path := range append(secretFiles(next.Policy), next.LoginFolders...) {
		if s.layout.exposes(path) {
			s.protector.Restrict(path, vm.Hidden)
		}
	}
	s.applyGuards(s.protector.Guards())
	err := errors.Join(s.writeClientSettings(), s.guest.SetHostPorts(hostPorts(next.Policy)), s.publisher.set(next.Publish, s.guest))
	if !slices.Equal(old.Shares, next.Shares) {
		err = errors.Join(err, errors.New("the shares stay as they were until the workspace is started again"))
	}
	if !old.Machine.Equal(next.Machine) {
		err = errors.Join(err, errors.New("the isolation and the machine's settings stay as they were until the workspace is "+
			"started again"))
	}
	return err
}

func (s *supervisor) setPaused(paused bool) error {
	if paused {
		return s.guest.Pause()
	}
	return s.guest.Resume()
}

func (s *supervisor) tripTimedOut() {
	s.mu.Lock()
	attended := slices.ContainsFunc(s.clients, func(c *client) bool { return c.attended })
	s.mu.Unlock()
	if !attended {
		s.abort(fmt.Errorf("the tripwire paused the workspace, and nobody resumed it within ask-timeout (%v), so the run was ended",
			s.current.Load().AskTimeout))
	}
}
