// Package filelock has exclusive locks between verbot's processes. A lock ends with its process, however that ends.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// pollInterval is how often a lock is tried. A blocking flock could not be cancelled.
const pollInterval = 20 * time.Millisecond

// Lock creates a file and its folder, and waits for its lock, which lasts until the file is closed. If it has to wait, it
// first calls waiting, which may be nil. The file must never be removed, since another process may be waiting on it.
func Lock(ctx context.Context, path string, waiting func()) (*os.File, error) {
	for first := true; ; first = false {
		f, err := TryLock(path)
		if !errors.Is(err, ErrLocked) {
			return f, err
		}
		if first && waiting != nil {
			waiting()
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, fmt.Errorf("another verbot holds %s: %w", path, context.Cause(ctx))
		}
	}
}

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("it is locked")

// TryLock creates a file and its folder, and locks the file until it is closed. It returns ErrLocked rather than wait.
func TryLock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, fmt.Errorf("%s cannot be locked: %w", path, err)
}
