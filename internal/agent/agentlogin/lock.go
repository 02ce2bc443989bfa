package agentlogin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	lockPoll = 50 * time.Millisecond
	// The holder of a lock updates its time every lockTouch. A lock older than lockStale belongs to a process that has died.
	lockTouch, lockStale = 2 * time.Second, time.Minute
	lockTimeout          = 90 * time.Second
)

// lock takes one of an agent's locks, as Node's proper-lockfile does: by making a folder. With no name, or no
// folder of the agent's, there is none to take.
func lock(ctx context.Context, dir, name string) (unlock func(), err error) {
	if name == "" {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	path := filepath.Join(dir, name)
	for {
		err := os.Mkdir(path, 0o700)
		switch {
		case err == nil:
			return keepLockAlive(path), nil
		case errors.Is(err, fs.ErrNotExist):
			return func() {}, nil
		case !errors.Is(err, fs.ErrExist):
			return nil, err
		}
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > lockStale {
			_ = os.Remove(path) // another may have been first
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil, fmt.Errorf("another program holds %s: %w", path, context.Cause(ctx))
		}
	}
}

func keepLockAlive(path string) (unlock func()) {
	released := make(chan struct{})
	go func() {
		for {
			select {
			case now := <-time.After(lockTouch):
				_ = os.Chtimes(path, now, now) // at worst it is taken for stale
			case <-released:
				return
			}
		}
	}()
	return func() {
		close(released)
		_ = os.Remove(path) // one that stays becomes stale
	}
}
