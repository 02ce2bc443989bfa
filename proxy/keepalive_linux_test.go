package proxy

import (
	"errors"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestADeadHTTP1ConnectionIsFoundByTheKernel(t *testing.T) {
	l := newLab(t, "allow web example.test", nil)
	var ends []net.Conn
	pair := l.pair
	l.pair = func() (net.Conn, net.Conn) {
		a, b := pair()
		note(l, &ends, a)
		note(l, &ends, b)
		return a, b
	}
	l.wantOK(l.do("GET", oldURL, nil))
	ours, theirs := snapshot(l, &ends)[2], snapshot(l, &ends)[3]
	control := func(conn net.Conn, use func(fd int) error) {
		var failure error
		err := must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) { failure = use(int(fd)) })
		if errors.Join(err, failure) != nil {
			t.Fatal(err, failure)
		}
	}
	control(ours, func(fd int) error {
		wait, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
		if wait != int(ackTimeout.Milliseconds()) {
			t.Errorf("the kernel would retransmit for %d ms", wait)
		}
		return err
	})
	setAckTimeout(ours, 100*time.Millisecond)
	control(theirs, func(fd int) error { // the origin's socket drops each packet
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
			&unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET}})
	})
	l.wantFault(l.do("POST", oldURL+"/lost", nil), "the server no longer responds")
	l.wantOK(l.do("POST", oldURL, nil))
	l.wantSeen("GET old.example.test/", "POST old.example.test/")
}
