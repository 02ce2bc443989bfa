package vm

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// exportDir is the folder of the jail that the guest is served. It holds the mounts at their host paths.
const (
	exportDir = verbotDir + "/export"
	shareTag  = "host"
)

func toExportPaths(guards []Guard) []Guard {
	guards = slices.Clone(guards)
	for i := range guards {
		guards[i].Path = exportDir + guards[i].Path
	}
	return guards
}

// serveFiles starts virtiofsd, and returns QEMU's connection to it.
func (q *qemu) serveFiles(program string, log *os.File) (*os.File, error) {
	listener, conn, err := connectedListener()
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	var files syscall.Rlimit
	err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	if err == nil {
		// It holds a descriptor for each file that the guest knows. With chroot, it sees a guard that is put back.
		args := []string{program, "--fd=3", "--rlimit-nofile=" + strconv.FormatUint(files.Max, 10)}
		if strings.HasSuffix(program, "/qemu/virtiofsd") { // the one in C, which QEMU had up to version 7
			// With no time-out, the guest never reads a file by the length that it had before the host's edit.
			args = append(args, "-o", "source="+exportDir+",sandbox=chroot,cache=auto,timeout=0,log_level=err")
		} else {
			args = append(args, "--shared-dir="+exportDir,
				"--sandbox=chroot", "--cache=auto", "--log-level=error", "--inode-file-handles=never")
		}
		q.fileServer, err = q.run(args, log, listener)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// connectedListener returns a listening socket that has one connection waiting, and that nobody else can reach.
func connectedListener() (listener, conn *os.File, err error) {
	dir, err := os.MkdirTemp("/tmp", "verbot-") // $TMPDIR may be too long for an address
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	addr := &net.UnixAddr{Net: "unix", Name: dir + "/socket"}
	l, err := net.ListenUnix("unix", addr)
	if err != nil {
		return nil, nil, err
	}
	defer l.Close()
	c, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return nil, nil, err
	}
	defer c.Close()
	listener, err = l.File()
	if err != nil {
		return nil, nil, err
	}
	conn, err = c.File()
	if err != nil {
		listener.Close()
		return nil, nil, err
	}
	return listener, conn, nil
}
