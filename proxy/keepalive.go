package proxy

import (
	"crypto/tls"
	"net"
	"net/http"
	"syscall"
	"time"
)

// No limit is put on how long a server may say nothing, since a watch, a long poll or a model may do so
// for hours. These tell such a server from one that has gone without a word.
const (
	// ackTimeout is how long what has been sent for an HTTP request may go unacknowledged.
	ackTimeout = time.Minute
	// A quiet HTTP/2 connection is pinged. A gRPC server hangs up on pings that are less than 5 minutes apart.
	pingAfter, grpcPingAfter, pingWait = 30 * time.Second, 6 * time.Minute, 15 * time.Second
	// shortestSleep is the step of the wall clock that is taken for a sleep of the host's.
	shortestSleep = 5 * time.Second
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 10 * time.Second, Count: 4}

func http2Pings(grpc bool) *http.HTTP2Config {
	if grpc {
		return &http.HTTP2Config{SendPingTimeout: grpcPingAfter, PingTimeout: pingWait}
	}
	return &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingWait}
}

// sleepDetector returns a function that reports whether the host has slept since it last said so.
// The monotonic clock stands still during a sleep, and the wall clock does not.
func sleepDetector() func() bool {
	since := time.Now()
	return func() bool {
		now := time.Now()
		slept := now.Round(0).Sub(since.Round(0))-now.Sub(since) >= shortestSleep
		if slept {
			since = now
		}
		return slept
	}
}

// setAckTimeout bounds the kernel's retransmissions, during which it sends no keep-alive, and which last a quarter
// of an hour. Zero lifts the bound, which Linux also applies to a peer that is there but does not read.
func setAckTimeout(conn net.Conn, limit time.Duration) {
	switch c := conn.(type) {
	case *tls.Conn:
		setAckTimeout(c.NetConn(), limit)
	case *dialledConn:
		setAckTimeout(c.Conn, limit)
	case *http1Conn:
		setAckTimeout(c.Conn, limit)
	case *peekConn:
		setAckTimeout(c.Conn, limit)
	case syscall.Conn:
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = setAckWait(int(fd), limit) }) // without it, a dead connection is only found later
		}
	}
}
