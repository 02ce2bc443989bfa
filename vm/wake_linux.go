package vm

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"verbot/internal/host/wire"
)

// A paused machine cannot write out its disks. If verbot is killed then, the init of QEMU's namespaces, which outlives it,
// lets the machine run on. The guest finds its host gone, and shuts down.

// wakeOnExit gives init what it needs for that. The same request without files cancels it.
func (q *qemu) wakeOnExit() error {
	monitor, monitorErr := duplicate(q.monitor.conn)
	link, linkErr := duplicate(q.link)
	defer wire.Close(monitor, link)
	if err := errors.Join(monitorErr, linkErr); err != nil {
		return err
	}
	_, err := q.jail.call(initRequest{Op: opWakeOnExit, PID: q.fileServer.pid}, monitor, link)
	return err
}

// duplicate is conn.File, but for a file whose Fd method leaves the connection non-blocking.
func duplicate(conn *net.UnixConn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	var dupErr error
	err = raw.Control(func(fd uintptr) { copied, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, dupErr); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), "socket"), nil
}

// A pausedMachine has the process id of its file server, and copies of verbot's connections to QEMU's monitor and to the guest.
type pausedMachine struct {
	fileServer    int
	monitor, link net.Conn
}

func (p *initProcess) setPausedMachine(req receivedRequest) error {
	if p.pausedMachine != nil {
		p.pausedMachine.monitor.Close()
		p.pausedMachine.link.Close()
		p.pausedMachine = nil
	}
	if len(req.files) != 2 {
		return nil
	}
	monitor, err := net.FileConn(req.files[0])
	if err != nil {
		return err
	}
	link, err := net.FileConn(req.files[1])
	if err != nil {
		return errors.Join(err, monitor.Close())
	}
	p.pausedMachine = &pausedMachine{fileServer: req.PID, monitor: monitor, link: link}
	return nil
}

// wake stops the file server first, so that a guest that the tripwire has paused cannot reach the host's files again.
// It closes the link last, since QEMU does not tell a guest of a link that was closed while it was paused.
func (m *pausedMachine) wake() bool {
	if m == nil || unix.Kill(m.fileServer, unix.SIGSTOP) != nil {
		return false
	}
	defer m.link.Close()
	const id = -1                                               // which verbot's own commands never have
	_ = m.monitor.SetDeadline(time.Now().Add(flushGracePeriod)) // it fails only if the write will
	if _, err := fmt.Fprintf(m.monitor, `{"execute":"cont","id":%d}`+"\n", id); err != nil {
		return false
	}
	for lines := bufio.NewScanner(m.monitor); lines.Scan(); {
		var reply qmpMessage
		if json.Unmarshal(lines.Bytes(), &reply) == nil && reply.ID == id {
			break
		}
	}
	return true
}
