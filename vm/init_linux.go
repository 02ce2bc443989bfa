package vm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"verbot/internal/host/wire"
)

// initName is the name under which a program is started again as a guest's first process.
const initName = "verbot-init"

func isInit() bool { return len(os.Args) == 1 && os.Args[0] == initName && os.Getpid() == 1 }

func init() {
	if isInit() {
		runtime.LockOSThread() // only a package's init can claim the main thread
	}
}

func startInit(control *os.File, asRoot bool) (*exec.Cmd, error) {
	mapped := func(id int) []syscall.SysProcIDMap {
		if asRoot {
			return []syscall.SysProcIDMap{{ContainerID: 0, HostID: id, Size: 1}}
		}
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{initName}, Dir: "/",
		Env:        []string{"GOGC=200"}, // none of ours, and no collection before the first command
		ExtraFiles: []*os.File{control},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid: true,
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
				unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
			UidMappings: mapped(os.Geteuid()),
			GidMappings: mapped(os.Getegid()),
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE},
		},
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("creating namespaces: %w", errors.Unwrap(err))
	}
	return cmd, nil
}

// Init must be the first call in the main function of a program that uses Start. In the process that Start
// makes, it runs the guest and never returns.
//
// That process is PID 1. Its main thread gives up every privilege, and starts the commands, which inherit that.
// Its other threads keep their capabilities in the guest's namespaces, to restore a guard or open a host port.
// The commands cannot reach them, since the process is not dumpable.
func Init() {
	if len(os.Args) > 1 && os.Args[0] == leaderName && os.Getppid() == 1 {
		os.Exit(runSessionLeader(os.Args[1:]))
	}
	if !isInit() {
		return
	}
	conn, err := wire.FromFile[initRequest, initReply](os.NewFile(3, "control"))
	if err == nil {
		(&initProcess{conn: conn, commands: map[int]int{}}).run()
	}
	os.Exit(1) // the host has gone, and the kernel now ends the rest of the guest
}

type initProcess struct {
	conn    *wire.Conn[initRequest, initReply]
	root    *rootFS
	network *network
	// commands has the request that started each running command, by its process id.
	commands map[int]int
	// stoppedBeforePause is nil unless the guest is paused. It marks the processes that were already stopped, which resume leaves
	// so.
	stoppedBeforePause map[int]bool
	// pausedMachine is nil unless the commands run a virtual machine that is paused.
	pausedMachine *pausedMachine
}

type receivedRequest struct {
	initRequest
	files []*os.File
}

func (p *initProcess) run() {
	signal.Notify(make(chan os.Signal, 1)) // a guest can signal PID 1, which must not end it
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)

	first, _, err := p.conn.Receive()
	if err == nil && first.Op == opNetwork {
		var sockets []*os.File
		p.network, sockets, err = buildNetwork(first.HostPorts)
		p.sendReply(first, initReply{files: sockets}, err)
		if err == nil {
			first, _, err = p.conn.Receive()
		}
	}
	if err != nil {
		return
	}
	err = p.build(first)
	p.sendReply(first, initReply{}, err)
	if err != nil {
		return
	}
	requests := make(chan receivedRequest)
	go p.servePrivileged(requests)
	for {
		select {
		case <-children:
			p.reap()
		case req, ok := <-requests:
			if !ok {
				p.waitForFlush(children, first.Layout.ForHypervisor)
				return
			}
			p.serve(req)
		}
	}
}

// waitForFlush gives a virtual machine whose host has been killed the time to write out its disks.
func (p *initProcess) waitForFlush(children <-chan os.Signal, forHypervisor bool) {
	limit := flushGracePeriod
	if p.pausedMachine.wake() {
		limit = wokenFlushGracePeriod // it has more to catch up on, and can no longer reach the host's files
	}
	for over := time.After(limit); forHypervisor && len(p.commands) > 0; p.reap() {
		select {
		case <-children:
		case <-over:
			return
		}
	}
}

func (p *initProcess) build(req initRequest) (err error) {
	if err := unix.Sethostname([]byte(hostname)); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	p.root, err = buildRoot(req.Layout)
	if err != nil {
		return err
	}
	if err := p.root.guard(req.Guards); err != nil {
		return err
	}
	return confineThread(req.Layout.ForHypervisor)
}

// servePrivileged serves the requests that need capabilities, and passes the rest to the main thread.
func (p *initProcess) servePrivileged(rest chan<- receivedRequest) {
	defer close(rest)
	for {
		req, files, err := p.conn.Receive()
		if err != nil {
			return
		}
		switch req.Op {
		case opGuard:
			p.sendReply(req, initReply{}, p.root.guard(req.Guards))
		case opHostPorts:
			p.sendReply(req, initReply{}, p.network.redirect(req.HostPorts))
		case opDial:
			go func() {
				socket, err := loopbackFile(req.Port)
				p.sendReply(req, initReply{files: socket}, err)
			}()
		default:
			rest <- receivedRequest{req, files}
		}
	}
}

func (p *initProcess) serve(req receivedRequest) {
	defer wire.Close(req.files...)
	var r initReply
	var err error
	switch req.Op {
	case opExec:
		r, err = startCommand(req.Exec, req.files, nil)
		if err == nil {
			p.commands[r.PID] = req.ID
		}
	case opSignal:
		_, running := p.commands[req.PID]
		if running && (p.stoppedBeforePause == nil || req.Signal != unix.SIGCONT) {
			err = signalCommand(req.PID, req.Signal)
		}
	case opPause:
		p.pause()
	case opResume:
		p.resume()
	case opWakeOnExit:
		err = p.setPausedMachine(req)
	default:
		err = fmt.Errorf("unknown request %d", req.Op)
	}
	p.sendReply(req.initRequest, r, err)
}

func (p *initProcess) sendReply(req initRequest, r initReply, err error) {
	defer wire.Close(r.files...)
	r.ID = req.ID
	if err != nil {
		r.Failure = err.Error()
		r.Errno, _ = errors.AsType[syscall.Errno](err)
	}
	_ = p.conn.Send(r, r.files...) // if the host has gone, the next Receive says so
}

func (p *initProcess) reap() {
	for pid, event := range reapChildren {
		id, isCommand := p.commands[pid]
		if !isCommand || event.Stopped && p.stoppedBeforePause != nil {
			continue
		}
		if !event.Stopped {
			delete(p.commands, pid)
		}
		_ = p.conn.Send(initReply{ID: id, IsEvent: true, Event: event}) // as in answer
	}
}
