package proxy

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxRawWrite is the longest write that is made as a raw system call. A stream has longer ones, and needs the monitor to preempt it.
const maxRawWrite = 4 << 10

// A rawSyscallConn makes its system calls, which never block, without telling the scheduler. Told of one after a moment's
// idleness, that wakes its monitor thread, which then costs a sixth of a short request's time.
type rawSyscallConn struct {
	net.Conn
	syscall.RawConn
	in, out rawSyscall
}

// A rawSyscall is one direction's system call. It holds its own closure, which would else be allocated each time.
type rawSyscall struct {
	sync.Mutex
	try   func(fd uintptr) (done bool)
	bytes []byte
	n     int
	errno syscall.Errno
}

func (c *rawSyscall) prepare(number uintptr, waits bool) {
	c.try = func(fd uintptr) bool {
		var n uintptr
		raceBeforeCall(number, c.bytes)
		for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
			n, _, c.errno = syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(&c.bytes[0])), uintptr(len(c.bytes)))
		}
		c.n = max(int(n), 0)
		raceAfterCall(number, fd, c.bytes[:c.n])
		return !waits || c.errno != syscall.EAGAIN
	}
}

// withRawSyscalls returns a connection that takes less time for each short message.
func withRawSyscalls(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &rawSyscallConn{Conn: conn, RawConn: raw}
	c.in.prepare(syscall.SYS_READ, true)
	c.out.prepare(syscall.SYS_WRITE, false)
	return c
}

func (c *rawSyscallConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.Lock()
	defer c.in.Unlock()
	c.in.bytes = p
	err := c.RawConn.Read(c.in.try)
	switch {
	case err != nil:
		return 0, err
	case c.in.errno != 0:
		return 0, &net.OpError{
			Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError("read", c.in.errno),
		}
	case c.in.n == 0:
		return 0, io.EOF
	}
	return c.in.n, nil
}

// Write leaves to the ordinary way whatever does not go at once, and so all waiting and every error.
func (c *rawSyscallConn) Write(p []byte) (sent int, err error) {
	c.out.Lock()
	defer c.out.Unlock()
	if 0 < len(p) && len(p) <= maxRawWrite {
		c.out.bytes = p
		if c.RawConn.Write(c.out.try) == nil {
			sent = c.out.n
		}
		if sent == len(p) {
			return sent, nil
		}
	}
	n, err := c.Conn.Write(p[sent:])
	return sent + n, err
}

func (c *rawSyscallConn) SyscallConn() (syscall.RawConn, error) { return c.RawConn, nil }
func (c *rawSyscallConn) CloseWrite() error                     { return closeWrite(c.Conn) }
