package project

import (
	"maps"
	"os"
	"strings"
	"testing"

	"verbot/internal/host/hostpath"
	"verbot/internal/testutil/testtree"
	"verbot/vm"
)

// withRepository adds the smallest git folder to some files.
func withRepository(gitDir string, files testtree.Files) testtree.Files {
	all := testtree.Files{gitDir + "/HEAD": "ref: refs/heads/main\n", gitDir + "/objects/": "", gitDir + "/config": "[core]\n"}
	maps.Copy(all, files)
	return all
}

func TestFind(t *testing.T) {
	for name, c := range map[string]struct {
		files testtree.Files
		from  string
		want  Project
		warns bool
	}{
		"no repository": {files: testtree.Files{"app/src/": ""}, from: "/app/src", want: Project{Root: "/app/src"}},
		"a subfolder": {
			files: withRepository("app/.git", testtree.Files{"app/src/": ""}),
			from:  "/app/src", want: Project{Root: "/app", GitDir: "/app/.git", CommonDir: "/app/.git"},
		},
		"dotfiles in the home": {files: withRepository(".git", testtree.Files{"app/": ""}), from: "/app", want: Project{Root: "/app"}},
		"a worktree": {
			files: withRepository("main/.git", testtree.Files{
				"app/.git": "gitdir: $ROOT/main/.git/worktrees/app\n", "main/.git/worktrees/app/gitdir": "$ROOT/app/.git\n",
			}),
			from: "/app", want: Project{Root: "/app", GitDir: "/main/.git/worktrees/app", CommonDir: "/main/.git"},
		},
		"a submodule": {
			files: withRepository("modules/app", testtree.Files{
				"app/.git": "gitdir: ../modules/app\n", "modules/app/config": "[core]\nworktree = ../../app\n",
			}),
			from: "/app", want: Project{Root: "/app", GitDir: "/modules/app", CommonDir: "/modules/app"},
		},
		"a .git file that names another repository": {
			files: withRepository("other/.git", testtree.Files{"app/.git": "gitdir: $ROOT/other/.git\n"}),
			from:  "/app", want: Project{Root: "/app"}, warns: true,
		},
		"a .git file that names another folder's worktree": {
			files: withRepository("main/.git", testtree.Files{
				"app/.git": "gitdir: $ROOT/main/.git/worktrees/w\n", "main/.git/worktrees/w/gitdir": "$ROOT/w/.git\n",
			}),
			from: "/app", want: Project{Root: "/app"}, warns: true,
		},
		"a .git link to another repository": {
			files: withRepository("other/.git", testtree.Files{"app/.git": "-> ../other/.git"}),
			from:  "/app", want: Project{Root: "/app"}, warns: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			home := testtree.New(t, c.files)
			p := Find(home+c.from, home)
			relative := func(path string) string { return strings.TrimPrefix(path, home) }
			got := Project{Root: relative(p.Root), GitDir: relative(p.GitDir), CommonDir: relative(p.CommonDir)}
			if got != c.want || (p.Warning != "") != c.warns {
				t.Errorf("got %+v with the warning %q, want %+v", got, p.Warning, c.want)
			}
		})
	}
}

// newProject returns a repository with some files.
func newProject(t *testing.T, files testtree.Files) Project {
	t.Helper()
	return Find(testtree.New(t, withRepository(".git", files)), "/")
}

func protect(t *testing.T, plan *GuardPlan) *Protector {
	t.Helper()
	protector, err := plan.Protect()
	if err != nil {
		t.Fatal(err)
	}
	return protector
}

func TestWhatIsGuarded(t *testing.T) {
	for name, c := range map[string]struct {
		files  testtree.Files
		shared string
		// These are paths below the root, separated by spaces.
		readOnly, pinned, hidden, unguarded string
	}{
		"what the host would run, though it is missing": {
			readOnly: ".git/config .git/hooks .git/commondir .vscode",
			pinned:   ".git .claude",
			hidden:   ".envrc .mcp.json .claude/settings.json .claude/settings.local.json",
		},
		"the user's own files": {
			files: testtree.Files{
				".envrc": "", "web/.envrc": "", "web/.claude/hooks/": "", "web/main.go": "", "node_modules/x/.envrc": "",
			},
			readOnly:  ".envrc web/.envrc web/.claude/hooks",
			unguarded: "web web/main.go node_modules/x/.envrc",
		},
		"a link and its target": {
			files:    testtree.Files{".envrc": "-> tools/env", "tools/env": ""},
			readOnly: ".envrc tools/env",
		},
		"included settings and their hooks": {
			files: testtree.Files{
				".git/config": "[include]\npath = ../team.gitconfig\n", "team.gitconfig": "[core]\nhooksPath = .husky/_\n",
			},
			readOnly: "team.gitconfig .husky",
		},
		"a nested repository": {files: withRepository("lib/.git", nil), readOnly: "lib/.git/config lib/.git/hooks", pinned: "lib/.git"},
		"a submodule": {
			files: withRepository(".git/modules/a/b", testtree.Files{
				".git/modules/a/b/config": "[core]\nworktree = ../../../../vendor/b\n", "vendor/b/.git": "gitdir: ../../.git/modules/a/b\n",
			}),
			readOnly: ".git/modules/a/b/config .git/modules/a/b/hooks vendor/b/.git",
			pinned:   ".git/modules .git/modules/a .git/modules/a/b",
		},
		"a writable share": {files: testtree.Files{".vscode/": ""}, shared: ".vscode", readOnly: ".git/hooks", unguarded: ".vscode"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.files)
			var shares []string
			if c.shared != "" {
				shares = append(shares, p.Root+"/"+c.shared)
			}
			protector := protect(t, p.PlanGuards(shares))
			defer protector.Close()
			const unguarded = vm.Pinned + 1
			lists := map[vm.Access]string{vm.ReadOnly: c.readOnly, vm.Pinned: c.pinned, vm.Hidden: c.hidden, unguarded: c.unguarded}
			for want, paths := range lists {
				for path := range strings.FieldsSeq(paths) {
					got := unguarded
					for _, guard := range protector.Guards() {
						if guard.Path == p.Root+"/"+path {
							got = guard.Access
						}
					}
					if got != want {
						t.Errorf("%s has access %d, want %d", path, got, want)
					}
				}
			}
		})
	}
}

func TestTheLastWorkspaceRemovesTheStubs(t *testing.T) {
	p := newProject(t, testtree.Files{".mcp.json": "{}"})
	wantStubs := func(when string, want bool) {
		t.Helper()
		for _, name := range []string{".envrc", ".claude", ".claude/settings.json", ".git/hooks", ".git/commondir"} {
			if got := hostpath.Exists(p.Root + "/" + name); got != want {
				t.Errorf("%s, %s exists: %t", when, name, got)
			}
		}
	}
	first := protect(t, p.PlanGuards(nil))
	second := protect(t, p.PlanGuards(nil))
	first.Close()
	wantStubs("while one runs", true)
	if err := os.WriteFile(p.Root+"/.vscode/tasks.json", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	second.Close()
	wantStubs("at the end", false)
	for _, name := range []string{".mcp.json", ".git/config", ".vscode/tasks.json"} {
		if !hostpath.Exists(p.Root + "/" + name) {
			t.Errorf("the user's %s has gone", name)
		}
	}
}

func TestAStubComesBackAtTheSecondSweep(t *testing.T) {
	p := newProject(t, nil)
	protector := protect(t, p.PlanGuards(nil))
	defer protector.Close()
	if err := os.Remove(p.Root + "/.envrc"); err != nil {
		t.Fatal(err)
	}
	missing := map[string]bool{}
	for sweep, want := range []bool{false, true} {
		protector.restoreStubs(missing)
		if got := hostpath.Exists(p.Root + "/.envrc"); got != want {
			t.Errorf("after sweep %d, it exists: %t", sweep+1, got)
		}
	}
}

func TestASecretIsReportedUnlessItIsHidden(t *testing.T) {
	p := newProject(t, testtree.Files{"web/.env": "API_TOKEN=k3J9x7Qm2Zp8Lw4Vb6Nc\n", ".env": "DEBUG=1\n"})
	plan := p.PlanGuards(nil)
	warnings := plan.Warnings()
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], "web/.env seems to hold") || strings.Contains(warnings[0], "k3J9") {
		t.Errorf("got %q", warnings)
	}
	plan.Restrict(p.Root+"/web/.env", vm.Hidden)
	if warnings := plan.Warnings(); warnings != nil {
		t.Errorf("once it is hidden, got %q", warnings)
	}
}

func TestExcludeIsUndone(t *testing.T) {
	p := newProject(t, testtree.Files{".git/info/exclude": "*.log\n"})
	list, path := p.Root+"/.git/info/exclude", p.Root+"/my key[1]"
	p.Exclude(path)
	p.Exclude(path)
	if got := readSmall(list); !strings.HasPrefix(got, "*.log\n") || strings.Count(got, `/my\ key\[1]`) != 1 {
		t.Errorf("got %q", got)
	}
	p.Unexclude(path)
	if got := readSmall(list); got != "*.log" {
		t.Errorf("afterwards, got %q", got)
	}
}

func TestExcludeWritesThroughNoLink(t *testing.T) {
	p := newProject(t, testtree.Files{".git/info": "-> ../notes", "notes/exclude": "mine"})
	p.Exclude(p.Root + "/token")
	if got := readSmall(p.Root + "/notes/exclude"); got != "mine" {
		t.Errorf("got %q", got)
	}
}
