// Package project describes the folder that the guest works in: where it is, which of its files the host runs automatically, and
// which hold secrets. An earlier guest may have written anything in it.
package project

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"verbot/internal/host/hostpath"
)

// A Project is a folder, and its repository. Its paths are resolved.
type Project struct {
	Root string
	// GitDir is the folder of the project's HEAD, and CommonDir that of its objects and settings.
	// In a worktree or a submodule, they lie outside Root. Both are empty if there is no repository.
	GitDir, CommonDir string
	// Warning says why a repository that Root refers to has been left out.
	Warning string
}

// Find returns the project that a folder is part of: the root of its repository, or else the folder itself.
// A repository of dotfiles does not make the user's home the project.
func Find(dir, userHome string) Project {
	dir = hostpath.Real(dir)
	userHome = hostpath.Real(userHome)
	for root := dir; root != "/" && root != userHome; root = filepath.Dir(root) {
		info, err := os.Lstat(filepath.Join(root, ".git"))
		if err != nil {
			continue
		}
		if root != dir && os.Geteuid() != 0 && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue // another user's repository above the folder
		}
		p := Project{Root: root}
		if info.IsDir() {
			p.GitDir = filepath.Join(root, ".git")
			p.CommonDir = filepath.Join(root, ".git")
		} else {
			p.followGitFile()
		}
		return p
	}
	return Project{Root: dir}
}

// Folders returns the root, and the repository if that lies outside it.
func (p Project) Folders() []string {
	if p.CommonDir == "" || hostpath.Within(p.CommonDir, p.Root) {
		return []string{p.Root}
	}
	return []string{p.Root, p.CommonDir}
}

// followGitFile trusts a .git file only if the repository that it names points back. Otherwise a guest could
// write one, and be given any repository of the user's at the next start.
func (p *Project) followGitFile() {
	dotGit := filepath.Join(p.Root, ".git")
	gitDir := hostpath.Real(dotGit)
	if target, ok := strings.CutPrefix(readSmall(dotGit), "gitdir: "); ok {
		gitDir = resolve(p.Root, target)
	}
	common := filepath.Join(gitDir, "../..")
	switch {
	case filepath.Base(filepath.Dir(gitDir)) == "worktrees" && isGitDir(common) && resolve(gitDir, readSmall(gitDir+"/gitdir")) == dotGit:
		p.GitDir, p.CommonDir = gitDir, common
	case isGitDir(gitDir) && (hostpath.Within(gitDir, p.Root) ||
		resolve(gitDir, readConfig(gitDir+"/config").Section("core").Option("worktree")) == p.Root):
		p.GitDir, p.CommonDir = gitDir, gitDir
	default:
		p.Warning = fmt.Sprintf("%s leads to %s, which does not point back, so git will not work inside; "+
			"if that is your repository, run git worktree repair, or share it rw", dotGit, gitDir)
	}
}

func resolve(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return hostpath.Real(path)
}

func isGitDir(dir string) bool {
	return hostpath.Exists(dir+"/HEAD") && hostpath.Exists(dir+"/objects")
}

// readSmall returns the start of a file, or "". It does not wait for a pipe.
func readSmall(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, 1<<20)) // what could be read is used
	return string(bytes.TrimSpace(data))
}

func readConfig(path string) *config.Config {
	c := config.New()
	_ = config.NewDecoder(strings.NewReader(readSmall(path) + "\n")).Decode(c) // it keeps what it read before an error
	return c
}
