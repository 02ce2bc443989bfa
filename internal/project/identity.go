package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"verbot/internal/hostcmd"
	"verbot/internal/hostpath"
)

// GitSettings are those of the user's own that come along into a workspace.
type GitSettings struct {
	values  [][2]string
	Ignores string
	// HooksPath is the user's core.hooksPath, which may lie in the project.
	HooksPath string
}

// The settings that say who the user is and how they like git, and neither hold a secret nor run a program.
const carried = `^(user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|core\.(autocrlf|excludesfile|hookspath)|merge\.conflictstyle|filter\.lfs\..*)$`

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
			if ignores = value; strings.HasPrefix(value, "~/") {
				ignores = userHome + value[1:]
			}
		case key == "core.hookspath":
			s.HooksPath = value
		default:
			s.values = append(s.values, [2]string{key, value})
		}
	}
	if filepath.IsAbs(ignores) && !hostpath.Through(ignores, host.Avoid...) {
		s.Ignores = readSmall(ignores) + "\n"
	}
	return s
}

// Config returns the guest's system-wide git settings.
func (s GitSettings) Config(ignoresPath string) string {
	// Tracking a branch writes to .git/config, which is read-only, so branches do without and push by name.
	values := append([][2]string{{"core.excludesFile", ignoresPath}, {"branch.autoSetupMerge", "false"}, {"push.default", "current"}}, s.values...)
	var out strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, kv := range values {
		dot := strings.LastIndexByte(kv[0], '.')
		fmt.Fprintf(&out, "[%s]\n\t%s = \"%s\"\n", kv[0][:dot], kv[0][dot+1:], escape.Replace(kv[1]))
	}
	return out.String()
}
