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

// sweepPeriod is also how long a path must have been missing before it gets a stub again:
// editors and git remove a file just before they write it anew.
const sweepPeriod = 500 * time.Millisecond

// A Protector keeps a plan's guards in force while a workspace runs.
type Protector struct {
	mu   sync.Mutex
	plan *GuardPlan
	// locks are shared locks on the folders that hold stubs. Only the last workspace to use them removes them.
	locks map[string]*os.File
}

// Protect creates the stubs. The protector must be closed, even if there is an error.
func (s *GuardPlan) Protect() (*Protector, error) {
	p := &Protector{plan: s, locks: map[string]*os.File{}}
	for _, t := range s.targets {
		if err := p.createStub(t); err != nil {
			return p, fmt.Errorf("%s cannot be protected: %w", t.path, err)
		}
	}
	return p, nil
}

func (p *Protector) createStub(t target) error {
	dir := filepath.Dir(t.path)
	if t.stub == noStub || hostpath.Real(dir) != dir {
		return nil
	}
	if p.locks[dir] == nil {
		if f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			p.locks[dir] = f
			// A guest could hold the lock for ever. Without it, a stub that goes missing is put back.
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
	err := t.stub.create(t.path)
	// Where we cannot make the path, the guest cannot either, unless it can change the folder's mode.
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, fs.ErrPermission) && !ownedByUser(dir) {
		return nil
	}
	return err
}

func ownedByUser(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// Restrict is GuardPlan.Restrict for a workspace that is running.
func (p *Protector) Restrict(path string, access vm.Access) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plan.Restrict(path, access)
}

// Guards returns the guards as they should be now.
func (p *Protector) Guards() []vm.Guard {
	p.mu.Lock()
	defer p.mu.Unlock()
	guards := make([]vm.Guard, len(p.plan.targets))
	for i, t := range p.plan.targets {
		guards[i] = t.guard()
	}
	return guards
}

// Watch calls apply whenever a guard may have been lost, until the context ends. The kernel drops a mount when
// the host replaces the file under it, as git does each time it changes a setting. A guest could write in that
// moment, so Watch calls rewritten, once, for a git settings file that is changed in any other way.
func (p *Protector) Watch(ctx context.Context, apply func([]vm.Guard), rewritten func(path string)) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watched := map[string]bool{}
	settings := map[string]bool{}
	if w, err := fsnotify.NewWatcher(); err == nil { // without a watcher, the periodic sweep still works
		defer func() { go w.Close() }() // closing is slow in the kernel
		events, overflows = w.Events, w.Errors
		p.mu.Lock()
		for _, t := range p.plan.targets {
			watched[t.path], settings[t.path] = true, t.stub == emptyConfig
			_ = w.Add(filepath.Dir(t.path)) // likewise
		}
		p.mu.Unlock()
	}
	sweep := time.NewTicker(sweepPeriod)
	defer sweep.Stop()
	missing := map[string]bool{}
	for {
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
			p.restoreStubs(missing)
		}
		apply(p.Guards())
	}
}

// restoreStubs puts back the stubs that were missing at the last sweep too.
func (p *Protector) restoreStubs(missing map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.plan.targets {
		gone := t.stub != noStub && !hostpath.Exists(t.path)
		if gone && missing[t.path] {
			_ = p.createStub(t) // the next sweep tries again
		}
		missing[t.path] = gone
	}
}

// Close removes the stubs that no other workspace needs. The guest must have ended.
func (p *Protector) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range slices.Backward(p.plan.targets) {
		lock := p.locks[filepath.Dir(t.path)]
		if lock != nil && !errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			t.stub.remove(t.path)
		}
	}
	for _, lock := range p.locks {
		lock.Close()
	}
}
