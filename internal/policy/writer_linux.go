package policy

import (
	"errors"

	"golang.org/x/sys/unix"
)

// hasWriter reports whether a process has the file open for writing, which is when Linux refuses a read lease.
// It can tell only for the user's own files.
func hasWriter(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) // which ends the lease
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.NFS_SUPER_MAGIC || fs.Type == unix.SMB2_SUPER_MAGIC ||
		fs.Type == unix.CIFS_SUPER_MAGIC {
		return false // these refuse a lease for other reasons too
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
