package project

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"verbot/internal/host/gitconfig"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/vm"
)

// GitSettings are the user's git settings that are copied into a workspace.
type GitSettings struct {
	values  [][2]string
	ignores string
	// HooksPath is the user's core.hooksPath, which may lie in the project.
	HooksPath string
}

// copiedSettings matches the settings for the user's identity and preferences. They hold no secret.
const copiedSettings = `^(user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|core\.(autocrlf|excludesfile|hookspath)|` +
	`merge\.conflictstyle|filter\.lfs\..*)$`

// GitSettings reads the user's settings with the host's git. Without git, there are none.
func (p Project) GitSettings(host hostcmd.Runner, userHome string) GitSettings {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	args := []string{"config", "--show-scope", "--null", "--get-regexp", copiedSettings}
	if p.GitDir != "" {
		args = append([]string{"--git-dir", p.GitDir}, args...) // for includeIf "gitdir:"
	}
	out, _ := host.Output(ctx, nil, "git", args...) // it fails when none is set

	var s GitSettings
	ignores := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), userHome+"/.config"), "git", "ignore")
	for fields := strings.Split(string(out), "\x00"); len(fields) >= 2; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		switch {
		case fields[0] != "global" && fields[0] != "system": // a guest may have written the repository's
		case key == "core.excludesfile":
			ignores = value
			if strings.HasPrefix(value, "~/") {
				ignores = userHome + value[1:]
			}
		case key == "core.hookspath":
			s.HooksPath = value
		default:
			s.values = append(s.values, [2]string{key, value})
		}
	}
	if filepath.IsAbs(ignores) && !hostpath.Through(ignores, host.Avoid...) {
		s.ignores = readSmall(ignores) + "\n"
	}
	return s
}

// GitConfig is the guest's system-wide git settings file.
const GitConfig = "/etc/gitconfig"

// Files returns the files that the guest needs to work in the project: git's settings, and the contents shown for stubs.
func (plan *GuardPlan) Files(user GitSettings) []vm.File {
	const ignores, projectIgnores, projectConfig = "/run/verbot/git/ignore", "/run/verbot/git/project-ignore", "/run/verbot/git/project"
	// Git must ignore stubs. It would otherwise add them, and git clean and git stash -u would fail to remove them.
	stubs := ""
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?").Replace
	for _, t := range plan.targets {
		isStub := t.stub != noStub && (!hostpath.Exists(t.path) || t.stub.isAt(t.path))
		name, ok := strings.CutPrefix(t.path, plan.project.Root+"/")
		if ok && (isStub || slices.Contains(plan.restricted, t.path)) {
			stubs += "/" + literal(name) + "\n"
		}
	}
	system := append([][2]string{{"core.excludesFile", ignores}, {"include.path", "~/" + gitconfig.Logins}}, user.values...)
	if dir := plan.project.GitDir; dir != "" {
		system = append(system, [2]string{"includeIf.gitdir:" + literal(dir) + ".path", projectConfig})
	}
	// Tracking a branch writes to .git/config, which is read-only, so branches do without and push by name.
	project := [][2]string{{"core.excludesFile", projectIgnores}, {"branch.autoSetupMerge", "false"}, {"push.default", "current"}}
	return append(slices.Collect(maps.Values(stubContents)),
		vm.File{Path: GitConfig, Content: gitconfig.Format(system)},
		vm.File{Path: ignores, Content: []byte(user.ignores)},
		vm.File{Path: projectConfig, Content: gitconfig.Format(project)},
		vm.File{Path: projectIgnores, Content: []byte(user.ignores + stubs)})
}
