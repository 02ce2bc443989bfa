package workspace

import (
	"os"
	"slices"
	"strings"

	"verbot/internal/agent"
	"verbot/internal/host/hostpath"
)

// copyAgentSettings copies the user's settings for the policy's agents into the guest's home. It runs before the first command, so
// no agent is using those files.
func (s *supervisor) copyAgentSettings() {
	p := s.current.Load()
	if len(p.Agents) == 0 {
		return
	}
	h := agent.Host{
		Home: s.UserHome, Project: s.Project.Root, Getenv: os.Getenv, Exposes: s.layout.exposes, Scrub: s.vault.Scrub,
		GuestWritable: s.layout.writable,
		Private:       append(secretFiles(p.Policy), hostpath.Real(s.Dirs.Config), hostpath.Real(s.Dirs.State)),
		Servers:       agent.ServersOf(p.Config, p.credentials), Env: map[string]string{},
	}
	for _, entry := range slices.Concat(trustEnv(guestCA, guestBundle), p.credentials.Env()) {
		name, value, _ := strings.Cut(entry, "=")
		h.Env[name] = value
	}
	for _, c := range p.Credentials {
		if placeholder, _ := p.credentials.Placeholder(c.Name); placeholder != "" {
			h.Placeholders = append(h.Placeholders, placeholder)
		}
	}
	for _, name := range p.Agents {
		for _, warning := range h.CopySettings(name, s.guest) {
			s.user.warnf("%s", s.vault.Scrub(warning))
		}
	}
}
