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

// Folders of other people's code, and of build output.
var skipped = []string{"node_modules", "vendor", ".venv", "venv", "target", "dist", "build", "__pycache__", "testdata"}

// A Survey is what was found in the folders that the guest can write to.
type Survey struct {
	// WorkTrees are the .git files of the repositories' worktrees. Git prunes one whose file it cannot see.
	WorkTrees []string

	project  Project
	writable []string
	exempt   []string
	targets  []target
	gitDirs  []string
	// restricted are the paths that were guarded for reasons of verbot's own, such as its trace.
	restricted []string
	exposed    []exposure
}

// An exposure is a file with a real secret in it.
type exposure struct{ path, what string }

// A target is a path to guard.
type target struct {
	path   string
	access vm.Access
	// standIn holds the path's place while nothing is there.
	standIn standIn
}

// Survey looks at the project, and at the other folders that are shared for writing. A share inside
// the project lifts the guards of what it names.
func (p Project) Survey(sharedWritable []string) *Survey {
	s := &Survey{project: p, writable: p.Folders()}
	roots, own := []string{p.Root}, p.Folders()
	for _, path := range sharedWritable {
		if hostpath.Within(path, own...) && path != p.Root {
			s.exempt = append(s.exempt, path)
		} else if path != p.Root {
			s.writable, roots = append(s.writable, path), append(roots, path)
		}
	}
	s.protect(p.Root+"/.envrc", emptyFile)
	s.protect(p.Root+"/.mcp.json", emptyMCP)
	s.protect(p.Root+"/.vscode", emptyFolder)
	claude := s.pin(p.Root+"/.claude", emptyFolder)
	s.protect(claude+"/settings.json", emptyJSON)
	s.protect(claude+"/settings.local.json", emptyJSON)
	if p.CommonDir != "" {
		s.repository(p.CommonDir, p.Root)
	}
	for _, root := range roots {
		s.walk(root)
	}
	return s
}

// add notes a target, and those that its links lead to. It returns where the path leads.
func (s *Survey) add(path string, access vm.Access, standIn standIn) string {
	resolved, links := hostpath.Follow(path)
	if hostpath.Within(path, s.exempt...) || hostpath.Within(resolved, s.exempt...) {
		return resolved
	}
	for _, l := range links {
		s.note(target{path: l.Path, access: vm.ReadOnly})
	}
	s.note(target{resolved, access, standIn})
	return resolved
}

// note keeps a target that the guest could write.
func (s *Survey) note(t target) {
	if !hostpath.Within(t.path, s.writable...) || slices.Contains(s.writable, t.path) {
		return
	}
	if i := slices.IndexFunc(s.targets, func(old target) bool { return old.path == t.path }); i >= 0 {
		s.targets[i].access, s.targets[i].standIn = min(t.access, s.targets[i].access), max(t.standIn, s.targets[i].standIn)
		return
	}
	if parent := (target{path: filepath.Dir(t.path), access: vm.Pinned}); s.pinsParent(t) {
		if t.standIn != none {
			parent.standIn = emptyFolder
		}
		s.note(parent)
	}
	s.targets = append(s.targets, t)
}

// pinsParent reports whether the folder above a target is to be held in place, so that the guest cannot rename it
// and make the path anew. Files cannot be renamed into or out of such a folder, which breaks git mv. So the
// project's own subfolders go without, where the guest could make new files of the kind anyway.
func (s *Survey) pinsParent(t target) bool {
	return hostpath.Within(filepath.Dir(t.path), s.gitDirs...) || t.standIn != none && filepath.Base(t.path) != ".git"
}

func (s *Survey) protect(path string, standIn standIn) { s.add(path, vm.ReadOnly, standIn) }

func (s *Survey) pin(path string, standIn standIn) string { return s.add(path, vm.Pinned, standIn) }

// Restrict adds a guard for a resolved path that the guest can see, wherever that is, and pins the
// folders above it.
func (s *Survey) Restrict(path string, access vm.Access) {
	if !slices.Contains(s.restricted, path) { // each reload asks again
		s.restricted = append(s.restricted, path)
	}
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		s.note(target{path: dir, access: vm.Pinned})
	}
	t := target{path: path, access: access}
	s.note(t)
	if !hostpath.Within(path, s.writable...) && !slices.Contains(s.targets, t) {
		s.targets = append(s.targets, t)
	}
}

// walk guards what exists below a root, nearest first.
func (s *Survey) walk(root string) {
	queue := []string{root}
	for i := 0; i < min(len(queue), maxFolders); i++ {
		dir := queue[i]
		entries, _ := os.ReadDir(dir) // as in folders
		for _, e := range entries {
			name, path := e.Name(), filepath.Join(dir, e.Name())
			inClaude := filepath.Base(dir) == ".claude"
			switch {
			case name == ".git" && e.IsDir():
				s.repository(path, dir)
			case name == ".git", name == ".envrc", name == ".vscode", name == ".mcp.json",
				inClaude && (name == "hooks" || strings.HasPrefix(name, "settings") && strings.HasSuffix(name, ".json")):
				s.protect(path, none)
			case e.IsDir() && !slices.Contains(skipped, name) && strings.Count(path[len(root):], "/") <= maxDepth:
				queue = append(queue, path)
			}
			if e.Type().IsRegular() && secrets.Likely(name) {
				s.warnOf(path)
			}
		}
	}
}

func (s *Survey) warnOf(path string) {
	if what := secrets.In(path); what != "" {
		s.exposed = append(s.exposed, exposure{path, what})
	}
}

// Warnings say what the user should know at the start, above all which real secrets the guest can read.
func (s *Survey) Warnings() []string {
	var warnings []string
	if s.project.Note != "" {
		warnings = append(warnings, s.project.Note)
	}
	if os.Geteuid() == 0 && !isOurs(s.project.Root) {
		warnings = append(warnings, "the project belongs to another user, and root has no privilege in a workspace; "+
			"run verbot as that user")
	}
	for _, found := range s.exposed {
		if slices.ContainsFunc(s.targets, func(t target) bool { return t.access == vm.Hidden && hostpath.Within(found.path, t.path) }) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%s seems to hold a real secret (%s), which the guest can read; "+
			"move it out, and give it by a credential line",
			strings.TrimPrefix(found.path, s.project.Root+"/"), found.what))
	}
	return warnings
}
