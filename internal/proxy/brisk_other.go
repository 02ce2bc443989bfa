//go:build !linux || race

package proxy

import "net"

// brisk does nothing for the race detector either, which learns from the ordinary system calls what has come before what.
func brisk(conn net.Conn) net.Conn { return conn }
