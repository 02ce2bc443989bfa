package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
)

// repository guards a git folder. workTree is where its relative hooks path starts.
func (s *Survey) repository(dir, workTree string) {
	if slices.Contains(s.gitDirs, dir) {
		return
	}
	s.gitDirs = append(s.gitDirs, dir)
	s.protect(dir+"/hooks", emptyFolder)
	s.protect(dir+"/commondir", ownCommonDir) // git would take its settings and hooks from where this points
	s.gitConfig(dir+"/config", workTree, 0)
	perWorktree := none
	if readConfig(dir + "/config").Section("extensions").HasOption("worktreeConfig") {
		perWorktree = emptyConfig
	}
	s.protect(dir+"/config.worktree", perWorktree)
	for _, linked := range folders(dir + "/worktrees") {
		dotGit := resolve(linked, readSmall(linked+"/gitdir"))
		if filepath.Base(dotGit) == ".git" && readSmall(dotGit) != "" {
			s.WorkTrees = append(s.WorkTrees, dotGit)
		}
		s.protect(linked+"/commondir", none)
		s.protect(linked+"/gitdir", none)
		s.protect(linked+"/config.worktree", perWorktree)
	}
	s.submodules(dir+"/modules", 0)
}

func (s *Survey) submodules(dir string, depth int) {
	for _, module := range folders(dir) {
		if isGitDir(module) {
			workTree := resolve(module, readConfig(module+"/config").Section("core").Option("worktree"))
			s.protect(workTree+"/.git", none)
			s.repository(module, workTree)
		} else if depth < 8 { // a submodule's name may hold slashes
			s.submodules(module, depth+1)
		}
	}
}

// gitConfig guards a settings file, the files that it includes, and the hooks that it names.
func (s *Survey) gitConfig(path, workTree string, depth int) {
	s.protect(path, emptyConfig)
	if !hostpath.Through(path, s.writable...) || depth > 4 {
		return
	}
	s.warnOf(path)
	c := readConfig(path)
	if hooks := c.Section("core").Option("hooksPath"); hooks != "" {
		s.Hooks(hooks, workTree)
	}
	includes := c.Section("include").OptionAll("path")
	for _, conditional := range c.Section("includeIf").Subsections {
		includes = append(includes, conditional.OptionAll("path")...)
	}
	for _, included := range includes {
		if !strings.HasPrefix(included, "~") {
			s.gitConfig(resolve(filepath.Dir(path), included), workTree, depth+1)
		}
	}
}

// Hooks guards the folder that core.hooksPath names.
func (s *Survey) Hooks(path, workTree string) {
	if strings.HasPrefix(path, "~") {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(workTree, path)
	}
	if filepath.Base(path) == "_" { // husky's, which run the scripts beside it
		path = filepath.Dir(path)
	}
	s.protect(path, emptyFolder)
}

func folders(dir string) []string {
	entries, _ := os.ReadDir(dir) // what we cannot list holds nothing to guard
	var paths []string
	for _, e := range entries {
		if e.IsDir() {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}
