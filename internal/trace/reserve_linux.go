package trace

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file of some size the space for n more bytes, and leaves its size as it is.
func allocate(file *os.File, size, n int64) error {
	for {
		err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, n)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
