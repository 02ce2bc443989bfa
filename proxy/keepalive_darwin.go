package proxy

import (
	"time"

	"golang.org/x/sys/unix"
)

func setAckWait(fd int, limit time.Duration) error {
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, int(limit.Seconds()))
}
