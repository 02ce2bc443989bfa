// Package uiport records the ports on which verbot ui listens, so that no workspace's proxy dials one. A port is claimed by a lock
// on a file, which ends with its process however that ends.
package uiport

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"verbot/internal/host/filelock"
	"verbot/internal/host/home"
)

func pathOf(dirs home.Dirs, port uint16) string {
	return filepath.Join(dirs.State, "ui", strconv.Itoa(int(port))+".lock")
}

// Claim claims a port until release is called.
func Claim(dirs home.Dirs, port uint16) (release func(), err error) {
	path := pathOf(dirs, port)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("%w; set VERBOT_HOME to a folder that you can write to", err)
	}
	for range 20 { // Claimed holds the lock for a moment too
		f, err := filelock.TryLock(path)
		if err != nil && !errors.Is(err, filelock.ErrLocked) {
			return nil, err
		}
		if err == nil && isAt(f, path) {
			return func() {
				_ = os.Remove(path) // without its lock, it claims nothing
				f.Close()
			}, nil
		}
		f.Close()
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("another verbot ui has port %d; name another with --listen", port)
}

// isAt reports whether a file still has its name, which its last holder may have just removed.
func isAt(f *os.File, path string) bool {
	open, err1 := f.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(open, named)
}

// Claimed reports whether a port is claimed. If that cannot be determined, it reports true.
func Claimed(dirs home.Dirs, port uint16) bool {
	f, err := os.Open(pathOf(dirs, port))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	return syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}
