// Package workspace wires a policy, a vault, a proxy and a guest together.
//
// A workspace lives in a process of its own, the supervisor, so that it can outlast the terminal that started
// it. Each verbot run is a client of that process. verbot proxy is the same host side with no guest.
package workspace

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"verbot/internal/builtin"
	"verbot/internal/host/filelock"
	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
	"verbot/internal/policy"
)

// A Workspace names a workspace, and locates its files. It need not exist yet.
type Workspace struct {
	Name    string
	Dirs    home.Dirs
	Project project.Project
	// UserHome is the user's home on the host, resolved.
	UserHome string
	// PolicyPath and TracePath are as the user gave them, or empty.
	PolicyPath, TracePath string
	// VM asks for a virtual machine, whatever the policy says.
	VM bool
	// Observe forwards what the policy's rules would refuse.
	Observe bool
}

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

// Locate finds a workspace from the working directory. With no name, it is named after the project's path.
func Locate(name string) (*Workspace, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	cwd, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the working directory cannot be found: %w", err)
	}
	w := &Workspace{Name: name, Dirs: dirs, UserHome: "/home/user"}
	if dir := os.Getenv("HOME"); filepath.IsAbs(dir) && hostpath.Real(dir) != "/" {
		w.UserHome = hostpath.Real(dir)
	}
	w.Project = project.Find(cwd, w.UserHome)
	if name == "" {
		w.Name = defaultName(w.Project.Root)
	} else if len(name) > 64 || strings.Trim(name, nameCharacters) != "" || name[0] == '.' || name[0] == '-' {
		return nil, fmt.Errorf("%q is not a workspace name: use up to 64 letters, digits, dots, hyphens and underscores, "+
			"starting with a letter or digit", name)
	}
	return w, nil
}

func defaultName(root string) string {
	base := strings.Map(func(r rune) rune {
		if strings.ContainsRune(nameCharacters, r) {
			return r
		}
		return '-'
	}, filepath.Base(root))
	base = cmp.Or(strings.Trim(base[:min(len(base), 32)], ".-"), "project")
	sum := sha256.Sum256([]byte(root))
	return fmt.Sprintf("%s-%x", base, sum[:6])
}

func (w *Workspace) path(name string) string { return filepath.Join(w.Dirs.Workspaces(), w.Name, name) }

// Trace returns the path of the trace.
func (w *Workspace) Trace() string { return cmp.Or(w.TracePath, w.path("trace.jsonl")) }

// Loader returns the loader of the workspace's policy.
func (w *Workspace) Loader() policy.Loader {
	l := policy.Loader{
		Protocols: builtin.Protocols, Path: w.PolicyPath, Workspace: w.Name, Dirs: w.Dirs, Project: w.Project.Root, Base: policy.BaseRules,
	}
	l.VM, l.Observe = w.VM, w.Observe
	if w.checkProject() != nil {
		l.Project = "" // no guest runs there
	}
	return l
}

// checkProject refuses a project folder that would undo the isolation.
func (w *Workspace) checkProject() error {
	root := w.Project.Root
	switch {
	case root == w.UserHome:
		return errors.New("this is your home folder, which a workspace hides; change to a project's folder first")
	case root == "/" || root == "/home" || root == "/usr" || root == "/etc" || root == "/var" || root == "/run" ||
		hostpath.Within(root, "/proc", "/sys") || root == "/dev":
		return fmt.Errorf("%s cannot be a project folder, since the guest could write to it; change to a project's folder first", root)
	case root == hostpath.Real(w.Dirs.Config) || root == hostpath.Real(w.Dirs.State) ||
		hostpath.Within(root, hostpath.Real(w.Dirs.Workspaces())):
		return fmt.Errorf("%s is verbot's own folder; change to a project's folder first", root)
	}
	return nil
}

// A savedState is what a workspace keeps from run to run, besides its home and its trace.
type savedState struct {
	Project string `json:"project"`
	// Placeholders has each credential's, by name.
	Placeholders map[string]string `json:"placeholders"`
	// Policy and Trace are the files of the latest run. They are empty for the built-in policy and the usual trace.
	Policy string `json:"policy,omitempty"`
	Trace  string `json:"trace,omitempty"`
}

func (w *Workspace) statePath() string { return w.path("workspace.json") }

var errRunning = errors.New("is running")

// lock takes the lock that is held for as long as the workspace runs.
func (w *Workspace) lock() (*os.File, error) {
	if err := os.MkdirAll(w.path(""), 0o700); err != nil {
		return nil, fmt.Errorf("%w; set VERBOT_HOME to a folder that you can write to", err)
	}
	f, err := filelock.TryLock(w.path("lock"))
	if errors.Is(err, filelock.ErrLocked) {
		return nil, fmt.Errorf("workspace %s %w", w.Name, errRunning)
	}
	return f, err
}
