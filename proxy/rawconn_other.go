//go:build !linux

package proxy

import "net"

func withRawSyscalls(conn net.Conn) net.Conn { return conn }
