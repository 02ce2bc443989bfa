//go:build !linux

package vm

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
)

// Init does nothing on this system.
func Init() {}

// RunAgent does nothing on this system.
func RunAgent() {}

// CanAccelerate returns nil, since this system emulates no machine.
func CanAccelerate() error { return nil }

func newHypervisor() hypervisor { return &vfkit{} }

func startInit(*os.File, bool) (*exec.Cmd, error) {
	return nil, errors.New("only Linux has namespaces; on this system, leave out set isolation namespaces")
}

func originalDestination(*net.TCPConn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}
