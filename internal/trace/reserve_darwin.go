package trace

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file of some size the space for n more bytes, and leaves its size as it is.
func allocate(file *os.File, size, n int64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	// F_PREALLOCATE counts from the end of the space that the file has already.
	missing := size + n - stat.Blocks*512
	if missing <= 0 {
		return nil
	}
	request := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: missing}
	return unix.FcntlFstore(file.Fd(), unix.F_PREALLOCATE, &request)
}
