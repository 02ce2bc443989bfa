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

// GitSettings are those of the user's own that come along into a workspace.
type GitSettings struct {
	values  [][2]string
	ignores string
	// HooksPath is the user's core.hooksPath, which may lie in the project.
	HooksPath string
}

// The settings that say who the user is and how they like git, and hold no secret.
const carried = `^(user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|core\.(autocrlf|excludesfile|hookspath)|merge\.conflictstyle|` +
	`filter\.lfs\..*)$`

// GitSettings asks the host's git. With no git, there is nothing to carry.
func (p Project) GitSettings(host hostcmd.Runner, userHome string) GitSettings {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	args := []string{"config", "--show-scope", "--null", "--get-regexp", carried}
	if p.GitDir != "" {
		args = append([]string{"--git-dir", p.GitDir}, args...) // for includeIf "gitdir:"
	}
	out, _ := host.Output(ctx, nil, "git", args...) // it fails when none is set

	var s GitSettings
	ignores := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), userHome+"/.config"), "git", "ignore")
	for fields := strings.Split(string(out), "\x00"); len(fields) >= 2; fields = fields[2:] {
		switch key, value, _ := strings.Cut(fields[1], "\n"); {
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

const (
	// GitConfig is the guest's system-wide git settings file.
	GitConfig = "/etc/gitconfig"
)

// Files returns what the guest needs to work in the project: git's settings, and what stand-ins show.
func (s *Survey) Files(user GitSettings) []vm.File {
	const ignores, projectIgnores, projectConfig = "/run/verbot/git/ignore", "/run/verbot/git/project-ignore", "/run/verbot/git/project"
	// Else git would add what is not the project's, and git clean and git stash -u would stop at what they cannot remove.
	standIns, literal := "", strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?").Replace
	for _, t := range s.targets {
		isStandIn := t.standIn != none && (!hostpath.Exists(t.path) || t.standIn.isAt(t.path))
		name, ok := strings.CutPrefix(t.path, s.project.Root+"/")
		if ok && (isStandIn || slices.Contains(s.restricted, t.path)) {
			standIns += "/" + literal(name) + "\n"
		}
	}
	system := append([][2]string{{"core.excludesFile", ignores}, {"include.path", "~/" + gitconfig.Logins}}, user.values...)
	if dir := s.project.GitDir; dir != "" {
		system = append(system, [2]string{"includeIf.gitdir:" + literal(dir) + ".path", projectConfig})
	}
	// Tracking a branch writes to .git/config, which is read-only, so branches do without and push by name.
	project := [][2]string{{"core.excludesFile", projectIgnores}, {"branch.autoSetupMerge", "false"}, {"push.default", "current"}}
	return append(slices.Collect(maps.Values(blanks)),
		vm.File{Path: GitConfig, Content: gitconfig.Format(system)}, vm.File{Path: ignores, Content: []byte(user.ignores)},
		vm.File{
			Path: projectConfig, Content: gitconfig.Format(project),
		}, vm.File{Path: projectIgnores, Content: []byte(user.ignores + standIns)})
}
