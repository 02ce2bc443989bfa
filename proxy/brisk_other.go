//go:build !linux

package proxy

import "net"

func brisk(conn net.Conn) net.Conn { return conn }
