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

func startInit(*os.File) (*exec.Cmd, error) {
	return nil, errors.New("workspaces need Linux namespaces; on this system, use verbot proxy")
}

func originalDestination(*net.TCPConn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}
