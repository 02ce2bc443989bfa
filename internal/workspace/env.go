package workspace

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/agent"
	"verbot/internal/host/project"
	"verbot/internal/workspace/toolchain"
)

// inheritedVariables are passed from the user's environment to the guest's. They hold preferences and no secrets.
var inheritedVariables = []string{
	"PATH", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "LANG", "LANGUAGE", "TZ", "EDITOR",
	"VISUAL", "PAGER",
	"LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
}

// guestEnv returns a command's environment. It starts empty, and takes from the user's only what is named.
func (s *supervisor) guestEnv(userEnv []string, dir string) []string {
	p := s.current.Load()
	user := map[string]string{}
	env := map[string]string{}
	set := func(to map[string]string, entries ...string) {
		for _, entry := range entries {
			name, value, _ := strings.Cut(entry, "=")
			to[name] = value
		}
	}
	pass := func(names []string) {
		for _, name := range names {
			if value, ok := user[name]; ok {
				env[name] = s.vault.Scrub(value) // a secret that verbot holds stays out, under whatever name
			}
		}
	}
	set(user, userEnv...)
	pass(slices.Concat(inheritedVariables, toolchain.Variables()))
	env["PATH"] = cmp.Or(env["PATH"], "/usr/local/bin:/usr/bin:/bin")
	if s.layout.isMachine {
		s.layout.adaptToMachine(env)
	}
	set(env, "HOME="+s.UserHome, "PWD="+dir, "VERBOT_WORKSPACE="+s.Name, "GIT_CONFIG_SYSTEM="+project.GitConfig,
		"AWS_EC2_METADATA_DISABLED=true")
	set(env, trustEnv(guestCA, guestBundle)...)
	set(env, "PLAYWRIGHT_FIREFOX_POLICIES_JSON="+guestFirefoxPolicy) // Playwright's Firefox reads no other policy file
	if os.Getuid() == 0 && !s.layout.isMachine {
		set(env, "MOZ_ASSUME_USER_NS=0") // root cannot map itself into a new user namespace here, and Firefox's tabs would crash trying
	}
	set(env, p.GuestEnv...)
	for _, name := range p.Agents {
		set(env, agent.Env(name)...)
	}
	pass(p.PassEnv)
	set(env, p.credentials.Env()...)
	set(env, databaseEnv(p.credentials.Databases(), guestBundle, false)...)
	for _, c := range s.clientSettings("") {
		set(env, c.Variables(filepath.Join(s.UserHome, c.Path))...)
	}

	var entries []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries
}
