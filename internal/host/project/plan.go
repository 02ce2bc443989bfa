package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
	"verbot/swap/secrets"
	"verbot/vm"
)

// The search below the project's root is bounded, so that a large project starts as quickly as a small one.
const (
	maxDepth   = 4
	maxFolders = 1000
)

// skippedFolders hold third-party code or build output.
var skippedFolders = []string{"node_modules", "vendor", ".venv", "venv", "target", "dist", "build", "__pycache__", "testdata"}

// A GuardPlan lists the paths to guard in the folders that the guest can write to.
type GuardPlan struct {
	// WorkTrees are the .git files of the repositories' worktrees. Git prunes one whose file it cannot see.
	WorkTrees []string

	project  Project
	writable []string
	exempt   []string
	targets  []target
	gitDirs  []string
	// restricted are the paths that were guarded for reasons of verbot's own, such as its trace.
	restricted []string
	exposed    []exposedSecret
}

// An exposedSecret is a file with a real secret in it.
type exposedSecret struct{ path, what string }

// A target is a path to guard.
type target struct {
	path   string
	access vm.Access
	// stub is created while nothing is at the path.
	stub stub
}

// PlanGuards scans the project, and the other folders that are shared for writing. A writable share inside the project exempts its
// path from guards.
func (p Project) PlanGuards(sharedWritable []string) *GuardPlan {
	plan := &GuardPlan{project: p, writable: p.Folders()}
	roots := []string{p.Root}
	own := p.Folders()
	for _, path := range sharedWritable {
		if hostpath.Within(path, own...) && path != p.Root {
			plan.exempt = append(plan.exempt, path)
		} else if path != p.Root {
			plan.writable = append(plan.writable, path)
			roots = append(roots, path)
		}
	}
	plan.readOnly(p.Root+"/.envrc", emptyFile)
	plan.readOnly(p.Root+"/.mcp.json", emptyMCP)
	plan.readOnly(p.Root+"/.vscode", emptyFolder)
	claude := plan.pin(p.Root+"/.claude", emptyFolder)
	plan.readOnly(claude+"/settings.json", emptyJSON)
	plan.readOnly(claude+"/settings.local.json", emptyJSON)
	if p.CommonDir != "" {
		plan.guardRepository(p.CommonDir, p.Root)
	}
	for _, root := range roots {
		plan.walk(root)
	}
	return plan
}

// addPath guards a path, and the links on the way to it. It returns the resolved path.
func (plan *GuardPlan) addPath(path string, access vm.Access, stub stub) string {
	resolved, links := hostpath.Follow(path)
	if hostpath.Within(path, plan.exempt...) || hostpath.Within(resolved, plan.exempt...) {
		return resolved
	}
	for _, l := range links {
		plan.addTarget(target{path: l.Path, access: vm.ReadOnly})
	}
	plan.addTarget(target{resolved, access, stub})
	return resolved
}

// addTarget adds a target if the guest could write to it. A path that is added twice gets the stricter access.
func (plan *GuardPlan) addTarget(t target) {
	if !hostpath.Within(t.path, plan.writable...) || slices.Contains(plan.writable, t.path) {
		return
	}
	if i := slices.IndexFunc(plan.targets, func(old target) bool { return old.path == t.path }); i >= 0 {
		plan.targets[i].access, plan.targets[i].stub = min(t.access, plan.targets[i].access), max(t.stub, plan.targets[i].stub)
		return
	}
	if plan.pinsParent(t) {
		parent := target{path: filepath.Dir(t.path), access: vm.Pinned}
		if t.stub != noStub {
			parent.stub = emptyFolder
		}
		plan.addTarget(parent)
	}
	plan.targets = append(plan.targets, t)
}

// pinsParent reports whether a target's folder must be pinned, so that the guest cannot rename it and recreate the path. Files
// cannot be renamed into or out of a pinned folder, which breaks git mv. So the project's own subfolders are not pinned: the guest
// could create new files of the same kind there anyway.
func (plan *GuardPlan) pinsParent(t target) bool {
	return hostpath.Within(filepath.Dir(t.path), plan.gitDirs...) || t.stub != noStub && filepath.Base(t.path) != ".git"
}

func (plan *GuardPlan) readOnly(path string, stub stub) { plan.addPath(path, vm.ReadOnly, stub) }

func (plan *GuardPlan) pin(path string, stub stub) string { return plan.addPath(path, vm.Pinned, stub) }

// Restrict adds a guard for a resolved path that the guest can see, wherever that is, and pins the
// folders above it.
func (plan *GuardPlan) Restrict(path string, access vm.Access) {
	if !slices.Contains(plan.restricted, path) { // each reload asks again
		plan.restricted = append(plan.restricted, path)
	}
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		plan.addTarget(target{path: dir, access: vm.Pinned})
	}
	t := target{path: path, access: access}
	plan.addTarget(t)
	if !hostpath.Within(path, plan.writable...) && !slices.Contains(plan.targets, t) {
		plan.targets = append(plan.targets, t)
	}
}

// walk guards what exists below a root, nearest first.
func (plan *GuardPlan) walk(root string) {
	queue := []string{root}
	for i := 0; i < min(len(queue), maxFolders); i++ {
		dir := queue[i]
		entries, _ := os.ReadDir(dir) // as in subfolders
		for _, e := range entries {
			name := e.Name()
			path := filepath.Join(dir, e.Name())
			inClaude := filepath.Base(dir) == ".claude"
			switch {
			case name == ".git" && e.IsDir():
				plan.guardRepository(path, dir)
			case name == ".git", name == ".envrc", name == ".vscode", name == ".mcp.json",
				inClaude && (name == "hooks" || strings.HasPrefix(name, "settings") && strings.HasSuffix(name, ".json")):
				plan.readOnly(path, noStub)
			case e.IsDir() && !slices.Contains(skippedFolders, name) && strings.Count(path[len(root):], "/") <= maxDepth:
				queue = append(queue, path)
			}
			if e.Type().IsRegular() && secrets.Likely(name) {
				plan.checkForSecrets(path)
			}
		}
	}
}

func (plan *GuardPlan) checkForSecrets(path string) {
	if what := secrets.In(path); what != "" {
		plan.exposed = append(plan.exposed, exposedSecret{path, what})
	}
}

// Warnings say what the user should know at the start, above all which real secrets the guest can read.
func (plan *GuardPlan) Warnings() []string {
	var warnings []string
	if plan.project.Warning != "" {
		warnings = append(warnings, plan.project.Warning)
	}
	if os.Geteuid() == 0 && !ownedByUser(plan.project.Root) {
		warnings = append(warnings, "the project belongs to another user, and root has no privilege in a workspace; "+
			"run verbot as that user")
	}
	for _, found := range plan.exposed {
		if slices.ContainsFunc(plan.targets, func(t target) bool { return t.access == vm.Hidden && hostpath.Within(found.path, t.path) }) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%s seems to hold a real secret (%s), which the guest can read; "+
			"move it out, and give it by a credential line",
			strings.TrimPrefix(found.path, plan.project.Root+"/"), found.what))
	}
	return warnings
}
