package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostpath"
)

// guardRepository guards a git folder. workTree is where its relative hooks path starts.
func (plan *GuardPlan) guardRepository(dir, workTree string) {
	if slices.Contains(plan.gitDirs, dir) {
		return
	}
	plan.gitDirs = append(plan.gitDirs, dir)
	plan.readOnly(dir+"/hooks", emptyFolder)
	plan.readOnly(dir+"/commondir", ownCommonDir) // git would take its settings and hooks from where this points
	plan.guardGitConfig(dir+"/config", workTree, 0)
	perWorktree := noStub
	if readConfig(dir + "/config").Section("extensions").HasOption("worktreeConfig") {
		perWorktree = emptyConfig
	}
	plan.readOnly(dir+"/config.worktree", perWorktree)
	for _, linked := range subfolders(dir + "/worktrees") {
		dotGit := resolve(linked, readSmall(linked+"/gitdir"))
		if filepath.Base(dotGit) == ".git" && readSmall(dotGit) != "" {
			plan.WorkTrees = append(plan.WorkTrees, dotGit)
		}
		plan.readOnly(linked+"/commondir", noStub)
		plan.readOnly(linked+"/gitdir", noStub)
		plan.readOnly(linked+"/config.worktree", perWorktree)
	}
	plan.guardSubmodules(dir+"/modules", 0)
}

func (plan *GuardPlan) guardSubmodules(dir string, depth int) {
	for _, module := range subfolders(dir) {
		if isGitDir(module) {
			workTree := resolve(module, readConfig(module+"/config").Section("core").Option("worktree"))
			plan.readOnly(workTree+"/.git", noStub)
			plan.guardRepository(module, workTree)
		} else if depth < 8 { // a submodule's name may hold slashes
			plan.guardSubmodules(module, depth+1)
		}
	}
}

// guardGitConfig guards a settings file, the files that it includes, and the hooks that it names.
func (plan *GuardPlan) guardGitConfig(path, workTree string, depth int) {
	plan.readOnly(path, emptyConfig)
	if !hostpath.Through(path, plan.writable...) || depth > 4 {
		return
	}
	plan.checkForSecrets(path)
	c := readConfig(path)
	if hooks := c.Section("core").Option("hooksPath"); hooks != "" {
		plan.GuardHooks(hooks, workTree)
	}
	includes := c.Section("include").OptionAll("path")
	for _, conditional := range c.Section("includeIf").Subsections {
		includes = append(includes, conditional.OptionAll("path")...)
	}
	for _, included := range includes {
		if !strings.HasPrefix(included, "~") {
			plan.guardGitConfig(resolve(filepath.Dir(path), included), workTree, depth+1)
		}
	}
}

// GuardHooks guards the folder that core.hooksPath names.
func (plan *GuardPlan) GuardHooks(path, workTree string) {
	if strings.HasPrefix(path, "~") {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(workTree, path)
	}
	if filepath.Base(path) == "_" { // husky's, which run the scripts beside it
		path = filepath.Dir(path)
	}
	plan.readOnly(path, emptyFolder)
}

func subfolders(dir string) []string {
	entries, _ := os.ReadDir(dir) // what we cannot list holds nothing to guard
	var paths []string
	for _, e := range entries {
		if e.IsDir() {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}
