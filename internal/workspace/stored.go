package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"verbot/internal/host/home"
	"verbot/internal/host/project"
)

// A Summary describes a workspace that exists.
type Summary struct {
	Name    string `json:"name"`
	State   string `json:"state"` // running, paused, stopped or silent
	Project string `json:"project"`
	// HomeBytes and SystemBytes are the disk space used on the host.
	HomeBytes   int64 `json:"home_bytes"`
	SystemBytes int64 `json:"system_bytes"`
}

// storedWorkspaces returns the workspaces that have a folder.
func storedWorkspaces(dirs home.Dirs) ([]*Workspace, error) {
	entries, err := os.ReadDir(dirs.Workspaces())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*Workspace
	for _, e := range entries {
		if !e.Type().IsRegular() { // such as the Finder's .DS_Store
			all = append(all, &Workspace{Name: e.Name(), Dirs: dirs})
		}
	}
	return all, nil
}

// List describes each workspace, without its sizes. It includes those whose state is damaged, so that they can be removed.
func List(dirs home.Dirs) ([]Summary, error) {
	all, err := storedWorkspaces(dirs)
	var list []Summary
	for _, w := range all {
		last, found, loadErr := home.Load[savedState](w.statePath())
		if found || loadErr != nil {
			list = append(list, Summary{Name: w.Name, State: w.queryState(statusTimeout), Project: last.Project})
		}
	}
	return list, err
}

// Known returns all workspaces in the same state folder, each with the project, policy and trace of its latest run. It leaves out
// those whose state is damaged.
func (w *Workspace) Known() ([]*Workspace, error) {
	all, err := storedWorkspaces(w.Dirs)
	var known []*Workspace
	for _, other := range all {
		if last, found, _ := home.Load[savedState](other.statePath()); found {
			other.UserHome = w.UserHome
			other.Project = project.Project{Root: last.Project}
			other.PolicyPath, other.TracePath = last.Policy, last.Trace
			known = append(known, other)
		}
	}
	return known, err
}

// Measure fills in the sizes, for which it walks the workspace's home.
func (s *Summary) Measure(dirs home.Dirs) {
	w := &Workspace{Name: s.Name, Dirs: dirs}
	s.HomeBytes = diskUsage(w.path("home"), w.path(homeDisk))
	s.SystemBytes = diskUsage(w.glob(systemDisks)...)
}

// diskUsage leaves out what it cannot read.
func diskUsage(paths ...string) (total int64) {
	for _, path := range paths {
		_ = filepath.Walk(path, func(_ string, info fs.FileInfo, _ error) error {
			if info != nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
			return nil
		})
	}
	return total
}

// glob returns the paths of the workspace's own files whose names match a pattern.
func (w *Workspace) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(w.path("")), pattern) // the patterns are valid
	for i, name := range names {
		names[i] = w.path(name)
	}
	return names
}

// whileStopped keeps a workspace that exists from starting while it is changed.
func (w *Workspace) whileStopped(change func() error) error {
	if _, err := os.Stat(w.path("")); err != nil {
		return fmt.Errorf("there is no workspace %s; verbot workspace list shows those that exist", w.Name)
	}
	lock, err := w.lock()
	if errors.Is(err, errRunning) {
		return fmt.Errorf("%w; end its commands first", err)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// Reset deletes a workspace's system disks, so that its next virtual machine starts from the image.
func (w *Workspace) Reset() error {
	return w.whileStopped(func() (err error) {
		for _, path := range w.glob(systemDisks) {
			err = errors.Join(err, os.Remove(path))
		}
		return err
	})
}

// Remove deletes a workspace: its home, its disks, its placeholders and its trace.
func (w *Workspace) Remove() error {
	return w.whileStopped(func() error {
		// Go's module cache, for one, is made of folders that their owner cannot write to.
		_ = filepath.WalkDir(w.path("home"), func(path string, e fs.DirEntry, _ error) error {
			if e != nil && e.IsDir() {
				_ = os.Chmod(path, 0o700) // RemoveAll reports what is left in the way
			}
			return nil
		})
		return os.RemoveAll(w.path(""))
	})
}
