package vm

import "golang.org/x/sys/unix"

// A paused machine cannot write out its disks. If verbot is killed then, the init of QEMU's namespaces, which outlives it,
// lets the machine run on. The guest finds its host gone, and shuts down.

// wakeOnExit gives init what it needs for that. The same request without a monitor cancels it.
func (q *qemu) wakeOnExit() error {
	monitor, err := q.monitor.conn.File()
	if err != nil {
		return err
	}
	defer monitor.Close()
	_, err = q.jail.call(initRequest{Op: opWakeOnExit, PID: q.fileServer.pid}, monitor)
	return err
}

// A pausedMachine has the process id of its file server, and a descriptor of its monitor.
type pausedMachine struct{ fileServer, monitor int }

func (p *initProcess) setPausedMachine(req receivedRequest) error {
	if p.pausedMachine != nil {
		unix.Close(p.pausedMachine.monitor)
		p.pausedMachine = nil
	}
	if len(req.files) == 0 {
		return nil
	}
	return withDescriptor(req.files[0], func(fd int) error {
		monitor, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			p.pausedMachine = &pausedMachine{fileServer: req.PID, monitor: monitor}
		}
		return err
	})
}

// wake stops the file server first, so that a guest that the tripwire has paused cannot reach the host's files again.
func (m *pausedMachine) wake() bool {
	if m == nil || unix.Kill(m.fileServer, unix.SIGSTOP) != nil {
		return false
	}
	_, err := unix.Write(m.monitor, []byte(`{"execute":"cont"}`+"\n"))
	return err == nil
}
