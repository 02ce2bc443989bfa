package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"verbot/internal/host/hostpath"
	"verbot/vm"
)

// sweepPeriod is also how long a path must have been missing before it gets a stand-in again:
// editors and git remove a file just before they write it anew.
const sweepPeriod = 500 * time.Millisecond

// A Keeper keeps a survey's guards in force while a workspace runs.
type Keeper struct {
	mu     sync.Mutex
	survey *Survey
	// locks are shared locks on the folders that hold stand-ins. Only the last workspace to use them removes them.
	locks map[string]*os.File
}

// Keep puts the stand-ins in place. The keeper must be closed, even if there is an error.
func (s *Survey) Keep() (*Keeper, error) {
	k := &Keeper{survey: s, locks: map[string]*os.File{}}
	for _, t := range s.targets {
		if err := k.place(t); err != nil {
			return k, fmt.Errorf("%s cannot be protected: %w", t.path, err)
		}
	}
	return k, nil
}

func (k *Keeper) place(t target) error {
	dir := filepath.Dir(t.path)
	if t.standIn == none || hostpath.Real(dir) != dir {
		return nil
	}
	if k.locks[dir] == nil {
		if f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			k.locks[dir] = f
			// A guest could hold the lock for ever. Without it, a stand-in that goes missing is put back.
			for range 20 {
				if !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
					break
				}
				time.Sleep(5 * time.Millisecond)
			}
		}
	}
	if hostpath.Exists(t.path) {
		return nil
	}
	err := t.standIn.place(t.path)
	// Where we cannot make the path, the guest cannot either, unless it can change the folder's mode.
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, fs.ErrPermission) && !isOurs(dir) {
		return nil
	}
	return err
}

func isOurs(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// Restrict is Survey.Restrict for a workspace that is running.
func (k *Keeper) Restrict(path string, access vm.Access) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.survey.Restrict(path, access)
}

// Guards returns the guards as they should be now.
func (k *Keeper) Guards() []vm.Guard {
	k.mu.Lock()
	defer k.mu.Unlock()
	guards := make([]vm.Guard, len(k.survey.targets))
	for i, t := range k.survey.targets {
		guards[i] = t.guard()
	}
	return guards
}

// Watch calls apply whenever a guard may have been lost, until the context ends. The kernel drops a mount when
// the host replaces the file under it, as git does each time it changes a setting. A guest could write in that
// moment, so Watch calls rewritten, once, for a git settings file that is changed in any other way.
func (k *Keeper) Watch(ctx context.Context, apply func([]vm.Guard), rewritten func(path string)) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watched, settings := map[string]bool{}, map[string]bool{}
	if w, err := fsnotify.NewWatcher(); err == nil { // else the sweep alone has to do
		defer func() { go w.Close() }() // the kernel takes its time over that
		events, overflows = w.Events, w.Errors
		k.mu.Lock()
		for _, t := range k.survey.targets {
			watched[t.path], settings[t.path] = true, t.standIn == emptyConfig
			_ = w.Add(filepath.Dir(t.path)) // likewise
		}
		k.mu.Unlock()
	}
	sweep := time.NewTicker(sweepPeriod)
	defer sweep.Stop()
	for missing := map[string]bool{}; ; {
		select {
		case <-ctx.Done():
			return
		case e := <-events:
			if settings[e.Name] && e.Has(fsnotify.Write) {
				delete(settings, e.Name)
				rewritten(e.Name)
			}
			if !watched[e.Name] || !e.Has(fsnotify.Create) {
				continue
			}
		case <-overflows: // whatever was missed, all guards are applied again
		case <-sweep.C:
			k.replace(missing)
		}
		apply(k.Guards())
	}
}

// replace puts back the stand-ins that were missing at the last sweep too.
func (k *Keeper) replace(missing map[string]bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range k.survey.targets {
		gone := t.standIn != none && !hostpath.Exists(t.path)
		if gone && missing[t.path] {
			_ = k.place(t) // the next sweep tries again
		}
		missing[t.path] = gone
	}
}

// Close removes the stand-ins that no other workspace needs. The guest must have ended.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range slices.Backward(k.survey.targets) {
		lock := k.locks[filepath.Dir(t.path)]
		if lock != nil && !errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			t.standIn.remove(t.path)
		}
	}
	for _, lock := range k.locks {
		lock.Close()
	}
}
