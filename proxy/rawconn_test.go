package proxy

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"
)

func TestBriskIsAConn(t *testing.T) {
	nettest.TestConn(t, func() (near, far net.Conn, stop func(), err error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, nil, nil, err
		}
		defer listener.Close()
		near, err = net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return nil, nil, nil, err
		}
		far, err = listener.Accept()
		return withRawSyscalls(near), withRawSyscalls(far), func() { near.Close(); far.Close() }, err
	})
}
