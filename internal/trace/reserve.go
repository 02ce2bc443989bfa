package trace

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// maxReserve holds about 8,000 ordinary records.
	maxReserve = 4 << 20
	// lossReserve is the last part of the reserve, which only the records of a loss may use.
	lossReserve = 4 << 10
)

// A reserve is disk space that is allocated to a file beyond its end. Readers do not see it, and nobody else can take it:
// the guest's home and the project may well be on the trace's disk.
type reserve struct {
	// end is the offset up to which the file has space.
	end int64
	// unsupported says that the file system does not allocate ahead.
	unsupported bool
}

// A disk is the size of a file system, and the space on it that is free.
type disk struct{ size, free int64 }

func diskOf(file *os.File) (disk, error) {
	var stat unix.Statfs_t
	err := unix.Fstatfs(int(file.Fd()), &stat)
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return disk{size: int64(stat.Blocks) * block, free: int64(stat.Bavail) * block}, err
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// reserveAhead renews the reserve once half of it is used. It takes at most the given share of the disk's free space.
// It is no error if there is none to take.
func (w *Writer) reserveAhead(share float64) {
	held := max(0, w.reserve.end-w.size)
	want := min(maxReserve, 2*w.limit)
	if w.file == nil || w.size < 0 || w.reserve.unsupported || held >= want/2 {
		return
	}
	d, err := diskOf(w.file)
	if err != nil {
		return
	}
	want = min(want, d.size/4, held+int64(share*float64(d.free)))
	if want >= held+lossReserve {
		_ = w.allocateFor(want) // each record makes a claim of its own
	}
}

// allocateFor makes sure that the file can grow by n bytes. It fails only if the disk is full.
func (w *Writer) allocateFor(n int64) error {
	if w.size < 0 || w.reserve.unsupported || w.size+n <= w.reserve.end {
		return nil
	}
	switch err := allocate(w.file, w.size, n); {
	case err == nil:
		w.reserve.end = w.size + n
	case isDiskFull(err):
		return &os.PathError{Op: "write", Path: w.path, Err: err}
	default:
		w.reserve.unsupported = errors.Is(err, errors.ErrUnsupported)
	}
	return nil
}

// release gives the reserve back to the file system.
func (w *Writer) release() {
	if info, err := w.file.Stat(); err == nil && w.reserve.end > info.Size() {
		_ = w.file.Truncate(info.Size()) // at worst, the space is freed with the file
	}
	w.reserve.end = 0
}

// hasSpaceToRotate reports whether the archive files can take all that they may get from the older generation.
// If not, rotating could lose both those records and the reserve.
func (w *Writer) hasSpaceToRotate() bool {
	dropped, err := os.Lstat(w.path + olderSuffix)
	if err != nil {
		return true
	}
	d, err := diskOf(w.file)
	return err != nil || d.size == 0 || d.free+max(0, w.reserve.end-w.size) >= dropped.Size()
}
