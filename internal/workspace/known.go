package workspace

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"verbot/internal/ask"
	"verbot/internal/home"
	"verbot/internal/project"
)

// Known returns the workspaces that exist beside this one or as it, each with the project, the policy and the trace
// of its latest run. It leaves out one whose state is damaged.
func (w *Workspace) Known() ([]*Workspace, error) {
	entries, err := os.ReadDir(w.Dirs.Workspaces())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var known []*Workspace
	for _, e := range entries {
		other := &Workspace{Name: e.Name(), Dirs: w.Dirs, UserHome: w.UserHome}
		if stored, found, _ := home.Load[state](other.statePath()); found {
			other.Project, other.PolicyPath, other.TracePath = project.Project{Root: stored.Project}, stored.Policy, stored.Trace
			known = append(known, other)
		}
	}
	return known, nil
}

// Glance returns whether the workspace is running, paused or stopped, and what its desk has. One that does not
// answer in time, as a suspended verbot proxy does not, is "silent".
func (w *Workspace) Glance(patience time.Duration) (status string, desk ask.State) {
	status = "stopped"
	for _, op := range []op{opStatus, opDesk} {
		conn, err := w.dial()
		if err != nil {
			break
		}
		timeout := time.AfterFunc(patience, func() { conn.Close() })
		var r report
		if err = conn.Send(order{Op: op}); err == nil {
			r, _, err = conn.Receive()
		}
		if conn.Close(); !timeout.Stop() {
			return "silent", desk
		}
		if desk = r.Desk; err == nil && op == opStatus {
			status = r.Text
		}
	}
	return status, desk
}
