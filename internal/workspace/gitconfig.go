package workspace

import (
	"fmt"
	"strings"

	"verbot/internal/host/project"
	"verbot/internal/host/text"
	"verbot/swap"
)

// stopLFS ends git-lfs's retries, which after a 401 go on for as long as a helper answers. The helper's "erase" leaves
// a mark for that one process, its grandparent, and the next "get" takes the mark and tells git to give up.
const stopLFS = `{ read -r _ _ _ p _ </proc/$PPID/stat && read -r c </proc/$p/comm && [ "$c" = git-lfs ] && m=${TMPDIR:-/tmp}/verbot-lfs-401.$p && ` +
	`case $1 in erase) mkdir "$m";; get) rmdir "$m" && echo quit=1 && return;; esac; } 2>/dev/null`

// gitLogin returns the settings by which git logs in to a credential's hosts with its placeholder, and
// takes their SSH remotes over HTTPS.
func gitLogin(c swap.Credential, placeholder string) (settings [][2]string) {
	var patterns []string
	for _, h := range c.Hosts {
		names := []string{strings.TrimSuffix(h.String(), ":443")}
		for _, pair := range [][2]string{{"localhost", "127.0.0.1"}, {"127.0.0.1", "localhost"}} {
			if port, ok := strings.CutPrefix(names[0], pair[0]); ok && (port == "" || port[0] == ':') {
				names = append(names, pair[1]+port)
			}
		}
		for _, name := range names {
			literal := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(name)
			patterns = append(patterns, "host="+literal, "host="+literal+":*")
			if strings.HasPrefix(name, "*") || strings.HasPrefix(name, "[") {
				continue // git rewrites a URL by its start
			}
			host, _, _ := strings.Cut(name, ":")
			for _, ssh := range []string{"git@%s:", "ssh://git@%s/", "ssh://git@%s:22/", "git+ssh://git@%s/", "ssh://%s/"} {
				settings = append(settings, [2]string{"url.https://" + name + "/.insteadOf", fmt.Sprintf(ssh, host)})
			}
		}
	}
	// A helper of its own, since git's patterns have no wildcard for a port.
	helper := fmt.Sprintf(`!f() { while read -r line; do case "$line" in %s) %s; [ "$1" != get ] || printf 'username=%%s\npassword=%%s\n' %s %s;; esac; done; }; f`,
		strings.Join(patterns, "|"), stopLFS, text.ShellQuote(c.User), text.ShellQuote(placeholder))
	return append(settings, [2]string{"credential.helper", helper})
}

func gitSetting(settings [][2]string, bare bool) clientSetting {
	s := clientSetting{path: project.GitLogins, suffix: ".gitconfig", content: project.FormatConfig(settings)}
	if bare { // a guest's own settings include the file
		s.variable, s.env = "GIT_CONFIG_VALUE_0", []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=include.path"}
		// The user's own helper would answer first, with the real token.
		s.content = project.FormatConfig(append([][2]string{{"credential.helper", ""}}, settings...))
	}
	return s
}
