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
	first, err := wire.FromFile[order, report](os.NewFile(3, "client"))
	if err == nil {
		err = supervise(first, os.NewFile(4, "lock"))
		oauth.Settle(time.Minute) // the answer to a refresh cannot be had again
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbot:", err)
		os.Exit(ExitFailure)
	}
	os.Exit(0)
}

// A supervisor is the front of a workspace that has a guest.
type supervisor struct {
	host
	lock   *os.File
	layout *layout
	keeper *project.Keeper
	guest  vm.Guest
	// guestKnown is closed once guest has been set. A virtual machine can send traffic before that.
	guestKnown chan struct{}
	published  publisher
	stop       context.CancelFunc
	watching   sync.WaitGroup
	// farewells counts the clients that have yet to be told how their command ended.
	farewells sync.WaitGroup
	over      chan struct{}

	mu      sync.Mutex
	clients []*client
	ending  bool
	// cause is why the workspace was ended under its commands.
	cause error
}

func supervise(first *serverConn, lock *os.File) error {
	o, files, err := first.Receive()
	if err != nil {
		return err
	}
	s := &supervisor{lock: lock, over: make(chan struct{}), guestKnown: make(chan struct{})}
	s.Workspace, s.loader, s.front = &o.Workspace, o.Workspace.Loader(), s
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	c := s.admit(first, o)
	starting, interruption := c.watchStart()
	err = s.open(ctx, starting)
	if signal := interruption(); signal != 0 {
		s.leave(c, report{Kind: exited, Code: 128 + int(signal)})
	} else if err != nil {
		s.leave(c, failure(err))
	} else {
		s.onSignal()
		s.run(c, o, files)
	}
	<-s.over
	s.farewells.Wait()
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
	if err := s.start(p); err != nil {
		return err
	}
	s.layout, err = s.layOut(from != nil)
	if err != nil {
		return err
	}
	for _, warning := range s.layout.warnings {
		s.say("warning: %s", warning)
	}
	s.keeper, err = s.layout.survey.Keep()
	if err != nil {
		return err
	}
	s.layout.Guards, s.layout.Handle = s.keeper.Guards(), s.handle
	s.layout.Lookup, s.layout.GuardFailed = s.newRecordResolver().Lookup, s.noteGuardFailure
	if err := s.startGuest(starting, from, prepared); err != nil {
		return err
	}
	s.watching.Go(func() { s.keeper.Watch(ctx, s.guard, s.rewritten) })
	if err := s.writeClientSettings(); err != nil {
		return err
	}
	s.bringAgentSettings()
	s.trustCAInNSS()
	if err := s.published.set(s.current.Load().Publish, s.guest); err != nil {
		return err
	}
	return s.serve(ctx)
}

// startGuest starts a virtual machine from an image, or the prepared namespaces if there is none.
func (s *supervisor) startGuest(ctx context.Context, from *image.Image, prepared *vm.Preparation) (err error) {
	defer close(s.guestKnown)
	if from == nil {
		s.guest, err = prepared.Start(s.layout.Spec)
		return err
	}
	s.guest, err = s.boot(ctx, from)
	if err != nil {
		return err
	}
	return s.guest.Guard(s.keeper.Guards()) // those that the host has taken off in the seconds of the boot
}

// onSignal ends the workspace in good order when the supervisor is told to.
func (s *supervisor) onSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() { s.abort(fmt.Errorf("the workspace was ended by a signal (%v)", <-signals)) }()
}

func (s *supervisor) handle(conn net.Conn, host string, port uint16) {
	<-s.guestKnown
	name, err := protocols.ParseHost(host)
	if err != nil || s.guest == nil {
		conn.Close()
		return
	}
	s.proxy.ServeFlow(conn, protocols.Endpoint{Host: name, Port: port})
}

// guard ends the workspace if its guards cannot be kept up.
func (s *supervisor) guard(guards []vm.Guard) {
	if err := s.guest.Guard(guards); err != nil {
		s.noteGuardFailure(err)
		s.guest.Close()
	}
}

func (s *supervisor) noteGuardFailure(err error) {
	s.noteCause(fmt.Errorf("the workspace was ended, since a file could not be protected: %w", err))
}

// rewritten reports a change that may have slipped in while the host had a guard off.
func (s *supervisor) rewritten(path string) {
	message := path + " was written in place, which git never does; unless that was your editor, read it before you run git on the host"
	s.event(trace.Policy, message)
	s.say("warning: %s", message)
}

// abort ends the guest under its commands, whose clients are then told why.
func (s *supervisor) abort(cause error) {
	s.noteCause(cause)
	s.guest.Close()
}

// noteCause keeps the first reason for the guest's end.
func (s *supervisor) noteCause(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause = cause
	}
}

// shutDown leaves nothing behind, and lets the next run start.
func (s *supervisor) shutDown() {
	s.stop()
	s.published.close()
	if s.guest != nil {
		s.guest.Close()
	}
	s.watching.Wait()
	if s.keeper != nil {
		s.keeper.Close()
	}
	if err := s.seals.lift(s.Project); err != nil {
		s.say("warning: %v", err)
	}
	s.close()
	if s.Project.GitDir == "" && s.Project.Note == "" && hostpath.Exists(filepath.Join(s.Project.Root, ".git")) {
		s.say("warning: the guest made a git repository here; read .git/config and .git/hooks before you run git on the host")
	}
	s.lock.Close()
	close(s.over)
}

func (s *supervisor) tell(r report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		c.tell(r)
	}
}

func (s *supervisor) traced(r *trace.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		if c.attended {
			c.tally.add(r)
		}
	}
}

func (s *supervisor) reloaded(old, next *applied) error {
	if err := s.seals.place(s.Name, s.Project, next.Policy, s.layout.writable); err != nil {
		s.abort(fmt.Errorf("the workspace was ended, since %w", err))
	}
	s.layout.guardInputs(next.Policy, s.keeper.Restrict)
	for _, path := range append(secretFiles(next.Policy), next.LoginFolders...) {
		if s.layout.shows(path) {
			s.keeper.Restrict(path, vm.Hidden)
		}
	}
	s.guard(s.keeper.Guards())
	err := errors.Join(s.writeClientSettings(), s.guest.SetHostPorts(hostPorts(next.Policy)), s.published.set(next.Publish, s.guest))
	if !slices.Equal(old.Shares, next.Shares) {
		err = errors.Join(err, errors.New("the shares stay as they were until the workspace is started again"))
	}
	if !old.Machine.Equal(next.Machine) {
		err = errors.Join(err, errors.New("the isolation and the machine's settings stay as they were until the workspace is "+
			"started again"))
	}
	return err
}

func (s *supervisor) freeze(frozen bool) error {
	if frozen {
		return s.guest.Pause()
	}
	return s.guest.Resume()
}

func (s *supervisor) halt(cause error) { s.abort(cause) }

func (s *supervisor) unanswered() {
	s.mu.Lock()
	attended := slices.ContainsFunc(s.clients, func(c *client) bool { return c.attended })
	s.mu.Unlock()
	if !attended {
		s.abort(fmt.Errorf("the tripwire paused the workspace, and nobody resumed it within ask-timeout (%v), so the run was ended",
			s.current.Load().AskTimeout))
	}
}
